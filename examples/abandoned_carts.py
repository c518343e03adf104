"""Acts on ended sessions: when a known user leaves with items in the cart, remind them.

python examples/abandoned_carts.py localhost:9092 trailcast.sessions
"""

import json
import sys

from kafka import KafkaConsumer

broker, topic = sys.argv[1:]
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=broker,
    group_id=f"{topic}-reminders",
    auto_offset_reset="earliest",
    isolation_level="read_committed",  # or a worker's crash would show you some sessions twice
)

for message in consumer:
    session = json.loads(message.value)
    is_known = session["user_id"] != session.get("anonymous_id")
    if session["abandoned"] and is_known:
        # If this consumer crashes it reads some sessions again: the session id lets a mailer send each reminder once.
        print(f"remind {session['user_id']} of {', '.join(session['cart'])} ({session['session_id']})", flush=True)
