"""Acts on predictions: when one next page is likely, get it ready.

python examples/prefetch.py localhost:9092 trailcast.predictions
"""

import json
import sys

from kafka import KafkaConsumer

WORTH_PREFETCHING = 0.3

broker, topic = sys.argv[1:]
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=broker,
    group_id=f"{topic}-prefetch",
    auto_offset_reset="earliest",
    isolation_level="read_committed",  # or a worker's crash would show you some predictions twice
)

for message in consumer:
    prediction = json.loads(message.value)
    for option in prediction["next"]:
        # The options' probabilities assume that the session goes on.
        chance = option["probability"] * (1 - prediction["end_probability"])
        if chance >= WORTH_PREFETCHING:
            print(f"prefetch {option['action']} for {prediction['user_id']} ({chance:.0%})", flush=True)
