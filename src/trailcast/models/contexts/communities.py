"""Communities of the navigation graph (section V-B), and the sequential alignment of a session to one."""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa

from trailcast.compiled import compiled, inner
from trailcast.models.arrays import Arrays, Floats, Ints, Key, Keys, Records
from trailcast.models.contexts.graph import NavigationGraph
from trailcast.models.keys import keys_of
from trailcast.models.refit import Job
from trailcast.models.table import Table, claim, find

# An action and a community each have an entry, which gives the community's key and its share of the traffic.
_MEMBER = np.dtype([("key", "i8"), ("community", "i8"), ("share", "f8")])
_SEED = 0


@inner
def align(members: Records, community: Key, action: Key) -> Key:
    """The session's community after an action: the least visited one that it has touched so far.

    With two, that is the paper's rule: one step into the experts' pages, and the session is an expert's.
    """
    current, touched = members[find(members, community)], members[find(members, action)]
    if touched.key != 0 and (current.key == 0 or touched.share < current.share):
        return touched.community
    return current.community


def detect(graph: NavigationGraph, previous: Arrays) -> Arrays:
    """Run Louvain, and number the communities so that each keeps the identity of the one it most resembles."""
    import networkx as nx  # slow to import, and needed only where the graph is clustered

    network: nx.DiGraph[int] = nx.DiGraph()
    network.add_nodes_from(range(len(graph.actions)))
    # Self-transitions say nothing of which actions belong together, and would leave each action alone.
    network.add_weighted_edges_from(edge for edge in graph.edges() if edge[0] != edge[1])
    network.remove_nodes_from(list(nx.isolates(network)))
    groups = [sorted(group) for group in nx.community.louvain_communities(network, seed=_SEED)] if network else []
    groups.sort(key=lambda group: -graph.traffic[group].sum())
    numbers, issued = _identify(graph, groups, previous)
    nodes = np.array([node for group in groups for node in group], np.int64)
    return {
        "actions": graph.actions[nodes],
        "traffic": graph.traffic[nodes],
        "numbers": np.repeat(numbers, [len(group) for group in groups]).astype(np.int64),
        "modularity": np.array(nx.community.modularity(network, map(set, groups)) if groups else 0.0),
        "issued": np.array(issued),
    }


def _identify(graph: NavigationGraph, groups: list[list[int]], previous: Arrays) -> tuple[list[int], int]:
    """Hand on the old numbers, the largest overlap in traffic first. A number is never issued twice."""
    old_numbers = dict(zip(previous["actions"].tolist(), previous["numbers"].tolist(), strict=True))
    overlaps: Counter[tuple[int, int]] = Counter()
    for index, group in enumerate(groups):
        for node in group:
            if old := old_numbers.get(int(graph.actions[node])):
                overlaps[index, old] += graph.traffic[node]
    numbers, issued = [0] * len(groups), int(previous["issued"])
    for (index, old), _ in overlaps.most_common():
        if not numbers[index] and old not in numbers:
            numbers[index] = old
    for index, number in enumerate(numbers):
        if not number:
            numbers[index] = issued = issued + 1
    return numbers, issued


class Communities:
    """The communities in force. Until the first are found, no session has one."""

    def __init__(self) -> None:
        nothing = np.zeros(0, np.int64)
        self.adopt(
            {
                "actions": nothing,
                "traffic": np.zeros(0, np.float32),
                "numbers": nothing,
                "modularity": np.array(0.0),
                "issued": np.array(0),
            }
        )

    def refit_job(self, graph: NavigationGraph) -> Job:
        return partial(detect, graph, self.fitted)

    def adopt(self, fitted: Arrays) -> None:
        self.fitted = fitted
        self.numbers, self.membership = np.unique(fitted["numbers"], return_inverse=True)
        self.labels = pa.array([f"community-{number}" for number in self.numbers], pa.string())
        self.shares = np.bincount(self.membership, fitted["traffic"]) / max(fitted["traffic"].sum(), 1e-9)
        table, keys = Table(_MEMBER), keys_of(self.labels)
        table.reserve(2 * (len(keys) + len(self.membership)))
        entries = np.concatenate([self.membership, np.arange(len(keys))])
        shares = self.shares[entries].astype(np.float32)
        _enter(table.slots, table.used, np.concatenate([fitted["actions"], keys]), keys[entries], shares)
        self.members = table.slots


@compiled
def _enter(members: Records, used: Ints, keys: Keys, communities: Keys, shares: Floats) -> None:
    for index in range(len(keys)):
        member = members[claim(members, used, keys[index])]
        member.community, member.share = communities[index], shares[index]
