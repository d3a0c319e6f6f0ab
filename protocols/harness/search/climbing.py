"""Climb towards a large `l1_times` along its own gradient."""

import numpy as np

from spikelemma.analysis.measures.comparison import first_graze
from spikelemma.analysis.measures.replay import Array
from spikelemma.circuits import Stimulus
from spikelemma.protocols.harness.execution.study import Study
from spikelemma.protocols.harness.search import directions
from spikelemma.protocols.harness.search.sequences import Found, Score, improvement

#: Line searches in one climb.
_ROUNDS = 40

#: The simulations that a direction takes. They come out of each round's `search_effort`.
_DIRECTION_COST = 2

#: The step to begin with, and the one below which to begin again, as shares of the interval.
_FIRST, _LEAST = 0.1, 1e-4


def _uphill(study: Study, found: Found) -> Array:
    """Follow the steepest output spike of the newest token that comes before any low margin."""
    replay = directions.replay_of(study, found.case, study.duration(found.length))
    times = replay.trial.fired.time_ms[replay.outputs]
    sound = times < first_graze(replay, study.settings.margin_floor)
    recent = sound & (times >= (found.length - 1) * study.settings.interval)
    spikes = replay.outputs[recent if recent.any() else sound]
    way = np.zeros(len(found.case[1].time_ms))
    if len(spikes):
        way = directions.steeper(study, replay, directions.steepest(replay, spikes))
    return way


def _step(way: Array, rng: np.random.Generator) -> Array:
    """Keep some entries of a gradient, anywhere from in proportion to all of one size.

    Moving only some spikes lets the climb slide along the margin floor, or along a border.
    """
    step = way * (rng.random(len(way)) < rng.choice([0.1, 0.4, 1.0]))
    step = step if step.any() else way
    return np.sign(step) * (np.abs(step) / np.abs(step).max(initial=0)) ** rng.choice([0, 0.5, 1])


def climb(
    start: Found, score: Score, study: Study, rng: np.random.Generator, rounds: int = _ROUNDS
) -> Found:
    """Raise a score that grows with `l1_times`, by line searches along that norm's gradient.

    The score decides which step is taken, and so enforces the margin floor. Every spike stays in
    its token's interval. Every fourth step is random, since no derivative sees past a border.
    A round takes at most `search_effort` simulations, or 3 if that is less.
    """
    interval = float(study.settings.interval)
    count = max(study.settings.search_effort - _DIRECTION_COST, 1)
    best = start._replace(score=score([start.case], start.length)[0])
    scale, way = _FIRST, None
    for _ in range(rounds):
        circuit, stimulus = best.case
        way = _uphill(study, best) if way is None else way
        times = stimulus.time_ms
        free = way * (directions.in_windows(times, np.sign(way), interval, interval) != times)
        blind = (np.arange(count) % 4 == 3) | ~free.any()
        local = np.minimum(scale * 10 ** rng.uniform(-1, 0.7, count), 1)
        sizes = np.where(blind, 10 ** rng.uniform(-2, -0.3, count), local)
        cases = []
        for size, at_random in zip(sizes, blind, strict=True):
            shifts = size * interval * _step(rng.normal(size=len(way)) if at_random else free, rng)
            moved = directions.in_windows(times, shifts, interval, interval)
            cases.append((circuit, Stimulus(stimulus.channel, moved)))
        scores = score(cases, start.length)
        if (top := improvement(scores, best.score)) is not None:
            best, scale, way = Found(scores[top], cases[top], start.length), sizes[top], None
        else:
            scale = scale / 4 if scale > _LEAST else _FIRST
    return best
