"""Add to a sweep cases that have a timing of their own: constructed ones, and close pairs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from spikelemma.analysis.measures.comparison import clipped_distance, largest_shift, output_spikes
from spikelemma.circuits import Stimulus
from spikelemma.circuits.counterexamples import STEPS, Counterexample
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.execution.study import Case, Study
from spikelemma.protocols.harness.sweeps.conditions import Condition, Design, Scenario
from spikelemma.protocols.harness.sweeps.labels import CONSTRUCTED, LIF, NLIF
from spikelemma.protocols.harness.sweeps.measurement import Measurement, measure
from spikelemma.protocols.harness.sweeps.sweep import Run, Sweep, joined, tabulate

#: Takes the runs of such cases on one engine, and returns them with further columns.
Describe = Callable[[pd.DataFrame], pd.DataFrame]


def first_token(case: Case, interval: float) -> Case:
    """Return the case of one token on which the bound L^S rests."""
    circuit, stimulus = case
    early = stimulus.time_ms < interval
    return circuit, Stimulus(stimulus.channel[early], stimulus.time_ms[early])


def _trials(example: Counterexample, seed: int) -> list[Case]:
    """Return one member of an example: a trial, or a pair. A lone member serves any seed."""
    given, size = example.stimulus, 1 + example.paired
    numbers = given.trials.reshape(-1, size)[seed % (len(given.trials) // size)]
    kept = [given.trial == number for number in numbers]
    return [(example.circuit, Stimulus(given.channel[k], given.time_ms[k])) for k in kept]


def _by_channel(case: Case) -> np.ndarray:
    return case[1].time_ms[np.lexsort((case[1].time_ms, case[1].channel))]


def as_condition(
    variant: str, neuron: str, name: str, examples: Sequence[Counterexample]
) -> Condition:
    """Return the condition whose seeds are taken from these examples, of one length."""

    def make(neuron: str, seed: int, length: int) -> Case:
        return _trials(examples[seed], seed)[0]

    scenario = Scenario(name, make, (examples[0].length,), range(len(examples)), examples=examples)
    return Condition(variant, {}, neuron, scenario)


def _measure(
    study: Study, cases: list[Case], length: int, interval: Milliseconds, duration: Milliseconds
) -> tuple[list[Measurement], list[tuple[float, bool]]]:
    """Measure a case and its first token, and on each engine how a pair's outputs differ."""
    paced = study.with_settings(interval=interval, window=interval)
    timed = paced.with_settings(tail=Milliseconds(duration - length * interval))
    measured = measure(timed, cases[:1], length, paired=False)
    if length > 1:
        measured += measure(paced, [first_token(cases[0], interval)], 1, paired=False)
    pairs = [engine.simulate(cases, duration) for engine in (study, study.exact) if cases[1:]]
    outputs = [(output_spikes(first), output_spikes(second)) for first, second in pairs]
    return measured, [
        (clipped_distance(*two, duration), math.isinf(largest_shift(*two))) for two in outputs
    ]


def with_examples(swept: Sweep, conditions: Sequence[Condition], describe: Describe) -> Sweep:
    """Measure conditions from `as_condition`. A pair's row is its first trial's, with distances."""
    study, design = swept.design.study, Design(swept.design.study, {}, conditions)
    members = [(c, *one) for c in conditions for one in enumerate(c.scenario.examples)]
    calls = [
        (study.measuring, _trials(x, k), x.length, x.interval, x.duration) for _, k, x in members
    ]
    done = study.compute("pairs and constructed cases", _measure, calls)
    measured = [
        (Run(**condition.labels, seed=seed, S=length), one)
        for (condition, seed, example), (both, _) in zip(members, done, strict=True)
        for length, one in zip((example.length, 1), both, strict=False)
    ]
    whole = np.concatenate([[True, False][: len(both)] for both, _ in done])

    def described(table: Sweep, engine: int) -> Sweep:
        runs = table.runs[whole].reset_index(drop=True)
        if conditions[0].scenario.examples[0].paired:
            moved = [np.abs(_by_channel(a) - _by_channel(b)).max() for _, (a, b), *_ in calls]
            gaps, unequal = zip(*(apart[engine] for _, apart in done), strict=True)
            runs = runs.assign(
                input_distance_ms=moved, output_distance_ms=gaps, count_changed=unequal
            )
            runs["ratio"] = runs["output_distance_ms"] / runs["input_distance_ms"]
        unmet = [parts for parts, kept in zip(table.unmet, whole, strict=True) if kept]
        layers = table.layers.merge(runs[list(Run._fields)])
        return Sweep(design, describe(runs), layers, unmet)

    table = tabulate(design, measured)
    added = replace(described(table, 0), on_exact=described(table.on_exact or table, 1))
    return joined(swept, added)


def with_constructed(swept: Sweep, case: Counterexample) -> Sweep:
    """Add a constructed case. Pairs jump if their outputs stay apart as they close in."""

    def describe(runs: pd.DataFrame) -> pd.DataFrame:
        if not case.paired:
            return runs.assign(h=STEPS) if len(runs) == len(STEPS) else runs
        moved, gaps = runs["input_distance_ms"].to_numpy(), runs["output_distance_ms"].to_numpy()
        apart = moved[-1] < moved[0] / 100 and gaps[-1] > gaps[0] / 2
        return runs.assign(jump=apart & (moved == moved[-1]), kind="")

    neuron = LIF if case.circuit.populations[0].tau_m else NLIF
    members = [case] * (len(case.stimulus.trials) // (1 + case.paired))
    return with_examples(swept, [as_condition(CONSTRUCTED, neuron, CONSTRUCTED, members)], describe)
