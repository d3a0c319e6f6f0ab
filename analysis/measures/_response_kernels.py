"""Compiled forward passes over the graph of a `Linearisation`: how all spikes follow some seeds.

A large trial needs many passes, so the graph is first cut down to a list of steps. Each step sums
the edges into one node, for `_LANES` seeds at once. It holds a row of values only until its last
use, which keeps the rows in the processor's cache.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from spikelemma.analysis.measures._event_order import grouped
from spikelemma.analysis.measures._graph_kernels import LEAST
from spikelemma.analysis.measures.linearisation import Array, Linearisation
from spikelemma.circuits.jit import aligned_zeros, njit

#: The seeds of one pass. Their sums fill 12 of the 16 vector registers of AVX2.
_LANES, _VECTOR = 48, 4

#: A node is at most this many times its step, or a step its node, so that neither overflows alone.
_FACTOR = 1e20

#: The kinds of seeds in a trial.
TIMES, WEIGHTS = range(2)

_compile = njit(cache=True, nogil=True, error_model="numpy")
_inline = njit(forceinline=True, error_model="numpy", _nrt=False)

#: An edge from a seed, which counts from 0, into a step.
_KICK = np.dtype([("step", np.int32), ("seed", np.int32), ("weight", np.float64)])


class _Schedule(NamedTuple):
    """Step k fills `row[k]` from the edges `first[k]` up to `first[k + 1]`.

    An edge has the row that it reads as its `source`. A step is `infinite` if one of its weights
    is no finite number.
    """

    first: Any
    source: Any
    weight: Any
    row: Any
    infinite: Any


@_compile
def _steps(edges: Any, spans: Any, seed_of: Any) -> tuple[Any, ...]:
    """Write each node that a seed reaches as a multiple of a step.

    A node with one edge needs no step of its own. The edges from seeds are set apart as kicks,
    since each of them matters in one pass only. A node that is no seed has a `seed_of` of -1.
    """
    n_nodes = len(seed_of)
    step_of = np.full(n_nodes, -1, np.int32)
    factor = np.ones(n_nodes)
    first = np.zeros(n_nodes + 1, np.int64)
    source = np.empty(len(edges), np.int32)
    weight = np.empty(len(edges))
    kicks = np.empty(len(edges), _KICK)
    steps = kept = n_kicks = 0
    for span in range(len(spans)):
        end = spans[span, 1]
        for k in range(spans[span, 0], end):
            edge = edges[k]
            scaled = edge.weight * factor[edge.source]
            if seed_of[edge.source] >= 0:
                kick = kicks[n_kicks]
                kick.step, kick.seed = steps, seed_of[edge.source]
                kick.weight = scaled if abs(scaled) < math.inf else math.inf
                n_kicks += 1
            elif step_of[edge.source] >= 0 and not abs(scaled) < LEAST:
                source[kept], weight[kept] = step_of[edge.source], scaled
                kept += 1
            if k + 1 < end and edges[k + 1].to == edge.to:
                continue
            kicked = n_kicks > 0 and kicks[n_kicks - 1].step == steps
            alone = kept == first[steps] + 1 and not kicked
            if alone and 1 / _FACTOR < abs(weight[kept - 1]) < _FACTOR:
                kept -= 1
                step_of[edge.to], factor[edge.to] = source[kept], weight[kept]
            elif kicked or kept > first[steps]:
                step_of[edge.to] = steps
                steps += 1
                first[steps] = kept
    return step_of, factor, first[: steps + 1], source[:kept], weight[:kept], kicks[:n_kicks]


@_compile
def _by_pass(kicks: Any, n_passes: int) -> tuple[Any, Any]:
    """Sort the kicks by their pass, and return where those of each pass start."""
    order, starts = grouped(kicks["seed"] // _LANES, n_passes)
    return kicks[order], starts


@_compile
def _share_rows(first: Any, source: Any) -> Any:
    """Give each step a row, and write these into `source`. Going back, a first use is the last."""
    n_steps = len(first) - 1
    row = np.full(n_steps, -1, np.int32)
    free = np.empty(n_steps, np.int32)
    n_free = 0
    n_rows = 1  # row 0 is for the steps that nothing reads
    for step in range(n_steps - 1, -1, -1):
        for k in range(first[step], first[step + 1]):
            if row[source[k]] < 0 and n_free:
                n_free -= 1
                row[source[k]] = free[n_free]
            elif row[source[k]] < 0:
                row[source[k]] = n_rows
                n_rows += 1
            source[k] = row[source[k]]
        if row[step] < 0:
            row[step] = 0
        else:
            free[n_free] = row[step]
            n_free += 1
    return row


@intrinsic
def _sum_rows(_: Any, values: Any, row: Any, source: Any, weight: Any, first: Any, end: Any) -> Any:
    """Set a row to the weighted sum of some rows, and what is under LEAST to 0.

    numba would keep the sum in memory. As LLVM's vectors it stays in registers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), _VECTOR)
        zeros = vector(None)
        lane_0 = ir.VectorType(cgutils.int32_t, _VECTOR)(None)

        def entry(argument: int, index: Any) -> Any:
            array = context.make_array(signature.args[argument])
            return builder.gep(array(context, builder, arguments[argument]).data, [index])

        def vectors_of(number: Any) -> list[Any]:
            start = builder.mul(builder.zext(number, cgutils.intp_t), cgutils.intp_t(_LANES))
            own = builder.bitcast(entry(0, start), vector.as_pointer())
            return [cgutils.gep(builder, own, k) for k in range(_LANES // _VECTOR)]

        totals = [cgutils.alloca_once_value(builder, zeros) for _ in range(_LANES // _VECTOR)]
        with cgutils.for_range(builder, arguments[5], start=arguments[4]) as edge:
            one = builder.load(entry(3, edge.index))
            factor = builder.insert_element(zeros, one, cgutils.int32_t(0))
            factor = builder.shuffle_vector(factor, zeros, lane_0)
            read = vectors_of(builder.load(entry(2, edge.index)))
            for total, given in zip(totals, read, strict=True):
                term = builder.fmul(factor, builder.load(given, align=8))
                builder.store(builder.fadd(builder.load(total), term), total)
        fabs = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector]), f"llvm.fabs.v{_VECTOR}f64"
        )
        for total, written in zip(totals, vectors_of(arguments[1]), strict=True):
            sums = builder.load(total)
            tiny = builder.fcmp_ordered("<", builder.call(fabs, [sums]), vector([LEAST] * _VECTOR))
            builder.store(builder.select(tiny, zeros, sums), written, align=8)

    return numba.void(values, row, source, weight, first, end), generate


@_inline
def _sum_with_infinities(values: Any, plan: _Schedule, step: int) -> None:
    """Do `_sum_rows`, so that a column which passes through no infinite weight stays finite."""
    for column in range(_LANES):
        total = 0.0
        for k in range(plan.first[step], plan.first[step + 1]):
            given, weight = values[plan.source[k], column], plan.weight[k]
            if given:
                total += weight * given if abs(weight) < math.inf else math.inf
        values[plan.row[step], column] = total


@njit(fastmath={"reassoc"}, _nrt=False)
def _absolute_sum(values: Any, row: int) -> float:
    total = 0.0
    for column in range(_LANES):
        total += abs(values[row, column])
    return total


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _respond(plan: _Schedule, place: Any, kicks: Any, values: Any, sums: Any, matrix: Any) -> None:
    """Make one pass, in rows of `values` that are all 0.

    Add each wanted step's absolute values to `sums`, or put the values in `matrix`. The other of
    the two is None. `place` is where a step's result is wanted, or -1.
    """
    first, source, weight, row, infinite = plan
    kick = 0
    for step in range(kicks[0].step, len(row)):
        if infinite[step]:
            _sum_with_infinities(values, plan, step)
        else:
            _sum_rows(values, row[step], source, weight, first[step], first[step + 1])
        while kick < len(kicks) and kicks[kick].step == step:
            values[row[step], kicks[kick].seed % _LANES] += kicks[kick].weight
            kick += 1
        if place[step] < 0:
            continue
        if sums is not None:
            sums[place[step]] += _absolute_sum(values, row[step])
        if matrix is not None:
            for column in range(matrix.shape[1]):
                matrix[place[step], column] = values[row[step], column]


class Responses:
    """The passes that tell how the nodes of some `spikes` follow each kind of `seeds`.

    Methods take a kind by its place in `seeds`, and spikes by their places in `spikes`.
    """

    def __init__(self, graph: Linearisation, seeds: Sequence[range], spikes: range) -> None:
        self._sizes = [len(kind) for kind in seeds]
        self._passes = []
        seed_of = np.full(graph.nodes, -1, np.int32)
        n_passes = 0
        for kind in seeds:
            seed_of[kind.start : kind.stop] = n_passes * _LANES + np.arange(len(kind))
            self._passes.append(range(n_passes, n_passes + math.ceil(len(kind) / _LANES)))
            n_passes = self._passes[-1].stop
        step_of, factor, first, source, weight, kicks = _steps(graph.edges, graph.spans, seed_of)
        self._step_of = step_of[spikes.start : spikes.stop]
        self._factor = factor[spikes.start : spikes.stop]
        self._kicks, self._starts = _by_pass(kicks, n_passes)
        row = _share_rows(first, source)
        infinite = np.zeros(len(row), np.bool_)
        infinite[first.searchsorted(np.flatnonzero(~np.isfinite(weight)), side="right") - 1] = True
        self._plan = _Schedule(first, source, weight, row, infinite)

    def sums(self, kind: int, spikes: Any) -> Array:
        """Return each spike's sum of |d(time)/d(seed)|."""
        place, own = self._places(spikes)
        found = np.zeros(own.max(initial=0) + 1)
        for _, kicks, values in self._each_pass(kind):
            _respond(self._plan, place, kicks, values, found, None)
        with np.errstate(over="ignore"):
            return np.asarray(found[own] * np.abs(self._factor[spikes]))

    def matrix(self, kind: int, spikes: Any) -> Array:
        """Return d(time)/d(seed), with a row for each spike."""
        place, own = self._places(spikes)
        found = np.zeros((own.max(initial=0) + 1, self._sizes[kind]))
        for columns, kicks, values in self._each_pass(kind):
            _respond(self._plan, place, kicks, values, None, found[:, columns])
        found = found[own]
        with np.errstate(over="ignore"):
            found *= self._factor[spikes, None]
        return found

    def _places(self, spikes: Any) -> tuple[Any, Any]:
        """Number the steps of some spikes. Return each step's number or -1, and each spike's."""
        wanted, own = np.unique(self._step_of[spikes], return_inverse=True)
        place = np.full(len(self._plan.row), -1, np.int32)
        place[wanted[wanted >= 0]] = np.flatnonzero(wanted >= 0)
        return place, own

    def _each_pass(self, kind: int) -> Iterator[tuple[slice, Any, Array]]:
        """Yield the seeds, the kicks and empty rows of each pass that has any kick."""
        rows = self._plan.row.max(initial=0) + 1
        values = aligned_zeros(rows * _LANES).reshape(rows, _LANES)
        for count, number in enumerate(self._passes[kind]):
            kicks = self._kicks[self._starts[number] : self._starts[number + 1]]
            if len(kicks):
                values[:] = 0.0
                yield slice(count * _LANES, (count + 1) * _LANES), kicks, values
