"""Learns from a table of clicks, then asks what comes next. It needs no broker.

python examples/python_api.py
"""

from trailcast.api import Trailcast
from trailcast.simulator import Shop

clicks = Shop(users=200, visits=10, change_share=0.3).table()  # or a DataFrame, or a list of dicts

with Trailcast() as site:
    learned = site.learn(clicks, predictions=False)
    print(f"learned {learned.accepted} clicks, and saw {len(learned.alerts)} changes of interest")

    for option in site.predict(["advanced-search", "filters"])["next"]:
        print(f"after filters: {option['action']} ({option['probability']:.0%})")

    print("u7 likes", ", ".join(interest["topic"] for interest in site.visitor("u7")["interests"][:3]))
