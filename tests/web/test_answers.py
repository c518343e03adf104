import jsonschema
import pyarrow.compute as pc
import pytest
from openapi_spec_validator import validate

from tests.web_support import ODD_ID, SCRIPT, get
from tests.worker_support import wait_until


def visit(site, actions, seconds_on, **ids):
    start = pc.max(site.clicks["timestamp"]).as_py() + 1000 * seconds_on
    site.learn([{"action": action, "timestamp": start + step, **ids} for step, action in enumerate(actions)])


def test_a_user_has_the_path_of_their_last_session(site, port):
    own = site.clicks.filter(pc.field("user_id") == ODD_ID).to_pylist()
    steps = [
        each["action"] for each in own if each["session_id"] == own[-1]["session_id"] and each["behaviour"] != "scroll"
    ]

    user = get(port, "/api/user", id=ODD_ID, history="true").json

    assert user["path"] == steps[-32:]
    assert user["last_seen"] == own[-1]["timestamp"]
    assert user["interests"][0]["topic"] in {each["topic"] for each in own}
    assert len(user["earlier_interests"]) == 15
    assert user["earlier_interests"][0] != user["interests"]


def test_a_known_user_is_found_on_the_device_they_used_last(site, port):
    visit(site, ["home", "help"], 1, user_id="007", anonymous_id="laptop")
    visit(site, ["offers"], 2, user_id="007", anonymous_id="phone")
    visit(site, ["search"], 3, user_id="sister", anonymous_id="laptop")

    paths = {name: get(port, "/api/user", id=name).json.get("path") for name in ("007", "7", "laptop", "sister")}

    assert paths == {"007": ["offers"], "7": None, "laptop": ["home", "help"], "sister": ["search"]}


def test_a_forgotten_user_is_not_found(site, port):
    visit(site, ["home"], 4, user_id="leaver", anonymous_id="tablet")
    assert get(port, "/api/user", id="leaver").status == 200

    site.run(site.backend.on_pipeline(lambda pipeline: pipeline.forget(0, ["leaver"], 0)))

    assert [get(port, "/api/user", id=name).status for name in ("leaver", "tablet")] == [404, 404]


def test_a_path_is_predicted_and_not_learned(site, port):
    answers = [get(port, "/api/predict", action=["no such page", "advanced-search"]).json for _ in range(3)]

    assert answers[0]["next"][0]["action"] == SCRIPT
    assert answers[0]["unknown"] == ["no such page"]
    assert answers[0] == answers[2]


def test_the_graph_is_capped_on_a_large_site(port):
    graph = get(port, "/api/graph").json

    assert get(port, "/api/status").json["model"]["actions"] > 2000
    assert len(graph["nodes"]) == 150
    assert max(max(edge["source"], edge["target"]) for edge in graph["edges"]) < 150


def test_the_history_counts_each_event_once(site):
    def seconds():
        return get(port, "/api/status").json["workers"][0]["history"]

    with site.server() as port:
        start = len(wait_until(seconds))
        visit(site, ["home", "search", "", "cart"], 5, user_id="counted")
        end = len(seconds())
        later = wait_until(lambda: seconds()[end:] and seconds()[start:])

    assert [sum(second[field] for second in later) for field in ("predictions", "rejected", "scored")] == [3, 1, 2]


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("/api/user", {}),
        ("/api/user", {"id": ""}),
        ("/api/user", {"id": "x" * 5000}),
        ("/api/user", {"id": ["a", "b"]}),
        ("/api/user", {"id": "a", "history": "perhaps"}),
        ("/api/predict", {}),
        ("/api/predict", {"action": ["home"] * 101}),
        ("/api/predict", {"action": "home", "top": 3}),
    ],
)
def test_a_bad_query_is_explained(port, path, query):
    reply = get(port, path, **query)

    assert reply.status == 400
    assert reply.json["error"].startswith("bad query")


def test_bytes_that_are_not_text_are_just_a_stranger(port):
    assert get(port, "/api/user", id=b"u1\xff\x00").status == 404


def test_every_answer_fits_a_valid_openapi_description(port):
    description = get(port, "/openapi.json").json
    validate(description)
    examples = {"id": "u1", "history": "true", "action": "home"}

    assert len(description["paths"]) == 5
    for path, item in description["paths"].items():
        query = {parameter["name"]: examples[parameter["name"]] for parameter in item["get"]["parameters"]}
        schema = item["get"]["responses"]["200"]["content"]["application/json"]["schema"]
        jsonschema.validate(get(port, path, **query).json, schema | {"components": description["components"]})


def test_before_the_model_is_ready_the_server_says_what_it_waits_for(unstarted_site):
    with unstarted_site.server() as port:
        assert "compile" in get(port, "/api/status").json["workers"][0]["waiting_for"]
        assert "compile" in get(port, "/api/contexts").json["error"]
        assert get(port, "/api/user", id="u1").status == 503
