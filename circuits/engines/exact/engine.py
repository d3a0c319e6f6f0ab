"""Run trials on the event-driven kernels, several at a time."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits import limits
from spikelemma.circuits.description.injections import injections
from spikelemma.circuits.engines.contract import Outcome, Task, runaway, with_gain
from spikelemma.circuits.engines.exact import arrivals, kernels, tables
from spikelemma.circuits.engines.exact.plan import Plan, lazy_neurons, plan_of, row_of
from spikelemma.circuits.jit import aligned_zeros
from spikelemma.circuits.units import TIE_MS

#: Updates of one neuron between two returns to Python, where Ctrl-C is heard: some 20 ms.
_FUEL = 30_000_000

#: Inputs times units, below which a trial is mostly Python, and threads only fight over its lock.
_WORTH_A_THREAD = 2_000

_BATCHES_PER_THREAD = 16

#: Where neurons may fire without input, the first log has room for spikes this far apart.
_USUAL_INTERVAL_MS = 5

Log = tuple[NDArray[np.int64], NDArray[np.float64]]


def run(tasks: Sequence[Task], duration: float, dt: float, record: bool) -> list[Outcome]:
    """Simulate each task. Spikes depend neither on `dt`, nor on `record`, nor on the threads.

    A call from the main thread uses up to NUMBA_NUM_THREADS threads. Any other caller is taken to
    be one of several already, and does the work itself.
    """
    cancelled = threading.Event()

    def work(batch: Sequence[Task]) -> list[Outcome]:
        outcomes, wiring = [], None
        for task in batch:
            if task.wiring is not wiring:
                wiring, plan = task.wiring, plan_of(task.wiring)
            log = _log(task, plan, duration, cancelled)
            traces = _traces(task, plan, log, duration, dt) if record else (None, None)
            outcomes.append(Outcome(*_events(log, len(task.channel)), *traces))
        return outcomes

    threads = _threads(tasks)
    if threads < 2:
        return work(tasks)
    size = math.ceil(len(tasks) / (_BATCHES_PER_THREAD * threads))
    batches = [tasks[first : first + size] for first in range(0, len(tasks), size)]
    with ThreadPoolExecutor(threads, "spikelemma-exact") as pool:
        try:
            return [outcome for outcomes in pool.map(work, batches) for outcome in outcomes]
        finally:
            cancelled.set()


def _threads(tasks: Sequence[Task]) -> int:
    if len(tasks) < 2 or threading.current_thread() is not threading.main_thread():
        return 1
    sample = tasks[:: len(tasks) // 16 + 1]
    work = sum(len(task.channel) * len(task.wiring.group_of) for task in sample)
    if work < _WORTH_A_THREAD * len(sample):
        return 1
    return min(numba.config.NUMBA_NUM_THREADS, len(tasks))


def _at_rest(plan: Plan) -> tuple[NDArray[Any], ...]:
    """Return the layers, feeds, synapses, weights and cells that a kernel starts from."""
    synapses = np.zeros(plan.plastic_sources, tables.SYNAPSE)
    width = max(8 * math.ceil(plan.units / 8), tables.MIN_COLUMNS)
    rows = tables.CELL_ROWS + (0 if plan.further is None else len(plan.further))
    cells = aligned_zeros(rows * width).reshape(-1, width)
    if plan.further is not None:
        cells[tables.CELL_ROWS :, : plan.units] = plan.further
    layers = np.frombuffer(bytearray(plan.layers), tables.LAYER)
    feeds = np.frombuffer(bytearray(plan.feeds), tables.FEED)
    return layers, feeds, synapses, plan.weights.copy() if plan.sparse else plan.weights, cells


def _sparse(task: Task, plan: Plan, spikes: int) -> tables.Sparse:
    """Return the kernels' `sparse`. The heaps hold every spike, but only their tops are touched."""
    if plan.further is None:
        return None
    listed = task.wiring.sparse
    heaps = np.empty((plan.heaps, plan.parallel * spikes + 1, arrivals.HEAP_COLUMNS))
    return listed.first, listed.target, listed.weight, listed.delay, heaps


def _outside(task: Task, plan: Plan, layers: NDArray[np.void], duration: float) -> tables.Outside:
    """Return the kernels' `outside`, and show each layer its part."""
    if plan.further is None:
        return None
    table, wiring = injections(task.wiring, duration, task.trial), task.wiring
    start = wiring.groups["start"][wiring.group_of[table["unit"]]]
    table, start = table[order := start.argsort(kind="stable")], start[order]
    table["slot"] = row_of(table["slot"])
    layers["injection"] = start.searchsorted(layers["start"])
    layers["end_injection"] = start.searchsorted(layers["start"], side="right")
    return table, lazy_neurons(plan.further)


def _log(task: Task, plan: Plan, duration: float, cancelled: threading.Event) -> Log:
    """Return a trial's inputs, spikes and resets.

    Room for the whole budget is slow to allocate, so it is given only to a trial that needs it.
    """
    inputs, budget = len(task.channel), limits.MAX_SPIKES
    unprompted = 0 if plan.further is None else math.ceil(duration / _USUAL_INTERVAL_MS)
    for room in sorted({min(4096 + (inputs + unprompted) * plan.units, budget), budget}):
        memory = np.empty((2, inputs + room))
        units, times = memory[0].view(np.int64), memory[1]
        units[:inputs], times[:inputs] = task.channel, task.time_ms
        trial = np.array([(inputs, 0, 0, _FUEL, duration + TIE_MS)], tables.TRIAL)
        state, sparse, status = _at_rest(plan), _sparse(task, plan, len(units)), tables.PAUSED
        outside = _outside(task, plan, state[0], duration)
        while status == tables.PAUSED:
            if cancelled.is_set():
                raise CancelledError
            trial["fuel"] = _FUEL
            status = kernels.simulate(trial, *state, units, times, sparse, outside)
        if status == tables.DONE:
            logged = trial["logged"][0]
            return units[:logged], times[:logged]
    last = max(units[-1], ~units[-1])
    where = f"{task.wiring.name(last)} at {times[-1]:.4g} ms"
    raise runaway(f"a trial passed {budget:,} spikes ({where})")


def _events(log: Log, inputs: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Copy the spikes and the resets out of a log, and put them in order of time on the way."""
    order = log[1][inputs:].argsort(kind="stable")
    units, times = log[0][inputs:].take(order), log[1][inputs:].take(order)
    fired = units >= 0
    if np.count_nonzero(fired) == len(units):
        return units, times, units[:0], times[:0]
    return units[fired], times[fired], ~units[~fired], times[~fired]


def _traces(
    task: Task, plan: Plan, log: Log, duration: float, dt: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    channels = task.wiring.groups["size"][0]
    v, theta = np.empty((2, math.floor(duration / dt + 1e-9), plan.units - channels))
    (layers, *state), sparse = _at_rest(plan), _sparse(task, plan, len(log[0]))
    outside = _outside(task, plan, layers, duration)
    for layer in layers[layers["start"] > 0]:
        kernels.replay(layer, *state, *log, sparse, outside, dt, channels, v, theta)
    return v, with_gain(task.wiring, v, theta)
