"""Test a global Lipschitz bound where derivatives cannot: across the borders of causal pieces.

The segment between two random inputs is halved again and again, keeping the half over which the
output moves more. The ratio of output shift to input shift never falls on the way. It ends at a
steep slope if the map is continuous, and doubles at every halving if the segment holds a jump.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from spikelemma.analysis.measures.assumptions import MARGIN, VANISHING_MARGIN, broken_parts
from spikelemma.analysis.measures.bounds import layer_rows, log10_layer_bound
from spikelemma.analysis.measures.comparison import largest_shift, output_spikes
from spikelemma.analysis.measures.replay import Array, Replay, replays
from spikelemma.circuits import Stimulus
from spikelemma.circuits.recording import Events
from spikelemma.protocols.harness.execution.content import storable
from spikelemma.protocols.harness.execution.study import Case, Study
from spikelemma.protocols.harness.sweeps.conditions import Condition, Design
from spikelemma.protocols.harness.sweeps.labels import ACROSS
from spikelemma.protocols.harness.sweeps.measurement import cells
from spikelemma.protocols.harness.sweeps.sweep import Sweep, joined

#: Halvings to the pair that is measured, about 1e-7 ms apart and so far above rounding; and in all,
#: which shows whether a margin vanishes at the border, as the theorems' premises forbid.
_MEASURED, _HALVINGS = 24, 44

#: A pair whose outputs still differ by this much after all halvings lies across a jump.
_JUMP_MS = 1e-4

_Pair = tuple[Array, Array]


@storable
class PairRow(NamedTuple):
    """The columns of `pairs.csv`. `ratio` is infinite if the number of spikes changed."""

    ratio: float
    log10_bound: float
    unmet: tuple[str, ...]
    jump: bool


def _at(case: Case, times: Array) -> Case:
    return case[0], Stimulus(case[1].channel, times)


def _bisect(study: Study, cases: list[Case], pairs: list[_Pair], length: int) -> list[list[_Pair]]:
    """Return the pairs after each halving."""

    def outputs(times: Sequence[Array]) -> list[Events]:
        moved = [_at(case, moved) for case, moved in zip(cases, times, strict=True)]
        return [output_spikes(one) for one in study.exact.simulate(moved, study.duration(length))]

    left, right = (outputs([pair[end] for pair in pairs]) for end in (0, 1))
    history = []
    for _ in range(_HALVINGS):
        pairs, middles = list(pairs), [(a + b) / 2 for a, b in pairs]
        for k, output in enumerate(outputs(middles)):
            if largest_shift(left[k], output) >= largest_shift(output, right[k]):
                pairs[k], right[k] = (pairs[k][0], middles[k]), output
            else:
                pairs[k], left[k] = (middles[k], pairs[k][1]), output
        history.append(pairs)
    return history


def _ends(study: Study, cases: list[Case], pairs: list[_Pair], length: int) -> list[list[Replay]]:
    moved = [_at(case, end) for case, pair in zip(cases, pairs, strict=True) for end in pair]
    ends = [next(replays(one)) for one in study.simulate(moved, study.duration(length))]
    return [ends[k : k + 2] for k in range(0, len(ends), 2)]


def _shift(ends: Sequence[Replay]) -> float:
    return largest_shift(*(output_spikes(end.recording) for end in ends))


def _margins(replay: Replay) -> Array:
    """Return each layer's smallest margin in size: inhibition tied with a spike flips its sign."""
    layers = range(1, len(replay.recording.circuit.populations) + 1)
    return np.array([np.abs(replay.margin[replay.group == k]).min(initial=np.inf) for k in layers])


def _row(
    pair: _Pair, ends: list[Replay], closest: list[Replay], token: Replay, length: int
) -> PairRow:
    """Measure one pair. The bound takes the smallest margin seen between its ends."""

    def columns(name: str, some: list[Replay]) -> Array:
        return np.array([[row[name] for row in layer_rows(one)] for one in some], np.float64)

    margins = np.min([_margins(one) for one in (*ends, *closest, token)], axis=0)
    sets = np.fmax.reduce(columns("max_causal_spikes", ends if length == 1 else [token]))
    unmet = {part: None for end in ends for part in broken_parts(end)}
    if margins.min() < VANISHING_MARGIN:
        unmet[MARGIN] = None
    heard = any(len(end.outputs) for end in ends)
    return PairRow(
        _shift(ends) / np.abs(pair[0] - pair[1]).max() if heard else math.nan,
        length * log10_layer_bound(sets, columns("w_max", [token])[0], margins).sum(),
        tuple(unmet),
        _shift(closest) > _JUMP_MS,
    )


def _cross(study: Study, condition: Condition) -> tuple[list[_Pair], list[list[PairRow]]]:
    """Return each seed's pair of inputs, and their rows on the study's engine and on the exact."""
    seeds, reach = condition.scenario.seeds, study.settings.window / 2
    (length,) = condition.scenario.lengths
    cases = [condition.case(seed, length) for seed in seeds]
    starts = [
        (times, np.abs(times + study.rng("segment", seed).uniform(-reach, reach, len(times))))
        for seed, times in zip(seeds, (stimulus.time_ms for _, stimulus in cases), strict=True)
    ]
    history = _bisect(study, cases, starts, length)
    pairs, closest = history[_MEASURED - 1], _ends(study.exact, cases, history[-1], length)
    tokens = study.exact.simulate([condition.case(seed, 1) for seed in seeds], study.duration(1))
    return pairs, [
        [
            _row(pairs[seed], ends, closest[seed], next(replays(tokens[seed])), length)
            for seed, ends in enumerate(_ends(engine, cases, pairs, length))
        ]
        for engine in ([study] if study.engine == "exact" else [study, study.exact])
    ]


def _as_trials(condition: Condition, pairs: list[_Pair]) -> Condition:
    """Return the condition with each case's input replaced by its pair, as two trials."""

    def make(neuron: str, seed: int, length: int) -> Case:
        case = condition.case(seed, length)
        return case[0], Stimulus.from_trials([_at(case, end)[1] for end in pairs[seed]])

    return replace(
        condition, changes={}, scenario=condition.scenario._replace(name=ACROSS, make=make)
    )


def across_pieces(swept: Sweep, conditions: Sequence[Condition]) -> Sweep:
    """Add to a sweep one bisected segment for each seed of conditions that have one length."""
    study = swept.design.study
    done = study.compute("borders", _cross, [(study, one) for one in conditions])
    crossed = [_as_trials(one, pairs) for one, (pairs, _) in zip(conditions, done, strict=True)]

    def table(engine: int, on_exact: Sweep | None = None) -> Sweep:
        found = [
            (one.labels | {"seed": seed, "S": one.scenario.lengths[0]}, row)
            for one, (_, rows) in zip(crossed, done, strict=True)
            for seed, row in enumerate(rows[engine])
        ]
        runs = pd.DataFrame(labels | cells(row) for labels, row in found)
        unmet = [row.unmet for _, row in found]
        return Sweep(Design(study, {}, crossed), runs, pd.DataFrame(), unmet, on_exact)

    return joined(swept, table(0, table(-1)))


def with_pairs(runs: pd.DataFrame) -> pd.DataFrame:
    """Take a run's local constant, or a pair's ratio, as `measured`. A jump's is infinite."""
    pairs = runs.reindex(columns=["ratio", "jump"])
    return runs.assign(
        measured=runs["l1_total"].fillna(pairs["ratio"]).mask(pairs["jump"].eq(True), np.inf)
    )
