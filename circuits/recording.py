"""What an engine returns: everything that analysis needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spikelemma.circuits.description.circuit import (
    Circuit,
    grid_method,
    instantaneous_synapses,
    wiring_of,
)
from spikelemma.circuits.description.neuron_model import parse
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.inputs.stimulus import Stimulus, rows_of
from spikelemma.circuits.models.neuron import lacking
from spikelemma.circuits.units import TIE_MS, Milliseconds

#: The `engine` of a recording that was simulated elsewhere.
IMPORTED = "imported"

#: What converting between units and clocks may have moved an imported time by.
ROUNDING_MS = 1e-6


class Events(NamedTuple):
    """Things that happened to units (see `Wiring`), sorted by trial, time and unit."""

    trial: NDArray[np.int64]
    unit: NDArray[np.int64]
    time_ms: NDArray[np.float64]

    @classmethod
    def of_trial(cls, trial: int, unit: NDArray[np.int64], time_ms: NDArray[np.float64]) -> Self:
        """Sort one trial's events."""
        if len(unit) and np.count_nonzero(time_ms[1:] <= time_ms[:-1]):
            order = time_ms.argsort(kind="stable")  # it merges the stretches that are in order
            unit, time_ms = unit[order], time_ms[order]
            if np.count_nonzero((time_ms[1:] == time_ms[:-1]) & (unit[1:] < unit[:-1])):
                unit = unit[np.lexsort((unit, time_ms))]
        return cls(np.full(len(unit), trial), unit, time_ms)

    @classmethod
    def join(cls, trials: Sequence["Events"]) -> Self:
        """Put the events of successive trials together."""
        if len(trials) == 1:
            return cls._make(trials[0])
        return cls._make(map(np.concatenate, zip(*trials, strict=True)))

    def select(self, rows: slice | NDArray[np.bool_] | NDArray[np.int64]) -> Self:
        """Keep some rows."""
        return type(self)(self.trial[rows], self.unit[rows], self.time_ms[rows])


class Spans(NamedTuple):
    """The times in which units were observed. Those of one trial and unit do not overlap."""

    trial: NDArray[np.int64]
    unit: NDArray[np.int64]
    start_ms: NDArray[np.float64]
    stop_ms: NDArray[np.float64]

    @classmethod
    def of(cls, trial: Any, unit: Any, start_ms: Any, stop_ms: Any) -> Self:
        """Make spans of numbers or arrays that broadcast."""
        columns = np.broadcast_arrays(trial, unit, start_ms, stop_ms)
        kinds = np.int64, np.int64, np.float64, np.float64
        return cls._make(c.astype(kind).ravel() for c, kind in zip(columns, kinds, strict=True))

    @classmethod
    def join(cls, parts: Sequence["Spans"]) -> Self:
        """Put spans together."""
        return cls._make(map(np.concatenate, zip(cls.of([], [], [], []), *parts, strict=True)))

    def select(self, rows: NDArray[np.bool_]) -> Self:
        """Keep some rows."""
        return type(self)(
            self.trial[rows], self.unit[rows], self.start_ms[rows], self.stop_ms[rows]
        )

    def covers(self, events: Events) -> NDArray[np.bool_]:
        """Mark the events that fall in a span of their trial and unit."""
        asked = pd.DataFrame(events._asdict()).sort_values("time_ms")
        spans = pd.DataFrame(self._asdict()).assign(time_ms=self.start_ms - ROUNDING_MS)
        found = pd.merge_asof(asked, spans.sort_values("time_ms"), "time_ms", by=["trial", "unit"])
        covered = np.zeros(len(asked), np.bool_)
        covered[asked.index] = found["time_ms"] <= found["stop_ms"] + ROUNDING_MS
        return covered


class Trial(NamedTuple):
    """One trial of a recording. `rows` locates its spikes among the recording's."""

    number: int
    rows: slice
    inputs: Events
    fired: Events
    resets: Events


#: The quantities that need more than spikes, and what they need. The dynamics include the
#: connections: they are known equations, and spike times that are their threshold crossings.
NEEDS = {
    **dict.fromkeys(["causal sets", "reach", "pieces"], "connections"),
    **dict.fromkeys(["margins", "bounds", "derivatives"], "dynamics"),
}


class Unknown(NamedTuple):
    """What the data do not establish, and why.

    Each of "dynamics", "connections" and "time" (in which the neurons were observed) leaves less.
    Without the "end" of a run there are no rates or dynamics, but the connections are known.
    """

    what: str
    why: str


@dataclass(frozen=True, eq=False)
class Recording:
    """A circuit, its stimulus, and the spikes of every trial from 0 to `duration`.

    Attributes
    ----------
    spikes
        A table of `trial`, `layer`, `population`, `neuron` and `time_ms`.
    resets
        The same columns for WTA losers that were reset without a spike.
    traces
        The same columns with `v` and `threshold` at the end of every step, if they were recorded.
        `threshold` is the potential needed to fire, boosts and gain control included.
    engine, dt
        For a network that was simulated elsewhere, "imported" and 0 ms.
    unavailable
        The quantities that cannot be measured on this recording, each with the reason.
    """

    circuit: Circuit
    stimulus: Stimulus
    duration: Milliseconds
    engine: str
    dt: Milliseconds
    _fired: Events
    _resets: Events
    traces: pd.DataFrame | None = None
    _unknown: Unknown | None = None
    #: None if every neuron was observed for the whole of every trial.
    _observed: Spans | None = None
    #: An arrival this soon after a spike came at the same instant. Rounded imports need more.
    _tie_ms: float = TIE_MS

    @property
    def unavailable(self) -> dict[str, str]:
        """The quantities that these data do not allow, each with the reason; mostly none."""
        return unavailable(self.circuit, self._unknown)

    @property
    def spikes(self) -> pd.DataFrame:
        """One row per spike, sorted by trial and time."""
        return event_table(self.circuit, self._fired)

    @property
    def resets(self) -> pd.DataFrame:
        """One row per reset without a spike."""
        return event_table(self.circuit, self._resets)


def unavailable(circuit: Circuit, unknown: Unknown | None = None) -> dict[str, str]:
    """Name the quantities that a recording of this circuit does not allow, and say why."""
    if unknown is None and (reason := grid_method(circuit)):
        unknown = Unknown("dynamics", f"{reason}, so its spikes are on the time grid")
    if reason := instantaneous_synapses(circuit):
        return dict.fromkeys(NEEDS, reason)
    if unknown is not None and unknown.what == "time":
        return dict.fromkeys(["firing rates", *NEEDS], unknown.why)
    if unknown is not None and unknown.what == "end":
        rest = unavailable(circuit, Unknown("dynamics", "the neurons' equations are not known"))
        return {"firing rates": unknown.why} | rest
    if unknown is not None:
        return {
            name: unknown.why for name, need in NEEDS.items() if need in (unknown.what, "dynamics")
        }
    missing: dict[str, str] = {}
    for layer, model in wiring_of(circuit).models.items():
        for name, why in lacking(parse(model).dynamics).items():
            missing.setdefault(name, f"in layer {layer} {why}")
    return missing


def require(recording: Recording, quantity: str) -> None:
    """Refuse to measure one of `NEEDS` on a recording that does not allow it."""
    if quantity in (missing := recording.unavailable):
        allowed = ", ".join(
            name for name in ["spike counts", "firing rates", *NEEDS] if name not in missing
        )
        raise InputError(
            f"This recording has no {quantity}, because {missing[quantity]}. It allows {allowed}."
        )


def event_table(circuit: Circuit, events: Events) -> pd.DataFrame:
    """Label events with their layer, population and neuron."""
    wiring = wiring_of(circuit)
    group = wiring.group_of[events.unit]
    return pd.DataFrame(
        {
            "trial": events.trial.copy(),
            "layer": wiring.groups["layer"][group],
            "population": pd.Series(wiring.cell_types).array.take(group),
            "neuron": events.unit - wiring.groups["start"][group],
            "time_ms": events.time_ms.copy(),
        },
        copy=False,
    )


def of_layer(table: pd.DataFrame, circuit: Circuit, layer: int) -> pd.DataFrame:
    """Keep the rows of one layer's own neurons, without those of its `pv` and `sst`."""
    own = table["population"] == circuit.populations[layer - 1].cell_type
    return table[own & (table["layer"] == layer)]


def fired(recording: Recording) -> Events:
    """Return the spikes as flat arrays, in the order of `recording.spikes`."""
    return recording._fired


def observed(recording: Recording) -> Spans | None:
    """Return when each neuron was observed, or None if all were throughout."""
    return recording._observed


def tie_of(recording: Recording) -> float:
    """Return how long after a spike an arrival still counts as one of the same instant, in ms."""
    return recording._tie_ms


def trials_of(recording: Recording) -> Iterator[Trial]:
    """Go through a recording trial by trial."""
    stimulus, spikes, resets = recording.stimulus, recording._fired, recording._resets
    inputs = Events(stimulus.trial, stimulus.channel, stimulus.time_ms)
    for number in stimulus.trials.tolist():
        rows = rows_of(spikes.trial, number)
        yield Trial(
            number,
            rows,
            inputs.select(rows_of(inputs.trial, number)),
            spikes.select(rows),
            resets.select(rows_of(resets.trial, number)),
        )
