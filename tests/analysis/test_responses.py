"""Forward passes over any graph give what dense linear algebra gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikelemma.analysis.measures._response_kernels import Responses
from spikelemma.analysis.measures.linearisation import _EDGE, Linearisation


def graph_of(edges, nodes):
    """Each edge is (to, source, weight), and they are in order of `to`."""
    return Linearisation(np.zeros(0), np.array(edges, _EDGE), np.array([[0, len(edges)]]), nodes)


@given(st.integers(0, 2**32), st.integers(1, 120), st.integers(1, 150))
def test_responses_solve_the_graph_as_a_linear_system(seed, seeds, others):
    rng, nodes = np.random.default_rng(seed), seeds + others + 1
    edges = [
        (to, source, rng.normal())
        for to in range(seeds + 1, nodes)
        for source in rng.integers(to, size=rng.integers(4))
    ]
    direct = np.zeros((nodes, nodes))
    for to, source, weight in edges:
        direct[to, source] += weight
    wanted = rng.integers(seeds + 1, nodes, size=others)
    expected = np.linalg.inv(np.eye(nodes) - direct)[wanted, 1 : seeds + 1]  # node 0 is no seed

    split = rng.integers(seeds + 1)
    kinds = range(1, split + 1), range(split + 1, seeds + 1)
    responses = Responses(graph_of(edges, nodes), kinds, range(nodes))
    for kind, own in enumerate(np.split(expected, [split], axis=1)):
        np.testing.assert_allclose(responses.matrix(kind, wanted), own, rtol=1e-9, atol=1e-9)
        np.testing.assert_allclose(responses.sums(kind, wanted), abs(own).sum(1), atol=1e-8)


@pytest.mark.parametrize("weight", [np.inf, np.nan])
def test_a_weight_that_is_no_number_spoils_only_the_seeds_behind_it(weight):
    graph = graph_of([(2, 0, weight), (3, 2, 2.0), (3, 1, 3.0), (4, 1, 5.0)], 5)
    found = Responses(graph, [range(2)], range(2, 5)).matrix(0, np.arange(3))
    assert found.tolist() == [[np.inf, 0], [np.inf, 3], [0, 5]]


def test_a_long_chain_may_fall_and_rise_by_far_more_than_one_factor_holds():
    weights = [1e-15] * 10 + [1e15] * 20
    graph = graph_of([(k + 1, k, weight) for k, weight in enumerate(weights)], 31)
    found = Responses(graph, [range(1)], range(31)).sums(0, np.array([10, 20, 30]))
    np.testing.assert_allclose(found, [1e-150, 1, 1e150])
