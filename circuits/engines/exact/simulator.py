"""Take the trials of one circuit through the kernels, one after another on the same tables."""

import math
import threading
from concurrent.futures import CancelledError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits import limits
from spikelemma.circuits.description.injections import injections
from spikelemma.circuits.description.wiring import Wiring
from spikelemma.circuits.engines.contract import Outcome, Task, runaway, with_gain
from spikelemma.circuits.engines.exact import arrivals, kernels, tables
from spikelemma.circuits.engines.exact.plan import lazy_neurons, plan_of, row_of
from spikelemma.circuits.engines.exact.sorting import sort_log
from spikelemma.circuits.jit import aligned_zeros
from spikelemma.circuits.recording import Events
from spikelemma.circuits.units import TIE_MS

#: Updates of one neuron between two returns to Python, where Ctrl-C is heard: some 20 ms.
_FUEL = 30_000_000

#: Where neurons may fire without input, the first log has room for spikes this far apart.
_USUAL_INTERVAL_MS = 5

Log = tuple[NDArray[np.int64], NDArray[np.float64]]


def logged_events(
    trial: int, units: tables.Integers, times: tables.Floats
) -> tuple[Events, Events]:
    """Return the spikes and the resets of a log."""
    numbers, unit, time_ms = np.empty_like(units), np.empty_like(units), np.empty_like(times)
    numbers.fill(trial)
    cut = sort_log(units, times, times.argsort(kind="stable"), unit, time_ms)
    spikes = Events(numbers[:cut], unit[:cut], time_ms[:cut])
    return spikes, Events(numbers[cut:], unit[cut:], time_ms[cut:])


class Simulator:
    """The tables that the kernels change, for one circuit and one thread."""

    def __init__(self, wiring: Wiring, duration: float, cancelled: threading.Event) -> None:
        self._wiring = wiring
        self._duration = duration
        self._cancelled = cancelled
        self._plan = plan = plan_of(wiring)
        self._trial = np.zeros(1, tables.TRIAL)
        self._layer_bytes = bytearray(plan.layers)
        self._feed_bytes = bytearray(plan.feeds)
        self._layers = np.frombuffer(self._layer_bytes, tables.LAYER)
        self._synapses = np.zeros(plan.plastic_sources, tables.SYNAPSE)
        width = max(8 * math.ceil(plan.units / 8), tables.MIN_COLUMNS)
        rows = tables.CELL_ROWS + (0 if plan.further is None else len(plan.further))
        self._cells = aligned_zeros(rows * width).reshape(rows, width)
        feeds = np.frombuffer(self._feed_bytes, tables.FEED)
        weights = plan.weights.copy() if plan.sparse else plan.weights
        self._state = feeds, self._synapses, weights, self._cells

    def outcome(self, task: Task, dt: float, record: bool) -> Outcome:
        """Simulate one trial from rest."""
        units, times = log = self._log(task)
        inputs = len(task.channel)
        spikes, resets = logged_events(task.trial, units[inputs:], times[inputs:])
        traces = self._traces(task, log, dt) if record else (None, None)
        return Outcome(spikes, resets, *traces)

    def _start(self, task: Task, spikes: int) -> tuple[tables.Sparse, tables.Outside]:
        """Put the tables at rest, and return the kernels' `sparse` and `outside` for a trial."""
        plan = self._plan
        self._layer_bytes[:] = plan.layers
        self._feed_bytes[:] = plan.feeds
        if plan.plastic_sources:
            self._synapses.fill(0)
        self._cells.fill(0)
        if plan.further is None:
            return None, None
        self._cells[tables.CELL_ROWS :, : plan.units] = plan.further
        # The heaps can hold every spike, but only their tops are touched.
        heaps = np.empty((plan.heaps, plan.parallel * spikes + 1, arrivals.HEAP_COLUMNS))
        listed = self._wiring.sparse
        sparse = listed.first, listed.target, listed.weight, listed.delay, heaps
        return sparse, (self._injections(task), lazy_neurons(plan.further))

    def _injections(self, task: Task) -> NDArray[np.void]:
        """Return what comes from outside in a trial, and show each layer its part."""
        wiring, layers = self._wiring, self._layers
        table = injections(wiring, self._duration, task.trial)
        start = wiring.groups["start"][wiring.group_of[table["unit"]]]
        order = start.argsort(kind="stable")
        table, start = table[order], start[order]
        table["slot"] = row_of(table["slot"])
        layers["injection"] = start.searchsorted(layers["start"])
        layers["end_injection"] = start.searchsorted(layers["start"], side="right")
        return table

    def _log(self, task: Task) -> Log:
        """Return a trial's inputs, spikes and resets.

        Room for the whole budget is slow to allocate, so only a trial that needs it is given it.
        """
        plan, budget = self._plan, limits.MAX_SPIKES
        inputs = len(task.channel)
        unprompted = 0 if plan.further is None else math.ceil(self._duration / _USUAL_INTERVAL_MS)
        usual = min(4096 + (inputs + unprompted) * plan.units, budget)
        for room in sorted({usual, budget}):
            # glibc keeps one block for the next trial, but would hand two back to the system.
            block = np.empty((2, inputs + room))
            units, times = block[0].view(np.int64), block[1]
            units[:inputs] = task.channel
            times[:inputs] = task.time_ms
            self._trial[0] = inputs, 0, 0, _FUEL, self._duration + TIE_MS
            if self._finishes(units, times, *self._start(task, len(units))):
                logged = self._trial["logged"][0]
                return units[:logged], times[:logged]
        last = max(units[-1], ~units[-1])
        where = f"{self._wiring.name(last)} at {times[-1]:.4g} ms"
        raise runaway(f"a trial passed {budget:,} spikes ({where})")

    def _finishes(self, *given: Any) -> bool:
        """Run the trial, and say whether its log had room to the end."""
        while not self._cancelled.is_set():
            status = kernels.simulate(self._trial, self._layers, *self._state, *given)
            if status != tables.PAUSED:
                return bool(status == tables.DONE)
            self._trial["fuel"] = _FUEL
        raise CancelledError

    def _traces(
        self, task: Task, log: Log, dt: float
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        channels = self._wiring.groups["size"][0]
        steps = math.floor(self._duration / dt + 1e-9)
        v, theta = np.empty((2, steps, self._plan.units - channels))
        sparse, outside = self._start(task, len(log[0]))
        for layer in self._layers[self._layers["start"] > 0]:
            kernels.replay(layer, *self._state, *log, sparse, outside, dt, channels, v, theta)
        return v, with_gain(self._wiring, v, theta)
