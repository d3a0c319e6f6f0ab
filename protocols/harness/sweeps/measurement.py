"""Simulate examples, and reduce each trial or pair to a row for the run and one for each layer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from functools import lru_cache
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from spikelemma.analysis.measures import perturbation
from spikelemma.analysis.measures.causal import last_token_heard
from spikelemma.analysis.measures.comparison import clipped_distance, largest_shift, output_spikes
from spikelemma.analysis.measures.layers import LayerRow, layer_table
from spikelemma.analysis.measures.norms import Norms, all_norms, largest_norms
from spikelemma.analysis.measures.replay import Replay, replays
from spikelemma.circuits.description.circuit import Circuit
from spikelemma.circuits.description.weights import entries
from spikelemma.circuits.example import Example
from spikelemma.circuits.recording import Recording, fired
from spikelemma.protocols.harness.execution import effort
from spikelemma.protocols.harness.execution.content import storable
from spikelemma.protocols.harness.execution.study import Study

#: The size of the random perturbation, which is large enough to change spike counts at times.
JITTER_MS = 0.01

#: Two engines agree on a run if they fire the same spikes, none further apart than this.
AGREEMENT_MS = 1e-6

storable(LayerRow)


class Depth(IntEnum):
    """How much is measured in a run. Each includes the one before."""

    COUNTS = 1
    DERIVATIVES = 2
    PERTURBATIONS = 3


@storable
class RunRow(NamedTuple):
    """The columns of `runs` that one trial gives. Those left as None were not measured."""

    dt_ms: float
    """The run was simulated with this `dt`."""
    output_spikes: int
    """The last layer fired this many spikes."""
    differentiated: int | None = None
    """This many output spikes have a measured `l1_weights`. In a large run only some do."""
    reach: float | None = None
    """This is the last token, counting from 1, on the causal path of any output spike. Its values
    need not matter: `reach.csv` measures whether they do.
    """
    l1_times: float | None = None
    """Under a small change of the input times, an output spike moves by at most this many times as
    much. It is the sum of the absolute derivatives of a spike's time in the input times, at its
    largest over the output spikes. Like `l1_weights` and `l1_total`, it is empty unless every
    output spike has it and none is lost to rounding.
    """
    l1_weights: float | None = None
    """This is the sum of the absolute derivatives of a spike's time, in units of `tau_s`, in the
    weights of the circuit's projections. It is the largest over the output spikes.
    """
    l1_total: float | None = None
    """This is the local Lipschitz constant in the max norm: the sum of a spike's `l1_times` and
    `l1_weights`, at its largest over the output spikes.
    """
    paired_times: float | None = None
    """A second run moves the input times a small step in the steepest direction. This is the
    output's shift divided by the step, which should equal `l1_times`. It is infinite if an output
    neuron's number of spikes changes. The step is sized to move the output by 1e-4 ms, but is at
    most 1e-6. No pair is made where it would be under 1e-11.
    """
    paired_weights: float | None = None
    """This is the same ratio for a step in the weights, which should equal `l1_weights`."""
    paired_jitter: float | None = None
    """This is the same ratio when every input spike moves by 0.01 ms, earlier or later at random.
    """
    engine_gap_ms: float | None = None
    """The spikes of the run and of its repeat on the second engine are at most this far apart. The
    engines agree if it is at most 1e-6 ms.
    """
    lost_to_rounding: int | None = None
    """This many output spikes are so sensitive that rounding alone could move them by 1 ms, or come
    after a spike that is.
    """
    l1_times_at_least: float | None = None
    """Where `l1_times` is empty, this is its lower bound from the spikes that were measured."""
    l1_weights_at_least: float | None = None
    """Where `l1_weights` is empty, this is its lower bound from the spikes that were measured."""
    l1_total_at_least: float | None = None
    """Where `l1_total` is empty, this is its lower bound from the spikes that were measured."""


@storable
class PairRow(NamedTuple):
    """How far apart the two trials of a close pair are, and their outputs."""

    moved: str
    """The two trials differ in their `inputs` or in their `weights`."""
    distance: float
    """This is the largest difference between the two trials in an input time, in ms, or in a
    weight.
    """
    output_distance_ms: float
    """This is the largest difference between their output spikes, each neuron's n-th against its
    n-th. A spike that one trial lacks counts as falling at the end of the run.
    """
    ratio: float
    """This is `output_distance_ms` divided by `distance`. It is empty if both trials are silent."""
    count_changed: bool
    """This says whether an output neuron fires a different number of spikes in the two trials."""


@storable
class Measurement(NamedTuple):
    """The rows of a trial or a pair, and those of the exact engine if it disagrees."""

    run: RunRow
    layers: list[LayerRow]
    pair: PairRow | None = None
    on_exact: "Measurement | None" = None

    def adding(self, **columns: Any) -> "Measurement":
        """Fill in some columns of the run."""
        return self._replace(run=self.run._replace(**columns))


def cells(row: NamedTuple) -> dict[str, object]:
    """Return a row without what was not measured."""
    return {key: value for key, value in row._asdict().items() if value is not None}


def run_row(replay: Replay, found: Norms, interval: float) -> RunRow:
    """Sum up one trial, whose output spikes have these norms."""
    return RunRow(
        dt_ms=float(replay.recording.dt),
        output_spikes=len(replay.outputs),
        reach=last_token_heard(replay, interval),
        **largest_norms(replay, found)._asdict(),
    )


def _perturbed_ratios(
    study: Study, replay: Replay, found: Norms, repeat: Recording | None
) -> dict[str, float]:
    """Perturb a run, or its `repeat` on the exact engine where that engine is the cheaper one."""
    original = replay.recording
    if repeat and repeat.engine == "exact" and not effort.cheaper_on_brian2(repeat.circuit):
        study, original = study.exact, repeat
    signs = study.rng("jitter").choice([-1.0, 1.0], len(replay.trial.inputs.unit))
    steepest = perturbation.steepest(replay, found)
    changes = {
        "paired_times": steepest.in_times,
        "paired_weights": steepest.in_weights,
        "paired_jitter": perturbation.shift_inputs(replay, signs, JITTER_MS),
    }
    made = {column: change for column, change in changes.items() if change}
    cases = [(change.circuit, change.stimulus) for change in made.values()]
    recordings = study.simulate(cases, original.duration)
    ratios = dict.fromkeys(changes, math.nan)
    for (column, change), recording in zip(made.items(), recordings, strict=True):
        ratios[column] = perturbation.paired_ratio(original, change, recording)
    return ratios


def _by_channel(recording: Recording) -> np.ndarray:
    given = recording.stimulus
    return given.time_ms[np.lexsort((given.time_ms, given.channel))]


def _pair_row(first: Recording, second: Recording) -> PairRow:
    moved = "inputs"
    distance = np.abs(_by_channel(first) - _by_channel(second)).max(initial=0)
    if first.circuit is not second.circuit:
        both = zip(first.circuit.projections, second.circuit.projections, strict=True)
        moved = "weights"
        distance = max(np.abs(entries(a.weights) - entries(b.weights)).max() for a, b in both)
    before = output_spikes(first)
    after = output_spikes(second)
    gap = clipped_distance(before, after, first.duration)
    ratio = gap / distance if distance and len(before.unit) + len(after.unit) else math.nan
    return PairRow(moved, distance, gap, ratio, math.isinf(largest_shift(before, after)))


def measure_recorded(
    study: Study,
    example: Example,
    recordings: Sequence[Recording],
    depth: Depth,
    repeat: Recording | None = None,
) -> Measurement:
    """Measure one trial of an example, or the two of a pair, which need no derivatives.

    `repeat` is the same trial on the second engine, if the two agree.
    """
    replay = next(replays(recordings[0]))
    window = example.length * example.interval
    if example.paired or depth == Depth.COUNTS:
        run = RunRow(float(replay.recording.dt), len(replay.outputs))
        pair = _pair_row(*recordings) if example.paired else None
        return Measurement(run, layer_table(replay, window), pair)
    replay.prepare_gradients()
    found = all_norms(replay, replay.outputs, effort.BRIEF_WORK if study.brief else effort.WORK)
    measured = Measurement(run_row(replay, found, example.interval), layer_table(replay, window))
    if depth == Depth.PERTURBATIONS:
        return measured.adding(**_perturbed_ratios(study, replay, found, repeat))
    return measured


def _simulated(study: Study, examples: Sequence[Example]) -> list[list[list[Recording]]]:
    """Return each example's trials, or its pairs. Neighbours of one duration share a launch."""
    members = []
    for duration, same in groupby(examples, lambda one: one.duration):
        trials = [(one, one.trials()) for one in same]
        cases = [case for _, each in trials for case in each]
        recordings = iter(study.simulate(cases, duration))
        for example, each in trials:
            size = 2 if example.paired else 1
            members.append([[next(recordings) for _ in range(size)] for _ in each[::size]])
    return members


def _checked(
    study: Study, example: Example, own: list[Recording], repeats: list[Recording], depth: Depth
) -> Measurement:
    """Do `measure_recorded`, and measure the second engine's `repeats` too if they disagree."""
    both = zip(own, repeats, strict=True)
    gap = max(largest_shift(fired(one), fired(other)) for one, other in both)
    if gap <= AGREEMENT_MS:
        return measure_recorded(study, example, own, depth, repeats[0]).adding(engine_gap_ms=gap)
    measured = measure_recorded(study, example, own, depth).adding(engine_gap_ms=gap)
    return measured._replace(on_exact=measure_recorded(study.exact, example, repeats, depth))


def depth_at(study: Study, length: int, depth: Depth) -> Depth:
    """Return how deeply runs of this length are measured: a brief effort perturbs no long ones."""
    if study.brief and length > effort.CHECKED_LENGTH:
        return min(depth, Depth.DERIVATIVES)
    return depth


@lru_cache(maxsize=32)
def _first_seen(circuit: Circuit) -> Circuit:
    return circuit


def _with_known_circuit(example: Example) -> Example:
    """A worker gets a new copy of a circuit for each length. The first has its arrays already."""
    if effort.is_large(example.circuit):  # too much to keep
        return example
    return replace(example, circuit=_first_seen(example.circuit))


def measure(study: Study, examples: Sequence[Example], depth: Depth) -> list[list[Measurement]]:
    """Measure each example's trials or pairs, and check Brian2's spikes on the exact engine.

    At a brief effort, only a first example of few tokens is checked and perturbed.
    """
    examples = [_with_known_circuit(one) for one in examples]
    thorough = len(examples)
    if study.brief:
        thorough = 1 if examples[0].length <= effort.CHECKED_LENGTH else 0
    simulated = _simulated(study, examples)
    checks = [] if study.engine == "exact" else _simulated(study.exact, examples[:thorough])
    results = []
    for number, (example, members) in enumerate(zip(examples, simulated, strict=True)):
        own_depth = depth if number < thorough else min(depth, Depth.DERIVATIVES)
        if number < len(checks):
            both = zip(members, checks[number], strict=True)
            results.append([_checked(study, example, *pair, own_depth) for pair in both])
        else:
            results.append([measure_recorded(study, example, one, own_depth) for one in members])
    return results
