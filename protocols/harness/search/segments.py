"""Straight segments between two inputs, and closing in on where the output moves most along them.

A segment is halved again and again, keeping the half over which the output moves more. By the
triangle inequality, the ratio of output distance to input distance never falls on the way.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spikelemma.analysis.measures.comparison import clipped_distance, output_spikes
from spikelemma.analysis.measures.replay import Array, Indices, Replay, replays
from spikelemma.circuits import Circuit, InputError, Recording, Stimulus
from spikelemma.circuits.description.draws import frozen
from spikelemma.circuits.inputs.stimulus import moved_spikes
from spikelemma.circuits.recording import Events
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.execution.study import Study
from spikelemma.protocols.harness.search.directions import EDGE_MS

#: Outputs this close have met. Spike times of small margin carry about a hundredth of it as error.
ROUNDING_MS = 1e-7

#: Halvings after which the less steep half of the segments is given up.
_ROUND = 3


class Segment(NamedTuple):
    """The inputs `origin` + s `direction`, for s from `low` to `high`. s is in ms, in max norm."""

    channel: Indices
    origin: Array
    direction: Array
    low: float
    high: float

    @classmethod
    def between(cls, channel: Indices, first: Array, second: Array) -> "Segment":
        """Join two sets of times for the same spikes."""
        span = float(np.abs(second - first).max(initial=0))
        return cls(channel, first, (second - first) / (span or 1), 0.0, span)

    @classmethod
    def of_pair(cls, pair: Stimulus) -> "Segment":
        """Join two trials, matching each channel's n-th spikes."""
        order = np.lexsort((pair.time_ms, pair.channel, pair.trial))
        sides = [order[pair.trial[order] == trial] for trial in pair.trials]
        if len(sides) != 2 or not np.array_equal(*(pair.channel[side] for side in sides)):
            raise InputError(
                f"pair: its trials have {[len(side) for side in sides]} spikes. Give two trials, "
                "with as many spikes on each channel in one as in the other."
            )
        return cls.between(pair.channel[sides[0]], *(pair.time_ms[side] for side in sides))

    @property
    def width(self) -> float:
        """The distance between the two ends."""
        return self.high - self.low

    @property
    def middle(self) -> float:
        """The value of s halfway along."""
        return (self.low + self.high) / 2

    @property
    def pair(self) -> Stimulus:
        """The two ends, as trials 0 and 1."""
        return trials_at([(self, self.low), (self, self.high)])

    def at(self, s: float) -> Array:
        """Return the values at one point."""
        return self.origin + s * self.direction

    def resized(self, width: float) -> "Segment":
        """Return the segment of this width about the same middle."""
        return self._replace(low=self.middle - width / 2, high=self.middle + width / 2)

    def extended(self, interval: float) -> "Segment":
        """Return as much of this line as keeps every spike within its token's interval."""
        moving = self.direction != 0
        first = self.at(self.middle).clip(min=0) // interval * interval
        edges = np.array([first, first + interval]) - self.origin
        low, high = np.sort(edges[:, moving] / self.direction[moving], axis=0)
        return self._replace(low=low.max() + EDGE_MS, high=high.min() - EDGE_MS)


def trials_at(points: Sequence[tuple[Segment, float]]) -> Stimulus:
    """Return the input at each of some points of segments, as a trial."""
    numbers = np.arange(len(points))
    return moved_spikes(
        np.concatenate([segment.channel for segment, _ in points]),
        np.concatenate([segment.at(s) for segment, s in points]).clip(min=0),
        numbers.repeat([len(segment.channel) for segment, _ in points]),
        numbers,
    )


@dataclass(frozen=True)
class Run:
    """A circuit whose inputs are moved, simulated up to `end`. Its trials share their noise."""

    study: Study
    circuit: Circuit
    end: Milliseconds

    def __post_init__(self) -> None:
        object.__setattr__(self, "circuit", frozen(self.circuit))

    @property
    def resolution(self) -> float:
        """The least input distance that stands clear of the rounding of times."""
        return 8 * float(np.spacing(float(self.end)))

    def record(self, stimulus: Stimulus) -> Recording:
        """Simulate every trial of a stimulus."""
        return self.study.searching.simulate([(self.circuit, stimulus)], self.end)[0]

    def replay(self, segment: Segment, s: float) -> Replay:
        """Replay the trial at one point of a segment."""
        return next(replays(self.record(trials_at([(segment, s)]))))

    def replay_ends(self, segment: Segment) -> list[Replay]:
        """Replay the trials at a segment's two ends."""
        return list(replays(self.record(segment.pair)))

    def outputs(self, points: Sequence[tuple[Segment, float]]) -> list[Events]:
        """Return the output spikes at points of segments."""
        spikes = output_spikes(self.record(trials_at(points)))
        starts = spikes.trial.searchsorted(np.arange(len(points) + 1)).tolist()
        return [spikes.select(slice(*ends)) for ends in pairwise(starts)]

    def ends(self, segments: Sequence[Segment]) -> list[tuple[Events, Events]]:
        """Return the output spikes at both ends of each segment."""
        points = [(one, s) for one in segments for s in (one.low, one.high)]
        keys = [one.channel.tobytes() + one.at(s).tobytes() for one, s in points]
        distinct = dict(zip(keys, points, strict=True))  # drawn segments share their start
        found = dict(zip(distinct, self.outputs(list(distinct.values())), strict=True))
        return [(found[low], found[high]) for low, high in zip(keys[::2], keys[1::2], strict=True)]

    def distance(self, first: Events, second: Events) -> float:
        """Compare each output neuron's n-th spikes, a missing one standing at the end."""
        return clipped_distance(first, second, self.end)

    def gap(self, segment: Segment) -> float:
        """Return the distance between the outputs at a segment's two ends."""
        return self.distance(*self.ends([segment])[0])


class _Bracket(NamedTuple):
    segment: Segment
    left: Events
    right: Events
    distance: float


def _steeper_half(run: Run, bracket: _Bracket, middle: Events) -> _Bracket:
    segment, left, right, _ = bracket
    lower, upper = run.distance(left, middle), run.distance(middle, right)
    if lower >= upper:
        return _Bracket(segment._replace(high=segment.middle), left, middle, lower)
    return _Bracket(segment._replace(low=segment.middle), middle, right, upper)


def close_in(run: Run, segments: Sequence[Segment], keep: int) -> list[Segment]:
    """Halve segments until their outputs meet or their ends do, and return the `keep` steepest."""
    brackets = [
        _Bracket(segment, *ends, run.distance(*ends))
        for segment, ends in zip(segments, run.ends(segments), strict=True)
    ]
    while True:
        for _ in range(_ROUND):
            unfinished = [
                k
                for k, one in enumerate(brackets)
                if one.distance > ROUNDING_MS and one.segment.width > run.resolution
            ]
            if not unfinished:
                return [one.segment for one in _steepest(brackets, keep)]
            middles = [(brackets[k].segment, brackets[k].segment.middle) for k in unfinished]
            for k, middle in zip(unfinished, run.outputs(middles), strict=True):
                brackets[k] = _steeper_half(run, brackets[k], middle)
        brackets = _steepest(brackets, max(keep, len(brackets) // 2))


def _steepest(brackets: list[_Bracket], count: int) -> list[_Bracket]:
    return sorted(brackets, key=lambda one: -one.distance / (one.segment.width or 1))[:count]
