"""Session clusters as a context (section V-A of Kiseleva and others).

`agglomeration` finds the clusters in a sample of sessions. A live session is aligned to the cluster whose first-order
model, weighted by the cluster's size, makes its steps so far likeliest.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trailcast.kernels.arrays import Arrays, Flags, Floats, Ints, Key, Keys, Record, Records
from trailcast.kernels.compiling import compiled, inner
from trailcast.kernels.hash_table import HashTable, claim, find
from trailcast.kernels.keys import combine, keys_of
from trailcast.models.clicks import Clicks
from trailcast.models.component import Batch, Component, Job
from trailcast.models.contexts.agglomeration import START, fit, log_shares
from trailcast.models.site import Site
from trailcast.models.trail import HISTORY, MAX_CLUSTERS

_LIKELIHOOD = np.dtype([("key", "i8"), ("logs", "f4", MAX_CLUSTERS)])
_SAMPLED = np.dtype([("shard", "i8"), ("visitor", "i8"), ("length", "i8"), ("actions", "i8", HISTORY)])
"""One session of the sample, with its actions oldest first."""
_SAMPLE_SIZE = 512
"""The slots for recent sessions, a power of two. More reach further back, and so reflect a change later."""
_FEWEST_SESSIONS = 100
"""The sessions that a fit needs. Fewer give clusters sooner, and ones that are likelier to be replaced."""
_LONGEST_REFIT_INTERVAL = 2**19
"""The most events between two fits. Fewer follow a changing site sooner, and disturb the clusters more often."""


class ClusterAligner(NamedTuple):
    likelihoods: Records
    """For each transition that the fit saw, its log-probability in each cluster."""
    log_shares: Floats
    categories: Keys
    """The key of each cluster's label; all 0 before the first fit."""


@inner
def align(aligner: ClusterAligner, trail: Record) -> Key:
    """Add the latest step to the session's log-likelihood in each cluster, and name the likeliest."""
    previous = trail.history[1] if trail.length > 1 else START
    logs = aligner.likelihoods[find(aligner.likelihoods, combine(previous, trail.history[0]))].logs
    best, best_score = 0, -np.inf
    for cluster in range(MAX_CLUSTERS):
        trail.fits[cluster] = logs[cluster] + (trail.fits[cluster] if trail.length > 1 else 0)
        score = trail.fits[cluster] + aligner.log_shares[cluster]
        if score > best_score:
            best, best_score = cluster, score
    return aligner.categories[best]


class Clusters(Component):
    """Holds the current clusters and schedules their refits. Until the first fit, no session has a cluster.

    >>> from trailcast.api import Trailcast
    >>> paths = [["tea", "cart", "cups"], ["tents", "cart", "boots"]] * 100
    >>> with Trailcast(model={"context": "cluster"}) as site:
    ...     _ = site.learn({"user_id": user, "action": page} for user, path in enumerate(paths) for page in path)
    ...     site.predict(["tea", "cart"])["context"] != site.predict(["tents", "cart"])["context"]
    True
    """

    name = "clusters"

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.labels = pa.array([f"cluster-{number + 1}" for number in range(MAX_CLUSTERS)])
        self._sample = np.zeros(_SAMPLE_SIZE, _SAMPLED)
        logs, shares = np.zeros((0, MAX_CLUSTERS), np.float32), np.zeros(MAX_CLUSTERS, np.float32)
        self.adopt({"transitions": np.zeros((0, 2), np.int64), "logs": logs, "shares": shares})

    def step(self, batch: Batch, users: Records) -> None:
        _sample_sessions(self._sample, batch.clicks, batch.steps.after, batch.steps.moved)

    def refit(self) -> Job | None:
        """Refit at growing intervals, because each fit moves some sessions away from the counts that suit them."""
        events, fitted_at = self.site.events, int(self.fitted.get("events", 0))
        is_due = events >= fitted_at + min(2 * fitted_at, _LONGEST_REFIT_INTERVAL)
        if not is_due or np.count_nonzero(self._sample["length"]) < _FEWEST_SESSIONS:
            return None
        sessions = [session["actions"][: session["length"]].copy() for session in self._sample]
        return partial(_fit_at, events, sessions, self.fitted)

    def adopt(self, fitted: Arrays) -> None:
        self.fitted = fitted
        table = HashTable(_LIKELIHOOD)
        table.reserve(2 * len(fitted["logs"]))
        _enter(table.slots, table.used, np.array(fitted["transitions"]), np.array(fitted["logs"]))
        categories = keys_of(self.labels) * (fitted["shares"] > 0)
        self.aligner = ClusterAligner(table.slots, log_shares(fitted["shares"]), categories)
        self.site.names.intern(keys_of(self.labels), self.labels, keep=True)

    def forget_visitors(self, shard: int, visitors: Keys) -> None:
        self._sample[np.isin(self._sample["visitor"], visitors)] = 0

    def drop_shard(self, shard: int) -> None:
        self._sample[self._sample["shard"] == shard] = 0

    def warm_up(self) -> None:
        fit([[1, action] for action in range(2, 2 + 2 * MAX_CLUSTERS)], self.fitted)


def _fit_at(events: int, sessions: list[Keys], previous: Arrays) -> Arrays:
    """Fit the clusters and record the event count, so that a restart does not change when the next fit is due."""
    return fit(sessions, previous) | {"events": np.array(events)}


@compiled
def _sample_sessions(sample: Records, clicks: Clicks, trails: Records, moved: Flags) -> None:
    """Copy each session so far to its slot in the sample, and leave nothing of the one that was there."""
    for event in range(len(trails)):
        trail, sampled = trails[event], sample[(clicks.session[event] >> 8) & (_SAMPLE_SIZE - 1)]
        if moved[event] and 1 < trail.length <= HISTORY:
            for step in range(max(trail.length, sampled.length)):
                sampled.actions[step] = trail.history[trail.length - 1 - step] if step < trail.length else 0
            sampled.shard, sampled.visitor, sampled.length = clicks.shard[event], clicks.visitor[event], trail.length


@compiled
def _enter(likelihoods: Records, used: Ints, transitions: Keys, logs: Floats) -> None:
    for index in range(len(logs)):
        entry = likelihoods[claim(likelihoods, used, combine(transitions[index, 0], transitions[index, 1]))]
        for cluster in range(MAX_CLUSTERS):
            entry.logs[cluster] = logs[index, cluster]
