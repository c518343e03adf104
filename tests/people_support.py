"""Shoppers who log in, change devices and order through the shop's server, with what each of their sessions holds."""

import random
from collections import Counter
from itertools import pairwise
from types import SimpleNamespace

from tests.pipeline_support import DAY, HOUR, SECOND, START


def shoppers(count, seed=0, orders_have_devices=False):
    """Their events in time order, the true sessions and transitions, and then a day's pause and more visitors."""
    dice, events, sessions, transitions = random.Random(seed), [], [], Counter()
    for person in range(count):
        time = START + dice.randrange(2 * DAY)
        for _ in range(dice.randint(1, 3)):
            visit, session = _visit(dice, f"user-{person}", f"device-{person}-{dice.randrange(2)}", time)
            transitions.update(pairwise(event["action"] for event in visit))
            events += [event if orders_have_devices else _from_the_server(event) for event in visit]
            sessions.append(session)
            time += dice.randrange(HOUR, 9 * HOUR)
    events += [{"anonymous_id": f"later-{n}", "action": "home", "timestamp": START + 5 * DAY + n} for n in range(200)]
    events = [
        event | {"event_id": str(n)} for n, event in enumerate(sorted(events, key=lambda each: each["timestamp"]))
    ]
    return SimpleNamespace(events=events, sessions=in_order(sessions), transitions=transitions)


def in_order(sessions):
    """Without the visitors who come at the end, whose sessions may still be open."""
    ended = (session for session in sessions if not session["user_id"].startswith("later"))
    return sorted(ended, key=lambda session: session["session_id"])


def carts_in(predictions):
    """A cart's size shows whether its person's profile came in time."""
    return {each["event_id"]: each["cart_items"] for each in predictions}


def key_of(event):
    return event.get("anonymous_id") or event["user_id"]


def _visit(dice, user, device, start):
    item, depth = f"item-{dice.randrange(30)}", dice.choice([1, 2, 3, 4, 6, 7])
    steps = [
        {"action": "home"},
        {"action": "product", "item": item},
        {"action": "add", "item": item, "behaviour": "cart"},
    ]
    steps += [
        {"action": "login"},
        {"action": "checkout"},
        {"action": "order", "behaviour": "buy"},
        {"action": "thanks"},
    ]
    visit = [
        step | {"anonymous_id": device, "timestamp": start + 20 * SECOND * n} | ({"user_id": user} if n >= 3 else {})
        for n, step in enumerate(steps[:depth])
    ]
    return visit, {
        "user_id": user if depth > 3 else device,
        "anonymous_id": device,
        "session_id": f"{device}-{start}",
        "started": start,
        "ended": visit[-1]["timestamp"],
        "steps": depth,
        "goals": ["buy"] * (depth >= 6),
        "cart": [item] * (depth >= 3),
        "abandoned": 3 <= depth < 6,
        "version": 1,
    }


def _from_the_server(event):
    return {name: value for name, value in event.items() if name != "anonymous_id" or event["action"] != "order"}
