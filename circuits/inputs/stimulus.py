"""Input spikes, or constant input currents, for one trial or many."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from spikelemma.circuits.description.weights import finite_matrix
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.limits import MAX_SPIKES, check_limit
from spikelemma.circuits.units import TimeLike, carries_unit, parse_time

#: Beyond this, a float skips whole numbers.
_LARGEST_WHOLE = 2.0**53


def checked_column(values: ArrayLike, field: str, whole: bool) -> NDArray[np.float64]:
    """Return a flat array of finite numbers, 0 or more, or name the entry at fault."""
    if carries_unit(values):
        raise InputError(f"{field}: got Brian2 quantities. Give plain numbers, such as times / ms.")
    if hasattr(values, "dimensionality"):
        raise InputError(f"{field}: got Neo's quantities. Convert spike trains with from_neo.")
    try:
        column = np.array(values, dtype=np.float64, ndmin=1)
    except (TypeError, ValueError):
        raise InputError(f"{field}: got {str(values)[:60]}. Give a list of numbers.") from None
    if column.ndim != 1:
        raise InputError(f"{field}: has shape {column.shape}. Give a flat list, one per spike.")
    sound = (column >= 0) & (column <= (_LARGEST_WHOLE if whole else sys.float_info.max))
    if whole:
        sound &= column == np.floor(column)
    if np.count_nonzero(sound) < len(column):
        first = int(np.argmin(sound))
        raise InputError(
            f"{field}: entry {first + 1} is {column[first]:g}. "
            f"Give a {'whole' if whole else 'finite'} number, 0 or more."
        )
    return column


def _per_trial(values: ArrayLike, field: str) -> NDArray[np.float64]:
    try:
        return finite_matrix(values)
    except InputError as error:
        raise InputError(f"{field}: {error} A row is a trial, and a column a channel.") from None


def _rates(values: ArrayLike) -> NDArray[np.float64]:
    """Return rates as trials x channels x steps."""
    try:
        shape = np.shape(values)
    except ValueError:  # ragged, which the check below explains
        shape = ()
    if len(shape) != 3 or not all(shape) or carries_unit(values):
        return _per_trial(values, "rate_hz")[:, :, None]
    return _per_trial(np.reshape(values, (shape[0], -1)), "rate_hz").reshape(shape)


@dataclass(frozen=True, eq=False, init=False)
class Stimulus:
    """Input spikes as flat, read-only arrays, sorted by trial, time and channel.

    Channels count from 0. Trials keep the numbers that they are given; `trials` lists them all,
    and needs giving only to include a trial without spikes. `current_hz` is None, except in a
    stimulus of `constant` currents.

    `a + b` has the spikes of both, trial by trial, or the sum of their currents. They need the same
    trials, unless one has a single trial, which is then added to every trial of the other.

    Examples
    --------
    >>> Stimulus(channel=[1, 0], time_ms=[2.5, 0.0]).channel
    array([0, 1])
    """

    channel: NDArray[np.int64]
    time_ms: NDArray[np.float64]
    trial: NDArray[np.int64]
    trials: NDArray[np.int64]
    current_hz: NDArray[np.float64] | None

    def __init__(
        self,
        channel: ArrayLike,
        time_ms: ArrayLike,
        trial: ArrayLike | None = None,
        trials: ArrayLike | None = None,
        current_hz: ArrayLike | None = None,
    ) -> None:
        times = checked_column(time_ms, "time_ms", whole=False)
        channels = checked_column(channel, "channel", whole=True).astype(np.int64)
        numbers = (
            np.zeros(len(times)) if trial is None else checked_column(trial, "trial", whole=True)
        )
        if not len(times) == len(channels) == len(numbers):
            raise InputError(
                f"channel, time_ms and trial have {len(channels)}, {len(times)} and "
                f"{len(numbers)} entries. Give one of each per spike."
            )
        if len(numbers) > MAX_SPIKES:
            most = np.unique(numbers, return_counts=True)[1].max()
            check_limit(most, MAX_SPIKES, "input spikes in a trial", "Split it.")
        named = numbers[:0] if trials is None else checked_column(trials, "trials", whole=True)
        listed = np.union1d(numbers, named)
        order = np.lexsort((channels, times, numbers))
        _hold(
            self,
            channel=channels[order],
            time_ms=times[order],
            trial=numbers[order].astype(np.int64),
            trials=(listed if len(listed) else np.zeros(1)).astype(np.int64),
        )
        currents = None if current_hz is None else _per_trial(current_hz, "current_hz")
        if currents is not None and (len(times) or len(currents) != len(self.trials)):
            raise InputError(
                f"current_hz: has {len(currents)} rows, beside {len(self.trials)} trials and "
                f"{len(times)} spikes. Give a row for each trial and no spikes: Stimulus.constant."
            )
        object.__setattr__(self, "current_hz", currents)

    @classmethod
    def constant(cls, current_hz: ArrayLike) -> Self:
        """Hold a current on each channel, for layers that are `instantaneous`: trials x channels.

        A current of c Hz acts like c spikes a second, spread evenly. It may be negative.
        """
        currents = _per_trial(current_hz, "current_hz")
        return cls([], [], trials=np.arange(len(currents)), current_hz=currents)

    @classmethod
    def poisson(cls, rate_hz: ArrayLike, *, duration: TimeLike, seed: int) -> Self:
        """Draw independent Poisson trains at rates that are given as trials x channels.

        Rates that vary in time are trials x channels x steps. The steps share `duration` equally,
        and each holds its rate.

        Examples
        --------
        >>> late = Stimulus.poisson([[[0, 500]]], duration="100 ms", seed=0)
        >>> bool(late.time_ms.min() > 50)
        True
        """
        rates, end = _rates(rate_hz), parse_time(duration, "duration")
        if rates.min() < 0:
            raise InputError(f"rate_hz: got {rates.min():g}. Give rates of 0 or more.")
        width = end / rates.shape[2]
        expected = rates * width / 1000
        fix = "Lower the rates, or use fewer or shorter trials."
        check_limit(expected.sum(), 4 * MAX_SPIKES, "expected input spikes", fix)
        if isinstance(seed, bool) or not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed: got {seed!r}. Give a whole number, 0 or more.")
        rng = np.random.default_rng(seed)
        cells = np.arange(rates.size).repeat(rng.poisson(expected).ravel())
        trial, channel, step = np.unravel_index(cells, rates.shape)
        return cls(channel, width * (step + rng.random(len(step))), trial, np.arange(len(rates)))

    @classmethod
    def from_trials(cls, trials: Sequence["Stimulus"]) -> Self:
        """Join single-trial stimuli as trials 0, 1, 2 and so on."""
        if not trials or any(len(one.trials) != 1 for one in trials):
            raise InputError("trials: give one or more stimuli, each of a single trial.")
        if any(one.current_hz is not None for one in trials):
            raise InputError("trials: these hold currents. Give their rows to Stimulus.constant.")
        return cls(
            np.concatenate([one.channel for one in trials]),
            np.concatenate([one.time_ms for one in trials]),
            np.repeat(np.arange(len(trials)), [len(one.time_ms) for one in trials]),
            np.arange(len(trials)),
        )

    def __add__(self, other: "Stimulus") -> Self:
        if not isinstance(other, Stimulus):
            return NotImplemented
        many, few = (other, self) if len(other.trials) > len(self.trials) else (self, other)
        if len(few.trials) > 1 and not np.array_equal(few.trials, many.trials):
            raise InputError(
                f"The stimuli have different trials: {str(self.trials)[:60]} and "
                f"{str(other.trials)[:60]}. Give both the same trials, or one a single trial."
            )
        a, b = many.current_hz, few.current_hz
        if a is not None and b is not None and a.shape[1] == b.shape[1]:
            return type(self)([], [], trials=many.trials, current_hz=a + b)
        if a is not None or b is not None:
            raise InputError(
                "current_hz: constant currents add only to constant currents on as many channels. "
                "Give both stimuli such currents, or both spikes."
            )
        copies = len(many.trials) // len(few.trials)
        spikes = len(many.channel) + copies * len(few.channel)
        check_limit(spikes, 4 * MAX_SPIKES, "input spikes", "Use fewer or shorter trials.")
        trial = few.trial if len(few.trials) > 1 else many.trials.repeat(len(few.trial))
        return type(self)(
            np.append(many.channel, np.tile(few.channel, copies)),
            np.append(many.time_ms, np.tile(few.time_ms, copies)),
            np.append(many.trial, trial),
            many.trials,
        )

    @property
    def spikes(self) -> pd.DataFrame:
        """A table of `trial`, `channel` and `time_ms`."""
        return pd.DataFrame({"trial": self.trial, "channel": self.channel, "time_ms": self.time_ms})


def _hold(stimulus: Stimulus, **columns: NDArray[Any]) -> None:
    for name, column in columns.items():
        column.flags.writeable = False
        object.__setattr__(stimulus, name, column)


def moved_spikes(
    channel: NDArray[np.int64],
    time_ms: NDArray[np.float64],
    trial: NDArray[np.int64],
    trials: NDArray[np.int64],
) -> Stimulus:
    """Give new times to spikes that came from a stimulus. `trials` is in order, and has them all.

    Only the times are checked again, since a search makes tens of thousands of these.
    """
    times = checked_column(time_ms, "time_ms", whole=False)
    order = np.lexsort((channel, times, trial))
    stimulus = object.__new__(Stimulus)
    _hold(stimulus, channel=channel[order], time_ms=times[order], trial=trial[order], trials=trials)
    object.__setattr__(stimulus, "current_hz", None)
    return stimulus


def rows_of(trials: NDArray[np.int64], trial: int) -> slice:
    """Return the rows of one trial in a sorted column of trial numbers."""
    return slice(trials.searchsorted(trial), trials.searchsorted(trial, side="right"))
