"""First-order prediction in Quix Streams, with changelogged RocksDB state.

Quix keeps state by message key, so counts need a `group_by` on the action. On a topic with one partition,
Quix does that in memory, which is its best case. On more, it goes through a repartition topic.
"""

import json
import sys

from quixstreams import Application, State
from quixstreams.models import TopicConfig

from benchmarks.rivals.first_order import EMPTY_ROW, action_of, prediction, promoted, visitor_of


def steps(event: dict, state: State) -> list[dict]:
    """By user: a transition to count, then a request for a prediction."""
    action, previous = action_of(event), state.get("last")
    state.set("last", action)
    request = {"row": action, "user": visitor_of(event)}
    return [{"row": previous, "successor": action}, request] if previous else [request]


def count_or_predict(step: dict, state: State) -> list[dict]:
    """By action."""
    row = state.get("row", EMPTY_ROW)
    if "user" in step:
        return [prediction(step["user"], step["row"], row)]
    count = state.get("to:" + step["successor"], 0) + 1
    state.set("to:" + step["successor"], count)
    state.set("row", promoted(row, step["successor"], count))
    return []


def main(
    broker: str,
    name: str,
    source: str,
    sink: str,
    state: str,
    keyed: bool,
    guarantee: str,
    partitions: int,
    **_: object,
) -> None:
    app = Application(
        broker_address=broker,
        consumer_group=name,
        auto_offset_reset="earliest",
        state_dir=state,
        processing_guarantee=guarantee,
        producer_extra_config={"linger.ms": 100},  # its commits stay at the default, every 5 s
        loglevel="WARNING",
    )
    events = app.dataframe(app.topic(source))
    if not keyed:  # Quix allows only one `group_by` in a row
        by_visitor = app.topic(f"{name}.by-visitor", config=TopicConfig(partitions, replication_factor=1))
        events.to_topic(by_visitor, key=visitor_of)
        events = app.dataframe(by_visitor)
    rows = events.apply(steps, stateful=True, expand=True).group_by("row")
    predictions = rows.apply(count_or_predict, stateful=True, expand=True)
    predictions.to_topic(app.topic(sink), key=lambda value: value["user_id"])
    app.run()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
