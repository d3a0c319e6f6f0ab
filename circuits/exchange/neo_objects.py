"""Spikes as Neo objects, which Elephant analyses."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from spikelemma.circuits.errors import InputError, needs_extra
from spikelemma.circuits.exchange.trains import LABELS, Trains, by_unit, joined, trains_of
from spikelemma.circuits.inputs.stimulus import Stimulus, rows_of
from spikelemma.circuits.recording import Recording
from spikelemma.circuits.units import TimeLike


def to_neo(spikes: Recording | Stimulus, *, duration: TimeLike | None = None) -> Any:
    """Return a `neo.Block` with a segment for each trial, and in it a train for each neuron.

    Segments are annotated with `trial`, and trains with `layer`, `population` and `neuron`, or for
    a stimulus with `channel`. Silent neurons have empty trains. Trains are in ms and run from 0 to
    `duration`, which defaults to the recording's, or to 1 ms after a stimulus's last spike.
    """
    with needs_extra("neo", "Neo"):
        import neo
    trains, end = trains_of(spikes, duration)
    labels, block = trains.units.to_dict("records"), neo.Block(name="spikelemma")
    for trial in trains.trials.tolist():
        in_trial = trains.spikes.select(rows_of(trains.spikes.trial, trial))
        segment = neo.Segment(name=f"trial {trial}", trial=trial)
        segment.spiketrains = [
            neo.SpikeTrain(times, units="ms", t_start=0.0, t_stop=end, **label)
            for times, label in zip(
                by_unit(in_trial.unit, in_trial.time_ms, len(labels)), labels, strict=True
            )
        ]
        block.segments.append(segment)
    return block


def _ms(quantity: Any) -> Any:
    """Widen before scaling: Neo's readers often give float32."""
    return np.asarray(quantity.magnitude, np.float64) * float(quantity.units.rescale("ms"))


def _segments(data: Any) -> list[tuple[Any, list[Any]]]:
    """Return each trial's annotated number, if any, and its trains."""
    with needs_extra("neo", "Neo"):
        import neo
        from neo.io.proxyobjects import SpikeTrainProxy
    single = neo.SpikeTrain | SpikeTrainProxy

    def listed(value: Any) -> list[Any]:
        many = isinstance(value, Iterable) and not isinstance(value, str | np.ndarray)
        return list(value) if many else [value]

    items = listed(data.segments if isinstance(data, neo.Block) else data)
    if all(isinstance(item, single) for item in items):
        items = [items]
    segments = []
    for item in items:
        is_segment = isinstance(item, neo.Segment)
        trains = listed(item.spiketrains if is_segment else item)
        if others := [type(train).__name__ for train in trains if not isinstance(train, single)]:
            raise InputError(
                f"spikes: got a {others[0]}. Give a Neo Block, Segment or SpikeTrain, or a list of "
                "spike trains, or one such list for each trial."
            )
        loaded = [train.load() if isinstance(train, SpikeTrainProxy) else train for train in trains]
        segments.append((item.annotations.get("trial") if is_segment else None, loaded))
    return segments


def _labels(trains: list[Any]) -> pd.DataFrame:
    keys = LABELS if all(set(LABELS) <= set(train.annotations) for train in trains) else []
    return pd.DataFrame(
        [[train.annotations[key] for key in keys] for train in trains], columns=keys
    )


def neo_trains(data: Any) -> Trains:
    """Read Neo objects. A trial's time counts from the earliest `t_start` of its trains."""
    numbers, segments = zip(*_segments(data), strict=True)
    counts = sorted({len(trains) for trains in segments})
    if len(counts) > 1 or not counts[0]:
        raise InputError(
            f"spikes: the trials have {' or '.join(map(str, counts))} spike trains. Give every "
            "trial a train for each neuron, in the same order; a silent one's is empty."
        )
    units = _labels(segments[0])
    if not all(_labels(trains).equals(units) for trains in segments):
        raise InputError("spikes: the trials' trains are annotated differently. Order them alike.")
    whole = all(isinstance(number, int | np.integer) and number >= 0 for number in numbers)
    trials = np.array(numbers if whole and len({*numbers}) == len(numbers) else range(len(numbers)))
    parts, duration = [], 0.0
    for trial, trains in zip(trials, segments, strict=True):
        start = min(_ms(train.t_start) for train in trains)
        duration = max(duration, *(_ms(train.t_stop) - start for train in trains))
        parts += [(trial, unit, _ms(train) - start) for unit, train in enumerate(trains)]
    return Trains(units, joined(parts), np.sort(trials), float(duration))


def from_neo(spikes: Any) -> Stimulus:
    """Turn Neo spike trains into input spikes: train k of each trial becomes channel k.

    `spikes` is a `Block` (a trial for each segment), a `Segment`, a `SpikeTrain`, a list of trains,
    or a list of such lists. Any unit of time is converted, and each trial's time counts from the
    earliest `t_start` of its trains. To analyse the spikes instead, use `import_recording`.
    """
    return neo_trains(spikes).stimulus()
