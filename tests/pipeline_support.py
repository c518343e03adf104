"""Runs hand-written events through the real decoder and pipeline."""

import random
from collections import Counter
from itertools import count, pairwise

import orjson

from trailcast.config import Settings
from trailcast.ingest.decoder import Decoder
from trailcast.ingest.origin import KafkaOrigin
from trailcast.state.counts import transition_counts

START = 1_700_000_000_000
SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000
NOW = START + 400 * DAY
_offsets = count()


def click(user, action, at=0, **fields):
    return {"user_id": user, "action": action, "timestamp": START + at, **fields}


def path(user, actions, at=0, **fields):
    return [click(user, action, at + step * SECOND, **fields) for step, action in enumerate(actions)]


def batch(records, settings=None):
    values = [orjson.dumps(record) for record in records]
    origin = KafkaOrigin("clicks", [0] * len(values), [next(_offsets) for _ in values], [START] * len(values))
    decoded = Decoder((settings or Settings()).input).decode(values, origin)
    assert len(decoded.events) == len(records), decoded.rejected
    return decoded.events


def predictions(outputs):
    return [orjson.loads(value) for part in outputs for value in part.predictions.to_pylist()]


def feed(run, records):
    return predictions(run.process(batch(records, run.model.settings)))


def counts_in(*stores):
    tables = [dict(store.items("model")) for store in stores]
    return {(source, target): number for source, target, number in transition_counts(tables)}


def counts_of(run):
    run.save()
    return counts_in(run.store)


def random_walks(users, actions, seed=0, steps=8):
    """Sessions that overlap in time, in time order, on a site where each action has a few usual successors."""
    dice, records = random.Random(seed), []
    for user in range(users):
        walk = [dice.randrange(actions)]
        for _ in range(dice.randrange(steps)):
            walk.append((walk[-1] * 7 + dice.choice([1, 1, 1, 2, 3, dice.randrange(actions)])) % actions)
        walked = path(f"u{seed}-{user}", [f"page-{page}" for page in walk], at=user * 700)
        records += [record | {"event_id": f"{record['user_id']}-{step}"} for step, record in enumerate(walked)]
    return sorted(records, key=lambda record: record["timestamp"])


def true_counts(records):
    """The first-order counts of users who have one session each."""
    paths = {}
    for record in records:
        paths.setdefault(record["user_id"], []).append(record["action"])
    return dict(Counter(pair for actions in paths.values() for pair in pairwise(actions)))
