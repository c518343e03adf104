"""Sends one visit to trailcast.

python examples/producer.py localhost:9092 clicks
"""

import json
import sys
import time
import uuid

from kafka import KafkaProducer

broker, topic = sys.argv[1:]
producer = KafkaProducer(bootstrap_servers=broker)

for action in ("home", "search", "product/books/1", "cart"):
    event = {
        "user_id": "ada",
        "action": action,
        "timestamp": time.time_ns() // 1_000_000,
        "event_id": str(uuid.uuid4()),  # so that a retry counts once
    }
    # The key keeps a user's events in order.
    sent = producer.send(topic, key=event["user_id"].encode(), value=json.dumps(event).encode())
    print(f"sent {action} at offset {sent.get(timeout=30).offset}")

producer.close()
