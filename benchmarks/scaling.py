"""Measure how time and memory grow at ten times the length, and at ten times the synapses.

    python benchmarks/scaling.py [exact | brian2 | conductance | cuba ...]

The cases are the built-in neuron on each engine, and a model with its generated margins and
derivatives. Layers of 211 neurons have ten times the workload's synapses. Causal sets include the
margins. Sensitivity is that of 64 output spikes: every spike costs one pass over the trial, so all
of them together would be quadratic. The case `cuba` has 4,000 and then 40,000 neurons, on both
engines, and the sensitivity of one spike.

Time is CPU time, binaries included. The sizes take turns, and growth is the median of the rounds'
ratios, since a shared machine's speed changes from one round to the next. Memory is the peak of
what one call allocates in this process, by `tracemalloc`, which sees NumPy's and numba's arrays,
plus the most resident memory that its binary is seen to have.

The C library reuses the short trial's arrays but fetches the long one's afresh from the system,
which only the long one pays for. To compare without that, on Linux, set MALLOC_MMAP_MAX_=0 and
MALLOC_TRIM_THRESHOLD_=4000000000.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any

import cuba
import numpy as np
import psutil
import workload as w
from timing import milliseconds

from spikelemma import analysis
from spikelemma.circuits import Circuit, Stimulus, simulate

ROUNDS, WIDE = 5, 211

#: For each case, the tokens of the short trial, the engine, and the circuit's keys.
CASES: dict[str, tuple[int, str, dict[str, str]]] = {
    "exact": (400, "exact", {}),
    "brian2": (100, "brian2", {}),
    "conductance": (16, "brian2", {"model": "conductance"}),
}

CUBA, CUBA_MS = "cuba", 500

#: Tenfold, with room for caches, sorting and noise. Quadratic growth would be a hundredfold.
MOST_GROWTH = 14.0

Step = Callable[[], Any]


# The short and the long trial share their circuit. The engines keep the arrays of two circuits, so
# with three only the large one would pay for them in each round.
@cache
def circuit_of(case: str, size: int) -> Circuit:
    """Return a case's circuit with so many neurons, in each layer or for CUBA in all."""
    if case == CUBA:
        return cuba.circuit(size)
    return w.circuit(w.weights(width=size), **CASES[case][2])


def steps(case: str, times: int, width: int) -> dict[str, Step]:
    """Return the simulation of one trial, and each analysis of it."""
    tokens, engine, _ = CASES[case]
    circuit = circuit_of(case, width)
    stimulus, duration = Stimulus(*w.input_spikes(0, times * tokens)), w.duration(times * tokens)
    simulation = partial(simulate, circuit, stimulus, duration=duration, engine=engine)
    if case == "brian2":  # its analysis is that of "exact"
        return {"simulation": simulation}
    recording = simulation()
    return {
        "simulation": simulation,
        "causal sets": partial(analysis.causal_sets, recording),
        "sensitivity": partial(analysis.sensitivity, recording, sample=w.WIDTH),
        "pieces": partial(analysis.piece_counts, recording),
    }


def cuba_steps(times: int, neurons: int) -> dict[str, Step]:
    """Do `steps` for CUBA."""
    circuit = circuit_of(CUBA, neurons)
    run = partial(simulate, circuit, cuba.NO_INPUT, duration=f"{times * CUBA_MS} ms")
    recording = run()
    return {
        "brian2": run,
        "exact": partial(run, engine="exact"),
        "causal sets": partial(analysis.causal_sets, recording),
        "sensitivity": partial(analysis.sensitivity, recording, sample=1),
    }


def sizes_of(case: str) -> list[dict[str, Step]]:
    """Return a case's steps as it is, at ten times the length, and at ten times the synapses."""
    if case == CUBA:
        small = cuba.NEURONS
        return [cuba_steps(*size) for size in [(1, small), (10, small), (1, 10 * small)]]
    return [steps(case, *size) for size in [(1, w.WIDTH), (10, w.WIDTH), (1, WIDE)]]


def _binary_bytes() -> int:
    """Return the size of a running binary. `getrusage` would add this process's own to it."""
    with suppress(psutil.Error):  # it has just ended
        own = psutil.Process()
        return sum(child.memory_info().rss for child in own.children() if child.exe() != own.exe())
    return 0


def megabytes(step: Step) -> float:
    """Return the peak memory of one call."""
    tracemalloc.start()
    with ThreadPoolExecutor(1) as pool:
        call, binary = pool.submit(step), 0
        while not call.done():
            binary = max(binary, _binary_bytes())
            time.sleep(0.001)
    own = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    call.result()
    return (own + binary) / 1e6


def main(cases: list[str]) -> None:
    """Print each step's cost and its growth, and fail if one grows too fast."""
    if unknown := set(cases) - {*CASES, CUBA}:
        sys.exit(f"{unknown.pop()!r} is not a case. Name some of {', '.join([*CASES, CUBA])}.")
    print(f"{'':26}" + "".join(f"{unit:>9}{'length':>9}{'synapses':>9}" for unit in ("ms", "MB")))
    steep = []
    for case in cases:
        sizes = sizes_of(case)
        for name in sizes[0]:
            calls, label = [size[name] for size in sizes], f"{case}, {name}"
            for call in calls:  # compiles
                call()
            # The small call is repeated, to meet as much noise as the large.
            rounds = [list(map(milliseconds, calls, (10, 1, 1))) for _ in range(ROUNDS)]
            costs = np.array([*rounds, list(map(megabytes, calls))])
            costs[:, 1:] /= costs[:, :1]
            costs = np.array([np.median(costs[:-1], axis=0), costs[-1]])
            print(f"{label:26}" + "".join(f"{figure:9.1f}" for figure in costs.flat), flush=True)
            if costs[:, 1:].max() > MOST_GROWTH:
                steep.append(label)
    if steep:
        sys.exit(f"More than {MOST_GROWTH:g}-fold growth: {'; '.join(steep)}.")


if __name__ == "__main__":
    main(sys.argv[1:] or [*CASES, CUBA])
