"""Segments that may cross a border: drawn at random, or steered by the derivatives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from spikelemma.circuits import InputError, Stimulus
from spikelemma.protocols.harness.search import directions
from spikelemma.protocols.harness.search.segments import Run, Segment
from spikelemma.protocols.harness.search.sequences import random_token

#: The most steps of one walk.
_STEPS = 8


@dataclass(frozen=True)
class Tokens:
    """Inputs of `length` tokens, `interval` apart, with spikes within `window` of their start.

    Segments begin at `starts`. Without any, tokens are drawn, with one spike on each channel.
    """

    channels: int
    length: int
    interval: float
    window: float
    starts: Sequence[Stimulus]

    def __post_init__(self) -> None:
        if self.length < 1:
            raise InputError(f"length: got {self.length}. Give 1 or more tokens.")
        if not 0 < self.window <= self.interval:
            raise InputError(
                f"window: got {self.window:g} ms. Give more than 0, and at most the interval of "
                f"{self.interval:g} ms."
            )
        for start in self.starts:
            if len(start.trials) != 1 or not len(start.time_ms):
                raise InputError(
                    f"starts: one has {len(start.trials)} trials and {len(start.time_ms)} spikes. "
                    "Give each a single trial, with a spike to move."
                )

    def _start(self, rng: np.random.Generator) -> Stimulus:
        if self.starts:
            return self.starts[int(rng.integers(len(self.starts)))]
        times = [
            token * self.interval + random_token(self.channels, self.window, rng)
            for token in range(self.length)
        ]
        return Stimulus(np.tile(np.arange(self.channels), self.length), np.concatenate(times))

    def segment(self, rng: np.random.Generator) -> Segment:
        """Move one spike, some or all to random places in their tokens' windows."""
        start = self._start(rng)
        times, count = start.time_ms, len(start.time_ms)
        moved = rng.random(count) < rng.choice([0, 0.3, 1])
        moved[rng.integers(count)] = True
        target = times // self.interval * self.interval + self.window * rng.random(count)
        return Segment.between(start.channel, times, np.where(moved, target, times))

    def walks(self, run: Run, steps: int, rng: np.random.Generator) -> Iterator[Segment]:
        """Take this many steps in all, in walks that shrink margins."""
        return islice(chain.from_iterable(self._walk(run, rng) for _ in range(steps)), steps)

    def _walk(self, run: Run, rng: np.random.Generator) -> Iterator[Segment]:
        """Step from a random input the way that shrinks margins, and shorten a step that fails.

        Chance seldom hits the corner in which a spike grazes. A step that passes the graze fails,
        so the steps close in on it, and even a small jump stands out from the slope around it.
        """
        yield (step := self.segment(rng))
        stride, record = self.window / 2, 0.0
        for _ in range(_STEPS):
            replay = run.replay(step, step.high)
            delay, way = directions.flatter(run.study, replay, replay.outputs)
            if delay > record:
                record, inputs, signs = delay, replay.trial.inputs, np.sign(way)
            elif delay < record:
                stride /= 2
            else:  # silent, or in a corner that no step leaves
                return
            times = inputs.time_ms
            target = directions.in_windows(times, stride * signs, self.interval, self.window)
            yield (step := Segment.between(inputs.unit, times, target))
