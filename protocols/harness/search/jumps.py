"""Search across pieces for two inputs at most 1e-6 ms apart whose outputs differ most.

Random segments are closed in on, down to the rounding of times. What is found there is judged by
how the outputs move over decades of input distance, never by the size of one ratio.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spikelemma.analysis.measures import parting
from spikelemma.analysis.measures.parting import Parting
from spikelemma.analysis.measures.replay import replays
from spikelemma.circuits import Circuit, InputError, Stimulus
from spikelemma.circuits.errors import EngineError
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.search.segments import ROUNDING_MS, Run, Segment, close_in
from spikelemma.protocols.harness.searches.search import random_token
from spikelemma.protocols.harness.work.content import storable
from spikelemma.protocols.harness.work.study import Study

#: From the best for a Lipschitz claim to the worst.
SLOPE, UNDECIDED, UNBOUNDED, JUMP = KINDS = "slope", "undecided", "unbounded slope", "jump"

#: The furthest apart that a pair's inputs are. They are made a little closer, to allow rounding.
APART_MS = 1e-6
_WIDTH_MS = 0.9 * APART_MS

#: Segments drawn for each unit of `search_effort`, and for each end of the run that is tried.
_SEGMENTS = 8

#: A spike that runs off is followed for this many tau_s. The engine drops it after 25, when its
#: margin is 1e-11; so a margin under `_VANISHED` is as near to 0 as a simulation shows.
_FOLLOWED, _VANISHED = 30, 1e-9

#: The decades of input distance over which a behaviour must last, and those that are looked at.
_DECADES, _LADDER = 3, 11

storable(Parting)


@storable
class Jump(NamedTuple):
    """Two close inputs, and how their outputs differ in a run of `duration_ms`.

    Attributes
    ----------
    pair
        The inputs, as trials 0 and 1.
    input_distance, output_distance
        In ms and in the max norm. A missing output spike stands at the end of the run.
    kind
        "jump" if the outputs stay apart as the inputs close in; "unbounded slope" if a spike runs
        off to infinity; "slope" if the outputs close in with the inputs, however steeply; and
        "undecided" if rounding is reached before any of these shows.
    cause
        The event behind a jump or an unbounded slope, and otherwise None.
    margins
        The smallest margin of any spike, in each trial.
    """

    pair: Stimulus
    input_distance: float
    output_distance: float
    kind: str
    cause: Parting | None
    margins: tuple[float, float]
    duration_ms: float

    @property
    def ratio(self) -> float:
        """A lower bound on the Lipschitz constant in the input times."""
        return self.output_distance / self.input_distance if self.input_distance else 0.0


def _judge(run: Run, closest: Segment) -> tuple[str, Parting | None]:
    """Widen the closest pair about its middle, a decade at a time, and see how the outputs move."""
    ladder = [closest.resized(run.resolution * 10**decade) for decade in range(_LADDER + 1)]
    ends = run.ends(ladder[: _DECADES + 1])
    gaps = [run.distance(*pair) for pair in ends]
    # A slope loses a factor of 10 in each decade, and a square root one of 3.
    if gaps[0] <= ROUNDING_MS or all(wide > 5 * near for near, wide in pairwise(gaps[:3])):
        return SLOPE, None
    first, second = replays(run.record(ladder[0].pair))
    flatter = min(first, second, key=parting.least_margin)
    if parting.least_margin(flatter) < _VANISHED:
        ends += run.ends(ladder[_DECADES + 1 :])
        steps = [max(map(run.distance, near, wide)) for near, wide in pairwise(ends)]
        level = [near > max(wide / 2, ROUNDING_MS) for near, wide in pairwise(steps)]
        if any(all(level[k : k + _DECADES]) for k in range(len(level) - _DECADES + 1)):
            return UNBOUNDED, parting.running_off(flatter)
    # In chaos the outputs stay apart too, but neither side tends to a limit.
    elif max(max(map(run.distance, ends[0], wide)) for wide in ends[1:]) < gaps[0] / 100:
        cause = parting.first_parting(first, second, math.sqrt(run.resolution * gaps[0]))
        if cause and cause.event != parting.UNEXPLAINED:
            return JUMP, cause
    return UNDECIDED, None


def _measured(run: Run, closest: Segment, kind: str, cause: Parting | None) -> Jump:
    """Take the widest pair allowed, unless something else within it hides what was found."""
    widths = [closest.resized(_WIDTH_MS / 10**decade) for decade in range(0, 7, 2)] + [closest]
    gaps = [run.distance(*pair) for pair in run.ends(widths)]
    chosen, gap = next(
        one for one in zip(widths, gaps, strict=True) if kind == SLOPE or one[1] >= gaps[-1] / 2
    )
    left, right = map(parting.least_margin, replays(run.record(chosen.pair)))
    apart = Segment.of_pair(chosen.pair).high
    return Jump(chosen.pair, apart, gap, kind, cause, (left, right), float(run.end))


def examine(study: Study, circuit: Circuit, pair: Stimulus, duration: Milliseconds) -> Jump:
    """Close in on the steepest place between the two trials of `pair`, and say what lies there.

    A spike that runs off is an unbounded slope only in a run that is long enough to follow it:
    see `long_duration`. In a shorter one the slope is steep and finite.

    >>> from spikelemma.protocols.harness.work.settings import settings_for
    >>> circuit = Circuit.stack(2, [{"size": 1, "weights": [[1.5, -1.5]]}])
    >>> pair = Stimulus([0, 1, 0, 1], [0, 5, 0, 6], trial=[0, 0, 1, 1])
    >>> found = examine(Study(settings_for("quick", {})), circuit, pair, Milliseconds(30))
    >>> found.kind, found.cause.event, round(found.cause.time_ms, 3)  # 5 ln 3
    ('jump', 'inhibition', 5.493)
    """
    run = Run(study, circuit, duration)
    (closest,) = close_in(run, [Segment.of_pair(pair)], 1)
    return _measured(run, closest, *_judge(run, closest))


def long_duration(study: Study, circuit: Circuit, length: int) -> Milliseconds:
    """Return a run in which a spike that runs off is followed as far as the engine can."""
    slowest = max(population.tau_s for population in circuit.populations)
    return Milliseconds(study.duration(length) + _FOLLOWED * slowest)


def _random_input(
    channels: int, length: int, interval: float, window: float, rng: np.random.Generator
) -> Stimulus:
    times = [token * interval + random_token(channels, window, rng) for token in range(length)]
    return Stimulus(np.tile(np.arange(channels), length), np.concatenate(times))


def _segment(start: Stimulus, interval: float, window: float, rng: np.random.Generator) -> Segment:
    """Move one spike, some or all towards random places in their tokens' windows."""
    times, count = start.time_ms, len(start.time_ms)
    moved = rng.random(count) < rng.choice([0, 0.3, 1])
    moved[rng.integers(count)] = True
    target = times // interval * interval + window * rng.random(count)
    return Segment.between(start.channel, times, np.where(moved, target, times))


def _check(length: int, starts: Sequence[Stimulus], window: float, interval: float) -> None:
    if length < 1:
        raise InputError(f"length: got {length}. Give 1 or more tokens.")
    if not 0 < window <= interval:
        raise InputError(f"window: got {window:g} ms. Give more than 0, and at most {interval:g}.")
    for start in starts:
        if len(start.trials) != 1 or not len(start.time_ms):
            raise InputError(
                f"starts: one has {len(start.trials)} trials and {len(start.time_ms)} spikes. "
                "Give each a single trial, with a spike to move."
            )


def find_jump(
    study: Study,
    circuit: Circuit,
    length: int,
    rng: np.random.Generator,
    starts: Sequence[Stimulus] = (),
    *,
    window: float | None = None,
    clipped: bool = False,
    floor: float = 0.0,
) -> Jump:
    """Return the pair of the worst kind found, and of those the one whose outputs differ most.

    Finding only a slope is evidence that there is no jump, and no proof.

    Parameters
    ----------
    study
        Gives `interval`, `tail` and `search_effort`.
    starts
        Inputs of `length` tokens to search from. Without any, tokens are drawn, with one spike on
        each channel.
    window
        Spikes move to within this many ms of their token's start. None is the whole interval.
    clipped
        Keep to `study.duration(length)`. Otherwise, if that run has no jump, the search goes on in
        one of `long_duration`, where alone a slope can prove unbounded.
    floor
        Among pairs of the worst kind, prefer those whose margins are all at least this.
    """
    interval, effort = float(study.settings.interval), study.settings.search_effort
    window = interval if window is None else window
    _check(length, starts, window, interval)

    def search(run: Run, end: float) -> list[Jump]:
        inputs = [
            starts[k % len(starts)]
            if starts
            else _random_input(circuit.inputs, length, interval, window, rng)
            for k in range(_SEGMENTS * effort)
        ]
        segments = [_segment(one, interval, window, rng) for one in inputs]
        early = replace(run, end=Milliseconds(end))
        closest = close_in(early, segments, math.ceil(effort / 3))
        return [_measured(run, one, *_judge(early, one)) for one in closest]

    def rank(one: Jump) -> tuple[int, bool, float]:
        return KINDS.index(one.kind), min(one.margins) >= floor, one.output_distance

    # A jump before an earlier end is a jump of the whole run. There, chaos and spikes that run off
    # have had less time to grow, and do not draw the search away from it.
    run = Run(study, circuit, study.duration(length))
    ends = {min(tokens * interval, run.end) for tokens in (3, length + 1, math.inf)}
    best = max((one for end in sorted(ends) for one in search(run, end)), key=rank)
    if not clipped and best.kind != JUMP:
        run = Run(study, circuit, long_duration(study, circuit, length))
        with suppress(EngineError):  # a loop's firing may get out of hand in the longer run
            worse = [one for one in search(run, run.end) if rank(one)[0] > rank(best)[0]]
            best = max([best, *worse], key=rank)
    return best
