"""First-order prediction as Faust's tutorial would write it: one agent, RocksDB tables, one event at a time.

Its counts stay in the partition of the user who made them, which spares it a repartition.
"""

import json
import sys

import faust
from kafka import KafkaAdminClient

from benchmarks.broker import free_port
from benchmarks.rivals.first_order import EMPTY_ROW, action_of, prediction, promoted, visitor_of


def main(broker: str, name: str, source: str, sink: str, state: str, keyed: bool, partitions: int, **_: object) -> None:
    app = faust.App(
        name,
        broker=f"kafka://{broker}",
        store="rocksdb://",
        datadir=state,
        topic_partitions=partitions,
        web_bind="127.0.0.1",
        web_port=free_port(),
    )
    predictions = app.topic(sink)
    last_actions, counts, rows = app.Table("last"), app.Table("counts", default=int), app.Table("rows")
    # Faust would create these itself, but then crashes the agent if the broker is slow to list them.
    changelog = {"num_partitions": partitions, "configs": {"cleanup.policy": "compact"}}
    with KafkaAdminClient(bootstrap_servers=broker) as admin:
        admin.create_topics({f"{name}-{table}-changelog": changelog for table in app.tables}, wait_for_metadata=True)

    @app.agent(app.topic(source, key_type=bytes))
    async def predict(events: faust.StreamT) -> None:
        async for event in events if keyed else events.group_by(visitor_of, name="visitor"):
            user, action = visitor_of(event), action_of(event)
            if previous := last_actions.get(user):
                pair = f"{previous}\t{action}"
                counts[pair] += 1
                rows[previous] = promoted(rows.get(previous, EMPTY_ROW), action, counts[pair])
            last_actions[user] = action
            await predictions.send(key=user, value=prediction(user, action, rows.get(action, EMPTY_ROW)))

    app.finalize()
    faust.Worker(app, loglevel="WARNING", quiet=True).execute_from_commandline()


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
