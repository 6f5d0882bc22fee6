import networkx as nx
import numpy as np

import localmath as lm
from examples.gallery import search


def test_depths_are_those_of_networkx(backend):
    _, starts, targets = search.puzzle(2, 3)
    prepared = lm.prepare(*search.build(starts, targets), backend=backend)
    prepared.run(source=7)
    graph = nx.Graph(list(zip(np.repeat(range(720), np.diff(starts)), targets, strict=True)))
    expected = nx.single_source_shortest_path_length(graph, 7)
    assert prepared.numpy("depth").tolist() == [expected.get(v, search.UNSEEN) for v in range(720)]
    parent = prepared.numpy("parent")
    assert all(graph.has_edge(v, parent[v]) and expected[parent[v]] == expected[v] - 1 for v in expected if v != 7)


def test_the_program_finds_the_hardest_positions(program):
    assert "181440 positions can be solved, in at most 31 moves, which 2 need" in program(search.main)
