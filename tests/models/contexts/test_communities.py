import random

import networkx as nx
import pytest

from trailcast.models.contexts.communities import louvain

pytestmark = pytest.mark.timeout(60)


def sparse_graph(seed):
    """A few short walks over many pages, so that most transitions tie, as in a large catalogue's first minutes."""
    dice, walked = random.Random(seed), nx.MultiDiGraph()
    pages = dice.randrange(5, 150)
    for _ in range(dice.randrange(2, 40)):
        nx.add_path(walked, dice.sample(range(pages), dice.randrange(2, 6)))
    return [(a, b, walked.number_of_edges(a, b) / walked.out_degree(a)) for a, b in nx.DiGraph(walked).edges]


def test_louvain_ends_on_sparse_graphs_and_always_gives_the_same():
    for seed in range(300):
        edges = sparse_graph(seed)
        groups, modularity = louvain(edges)
        graph = nx.DiGraph()
        graph.add_weighted_edges_from(edges)
        assert modularity == pytest.approx(nx.community.modularity(graph, groups), abs=1e-4)
        assert modularity >= nx.community.modularity(graph, [{node} for node in graph]) - 1e-4
        assert louvain(edges) == (groups, modularity)


@pytest.mark.parametrize("shape", [nx.path_graph, nx.cycle_graph, nx.star_graph, nx.complete_graph, nx.ladder_graph])
def test_louvain_ends_where_every_weight_ties(shape):
    for size in range(2, 30):
        graph = shape(size).to_directed()
        groups, _ = louvain([(source, target, 1 / 3) for source, target in graph.edges])
        assert nx.community.is_partition(graph, groups)
