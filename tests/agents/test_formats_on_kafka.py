"""Every input format, from a plain producer through a real worker."""

from tests.input_support import CRAWLER, PAGE, as_bytes, ga4, log_line, native, segment, snowplow, snowplow_tsv
from tests.worker_support import Deployment, wait_until

RECORDS_AND_ACTIONS = [
    (native(), ["home"]),
    (b"\0\0\0\0\x07" + as_bytes(native(action="framed")), ["framed"]),
    ({"batch": [segment(), segment("track", event="Order Completed", messageId="m2")]}, [PAGE, "Order Completed"]),
    ({"message": segment("screen", name="Basket", messageId="m3")}, ["Basket"]),
    (snowplow(), [PAGE]),
    (snowplow_tsv(event_id="s2"), [PAGE]),
    (ga4(), [PAGE]),
    (log_line(), ["/product/:id"]),
    ([ga4(f"step {index}", batch_event_index=index) for index in (3, 1, 2)], ["step 1", "step 2", "step 3"]),
    (log_line(agent=CRAWLER), []),
    (None, []),
    (b"\0\0\0\0\x01\x06ann\x08home", []),
]


def test_every_format(broker, prefix, tmp_path):
    own_topic, config, file = f"{prefix}-own", tmp_path / "trailcast.toml", tmp_path / "own.csv"
    config.write_text('[input.sources."*own*"]\nfields = { user_id = "who", url = "page" }')
    file.write_text("who,page\nbob,/from/file\n,/nobody\n")
    inputs = f"{prefix}-clicks,{own_topic}"
    with Deployment(broker.address, prefix, tmp_path, kafka_inputs=inputs, config=config) as deployment:
        deployment.create_topic(deployment.clicks, 1)
        deployment.create_topic(own_topic, 1)
        producer = deployment.producer()
        for record, _ in RECORDS_AND_ACTIONS:
            producer.produce(deployment.clicks, as_bytes(record))
        deployment.produce([{"who": "bob", "page": "/from/topic/7"}], None, own_topic, producer)
        assert deployment.run("send", file, "--topic", own_topic).returncode == 0
        worker = deployment.start().ready()

        expected = ["/from/file", "/from/topic/:id", *(action for _, some in RECORDS_AND_ACTIONS for action in some)]
        predictions = deployment.read("predictions", len(expected))
        assert sorted(prediction["action"] for prediction in predictions) == sorted(expected)
        assert [each["action"][-1] for each in predictions if "step" in each["action"]] == ["1", "2", "3"]
        assert "203.0.113" not in str(predictions) + worker.log.read_text()
        reasons = [rejected["reason"] for rejected in deployment.read("rejected", 3)]
        for words in ("tombstone", "Avro or Protobuf", "own.csv:3: user_id"):
            assert sum(words in reason for reason in reasons) == 1
        wait_until(lambda: worker.metric("trailcast_dropped_total", reason="bot") == 1, "the drop to be counted", 60)
