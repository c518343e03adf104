"""Acts on drift: when a user's interests change, offer them what is new to them.

python examples/campaigns.py localhost:9092 trailcast.drift
"""

import json
import sys

from kafka import KafkaConsumer

broker, topic = sys.argv[1:]
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=broker,
    group_id=f"{topic}-campaigns",
    auto_offset_reset="earliest",
    isolation_level="read_committed",  # or a worker's crash would show you some alerts twice
)

for message in consumer:
    alert = json.loads(message.value)
    old = {interest["topic"] for interest in alert["before"]}
    new = [interest["topic"] for interest in alert["after"] if interest["topic"] not in old]
    if new:
        # If this consumer crashes it reads some alerts again: the event id lets a mailer send each one once.
        print(f"offer {new[0]} to {alert['user_id']} (event {alert['event_id']})", flush=True)
