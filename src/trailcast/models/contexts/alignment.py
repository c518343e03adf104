"""Puts a session in one category of every context, from what it has done so far."""

from typing import NamedTuple

from trailcast.kernels.arrays import Key, Keys, Record, Records
from trailcast.kernels.compiling import inner
from trailcast.kernels.keys import combine
from trailcast.models.contexts import clusters, communities
from trailcast.models.trail import CLUSTER, COMMUNITY, FIRST_EXPLICIT, RANDOM

RANDOM_CATEGORIES = ("random-1", "random-2")


class Aligners(NamedTuple):
    members: Records
    clusters: clusters.ClusterAligner
    random_categories: Keys


@inner
def align_contexts(aligners: Aligners, trail: Record, session: Key, explicit: Keys) -> None:
    """Call after each step. An explicit category holds until an event names another."""
    trail.contexts[COMMUNITY] = communities.align(aligners.members, trail.contexts[COMMUNITY], trail.history[0])
    trail.contexts[CLUSTER] = clusters.align(aligners.clusters, trail)
    trail.contexts[RANDOM] = aligners.random_categories[(combine(session, RANDOM) >> 8) % len(RANDOM_CATEGORIES)]
    for index, category in enumerate(explicit):
        if category != 0:
            trail.contexts[FIRST_EXPLICIT + index] = category
