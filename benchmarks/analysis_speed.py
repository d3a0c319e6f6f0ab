"""Time exact derivatives beside finite differences, and piece counts beside their simulation.

    python benchmarks/analysis_speed.py

Both ways to `l1_times` of each output neuron's last spike start from the circuit and its input, so
each pays for its simulation. Finite differences get every advantage: they are one-sided, all their
trials are one batch, and they call the engine directly, so that no recording is built. Figures are
median CPU times on one thread, once everything is compiled. The rivals take turns.
"""

import sys
from functools import partial
from typing import Any

import numba
import numpy as np
import workload as w
from timing import in_turns

from spikelemma.analysis import piece_counts
from spikelemma.analysis.measures.norms import norms
from spikelemma.analysis.measures.replay import replays
from spikelemma.circuits import Circuit, Stimulus, simulate
from spikelemma.circuits.description.circuit import wiring_of
from spikelemma.circuits.engines.contract import Task
from spikelemma.circuits.engines.exact import engine

ROUNDS, SAMPLES = 5, 5000

#: Finite differences must be this many times slower; counting may take this many simulations.
LEAST_SPEEDUP, MOST_SIMULATIONS = 5.0, 3.0

#: A longer step crosses the borders of pieces, and a shorter one drowns in the rounding of times.
STEP_MS, AGREEMENT = 1e-7, 1e-2


def by_backward_pass(circuit: Circuit, stimulus: Stimulus) -> w.Array:
    """Return `l1_times` of each output neuron's last spike. The pass gives `l1_weights` too."""
    replay = next(replays(simulate(circuit, stimulus, duration=f"{w.DURATION} ms", engine="exact")))
    latest_first = replay.outputs[::-1]
    last = np.unique(replay.trial.fired.unit[latest_first], return_index=True)[1]
    return norms(replay, latest_first[last]).l1_times


def by_differences(circuit: Circuit, stimulus: Stimulus) -> w.Array:
    """Return the same from one trial as it is, and one more for each input spike."""
    wiring, count = wiring_of(circuit), len(stimulus.time_ms)
    moved = stimulus.time_ms + STEP_MS * np.eye(count + 1, count, -1)
    tasks = [Task(wiring, stimulus.channel, times) for times in moved]
    last = np.zeros((len(tasks), len(wiring.group_of)))
    for row, outcome in zip(last, engine.run(tasks, w.DURATION, w.DELAY, False), strict=True):
        np.maximum.at(row, outcome.spikes.unit, outcome.spikes.time_ms)
    return np.abs(last[1:] - last[0])[:, -w.WIDTH :].sum(axis=0) / STEP_MS


def classifier() -> tuple[Circuit, Stimulus]:
    """Return a 4-30-3 network of mixed signs with one spike per neuron, and points of a square."""
    rng = np.random.default_rng(0)
    layers = [
        {"size": 30, "weights": rng.normal(0.5, 0.7, (30, 4))},
        {"size": 3, "weights": rng.normal(0.15, 0.3, (3, 30))},
    ]
    points = rng.random((SAMPLES, 2))
    trial, channel = np.indices((SAMPLES, 4)).reshape(2, -1)
    stimulus = Stimulus(channel, np.hstack([points, 1 - points]).ravel(), trial)
    return Circuit.stack(4, layers, tau_s="0.5 ms", spike_cap=1), stimulus


def main() -> None:
    """Print the times and their ratios, and fail if one misses its target."""
    numba.config.NUMBA_NUM_THREADS = 1
    case = w.circuit(), Stimulus(*w.input_spikes())
    difference = np.abs(by_differences(*case) / by_backward_pass(*case) - 1).max()
    rivals = {way: partial(way, *case) for way in (by_differences, by_backward_pass)}
    slow, fast = in_turns(rivals, ROUNDS).values()
    print(f"l1_times of {w.WIDTH} spikes, over {len(case[1].time_ms):,} input spikes")
    print(f"  finite differences {slow:8.1f} ms\n  backward pass      {fast:8.1f} ms")
    print(f"  ratio              {slow / fast:8.1f}     (they differ by {difference:.1e} at most)")

    circuit, stimulus = classifier()

    def simulation() -> Any:
        return simulate(circuit, stimulus, duration="4.5 ms", engine="exact")

    recording = simulation()
    pieces = piece_counts(recording)["pieces"][0]
    rivals = {"simulation": simulation, "counts": partial(piece_counts, recording)}
    simulating, counting = in_turns(rivals, ROUNDS).values()
    print(f"{pieces:,} pieces in {SAMPLES:,} samples of 4-30-3")
    print(f"  simulation         {simulating:8.1f} ms\n  every piece count  {counting:8.1f} ms")
    print(f"  ratio              {counting / simulating:8.2f}")

    if not difference <= AGREEMENT:
        sys.exit(f"The derivatives differ by more than {AGREEMENT:g} of their size.")
    if slow < LEAST_SPEEDUP * fast:
        sys.exit(f"The backward pass is less than {LEAST_SPEEDUP:g} times faster.")
    if counting > MOST_SIMULATIONS * simulating:
        sys.exit(f"Counting pieces takes more than {MOST_SIMULATIONS:g} simulations.")


if __name__ == "__main__":
    main()
