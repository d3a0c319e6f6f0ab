"""Compiled passes over the graph of a `Linearisation`: backward, and for its growth.

A backward pass carries a block of columns. The nodes of a neuron's state are needed only briefly,
so they take turns in a few rows, which keeps the block in the processor's cache. A row holds the
values of its `owner`, and every other node is 0.
"""

import math
from typing import Any

import numpy as np

from spikelemma.circuits.jit import njit

#: A smaller number is left out, since subnormal ones are slow. A larger weight is a division by 0.
LEAST, _MOST = 1e-200, 1e200

#: `log_growth` keeps each value as a mantissa and a power of this.
_BASE = 1e50

_compile = njit(cache=True, nogil=True, error_model="numpy")


@_compile
def share_rows(edges: Any, spans: Any, kept: int, n_nodes: int) -> Any:
    """Give each node a row. The first `kept` have their own, and the others share theirs."""
    uses = np.zeros(n_nodes, np.int32)
    for k in range(len(edges)):
        uses[edges[k].to] += 1
        uses[edges[k].source] += 1
    row_of = np.full(n_nodes, -1, np.int32)
    row_of[:kept] = np.arange(kept)
    free, n_free, n_rows = np.empty(n_nodes, np.int32), 0, kept
    for span in range(len(spans)):
        for k in range(spans[span, 0], spans[span, 1]):
            ends = edges[k].to, edges[k].source
            for node in ends:
                if row_of[node] < 0 and n_free:
                    n_free -= 1
                    row_of[node] = free[n_free]
                elif row_of[node] < 0:
                    row_of[node] = n_rows
                    n_rows += 1
            for node in ends:
                uses[node] -= 1
                if node >= kept and not uses[node]:
                    free[n_free] = row_of[node]
                    n_free += 1
    return row_of


@_compile
def carry_back(edges: Any, spans: Any, row_of: Any, nodes: Any) -> Any:
    """Return d(column)/d(row), with a column for each of `nodes`, in the rows that are kept."""
    width = len(nodes)
    values = np.zeros((row_of.max() + 1, width))
    owner = np.full(len(values), -1, np.int32)
    for column in range(width):
        values[nodes[column], column] = 1.0
        owner[nodes[column]] = nodes[column]
    for span in range(len(spans) - 1, -1, -1):
        for k in range(spans[span, 1] - 1, spans[span, 0] - 1, -1):
            edge = edges[k]
            given, weight = np.uint32(row_of[edge.to]), edge.weight
            if owner[given] != edge.to or abs(weight) < LEAST:
                continue
            row = np.uint32(row_of[edge.source])
            if owner[row] != edge.source:
                owner[row] = edge.source
                for column in range(width):
                    values[row, column] = 0.0
            if abs(weight) < math.inf:
                for column in range(width):
                    value = values[row, column] + weight * values[given, column]
                    values[row, column] = 0.0 if abs(value) < LEAST else value
                continue
            for column in range(width):
                if values[given, column]:  # a column that does not pass through it stays finite
                    values[row, column] = math.inf
    return values


@_compile
def log_growth(edges: Any, spans: Any, kicks: Any, n_nodes: int) -> Any:
    """Move the first nodes by `kicks`, and return the logarithm of how far each of them ends up.

    Nothing overflows or underflows. It is NaN for a node that has no derivative.
    """
    value, power = np.zeros(n_nodes), np.zeros(n_nodes, np.int64)
    value[: len(kicks)] = kicks
    for span in range(len(spans)):
        for k in range(spans[span, 0], spans[span, 1]):
            source, to, weight = edges[k].source, edges[k].to, edges[k].weight
            term, level = weight * value[source], power[source]
            if not value[source] or not term:
                continue
            if not abs(weight) < _MOST:
                term = math.nan
            while abs(term) > _BASE:
                term, level = term / _BASE, level + 1
            while abs(term) < 1 / _BASE:
                term, level = term * _BASE, level - 1
            if not value[to]:
                value[to], power[to] = term, level
            elif level == power[to]:
                value[to] += term
            elif level < power[to]:
                value[to] += term * _BASE ** float(level - power[to])
            else:
                value[to] = term + value[to] * _BASE ** float(power[to] - level)
                power[to] = level
    return np.log(np.abs(value[: len(kicks)])) + power[: len(kicks)] * math.log(_BASE)
