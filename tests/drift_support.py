"""Made-up visitors, and a way to run the drift detector over them with refits, as the pipeline does."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.config import Settings
from trailcast.kernels.keys import key_of, keys_of
from trailcast.models.clicks import Clicks
from trailcast.models.component import Batch
from trailcast.models.drift.detector import SCORE, DriftDetector
from trailcast.models.site import Site
from trailcast.pipeline.components import user_layout


def detector(**settings):
    return DriftDetector(Site(Settings(drift=settings)))


def new_users(count=1):
    return np.zeros(count, user_layout().dtype)["drift"]


def clicks(topics, user=0, pause=10, behaviour=0, navigation=True, teaches=True, region=0, age=np.nan, start=0):
    """An event a minute for each topic. Any other field is one value for all, or one for each."""
    count = len(topics)

    def column(value, dtype):
        return np.broadcast_to(np.asarray(value, dtype), count).copy()

    categories, numbers = np.zeros((count, 4), np.int64), np.full((count, 2), np.nan, np.float32)
    categories[:, 0], numbers[:, 0] = region, age
    return Clicks(
        column(user, np.int64),
        *np.zeros((4, count), np.int64),
        start + 60_000 * np.arange(count),
        column(pause, np.float32),
        column(0, np.int64),
        column(0, np.int64),
        keys_of(pa.array(list(topics), pa.string())),
        column(True, np.bool_),
        *np.zeros((2, count), np.int64),
        column(False, np.bool_),
        column(0, np.int64),
        column(behaviour, np.uint8),
        column(navigation, np.bool_),
        column(teaches, np.bool_),
        column(False, np.bool_),
        column(True, np.bool_),
        column(0, np.int64),
        column(False, np.bool_),
        np.zeros((count, 0), np.int64),
        column(np.nan, np.float32),
        np.zeros((count, 0), np.float32),
        categories,
        numbers,
    )


def part(stream, start, end):
    return Clicks(*(column[start:end] for column in stream))


def crowd(users, events, seed=0):
    """Visitors who take turns, each with three lasting topics out of thirty."""
    random = np.random.default_rng(seed)
    tastes, user = random.integers(30, size=(users, 3)), np.tile(np.arange(users), events)
    topics = tastes[user, random.integers(3, size=len(user))]
    topics = np.where(random.random(len(user)) < 0.2, random.integers(30, size=len(user)), topics)
    return clicks([f"t{topic}" for topic in topics], user, pause=random.exponential(20, len(user)))


class Drift(NamedTuple):
    scores: np.ndarray
    alerts: list


def step(model, stream, users):
    model.step(batch := Batch(stream, steps=None), users)
    return Drift(batch.scores[SCORE], batch.alerts)


def run(model, users, stream, cuts=(), refits=()):
    """The scores, and the alerts with their rows in the whole stream."""
    scores, alerts, start = [], [], 0
    for end in sorted({*cuts, *refits, len(stream.user)}):
        drift = step(model, part(stream, start, end), users)
        scores.append(drift.scores)
        alerts += [alert._replace(row=alert.row + start) for alert in drift.alerts]
        if end in refits and (job := model.refit()):
            model.adopt(job())
        start = end
    return np.concatenate(scores), alerts


def by_name(weights, names):
    spelling = {key_of(name): name for name in names}
    return {spelling[topic]: weight for topic, weight in weights}
