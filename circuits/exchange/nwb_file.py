"""Spikes as the units and trials tables of an NWB file."""

import math
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spikelemma.circuits.errors import InputError, needs_extra
from spikelemma.circuits.exchange.trains import LABELS, Trains, by_unit, joined, trains_of
from spikelemma.circuits.files.delimited import PathLike
from spikelemma.circuits.inputs.stimulus import Stimulus
from spikelemma.circuits.limits import MAX_TABLE_CELLS, check_limit
from spikelemma.circuits.recording import Recording
from spikelemma.circuits.units import TimeLike

_MEANINGS = {
    "layer": "The layer, from 1",
    "population": "E, PV or SST",
    "neuron": "The neuron within its population, from 0",
    "channel": "The input channel, from 0",
}


def is_nwb(path: PathLike) -> bool:
    """Say whether a path names an NWB file."""
    return Path(path).suffix.lower() == ".nwb"


def save_nwb(
    spikes: Recording | Stimulus, path: PathLike, *, duration: TimeLike | None = None
) -> None:
    """Write an NWB file with a unit for each neuron of a recording, or channel of a stimulus.

    NWB has one clock, in seconds, so the trials follow one another with a gap of at least 1 s.
    The trials table has their numbers as ids. `duration` is as for `to_neo`.
    """
    with needs_extra("neo", "NWB"):
        import pynwb
        from hdmf.common import VectorData, VectorIndex
    if not is_nwb(path):
        raise InputError(f"path: got {str(path)!r}. Give a name that ends in .nwb.")
    trains, end = trains_of(spikes, duration)
    starts = (math.ceil(end / 1000) + 1.0) * np.arange(len(trains.trials))
    seconds = (
        starts[np.searchsorted(trains.trials, trains.spikes.trial)] + trains.spikes.time_ms / 1000
    )
    unit_times = by_unit(trains.spikes.unit, seconds, len(trains.units))
    times = VectorData(
        name="spike_times", description="In seconds", data=np.concatenate(unit_times)
    )
    columns = [
        times,
        VectorIndex(
            name="spike_times_index", data=np.cumsum([*map(len, unit_times)]), target=times
        ),
        *(
            VectorData(name=name, description=_MEANINGS[name], data=values.tolist())
            for name, values in trains.units.items()
        ),
    ]
    file = pynwb.NWBFile("Spikes from spikelemma", uuid.uuid4().hex, datetime.now(UTC))
    file.units = pynwb.misc.Units(name="units", description="Simulated", columns=columns)
    for trial, start in zip(trains.trials.tolist(), starts, strict=True):
        file.add_trial(start_time=start, stop_time=start + end / 1000, id=trial)
    target = Path(path)
    unfinished = target.with_name(f".{file.identifier}.nwb")
    try:
        with pynwb.NWBHDF5IO(unfinished, "w") as io:
            io.write(file)
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def _in_trials(table: Any, unit: NDArray[np.int64], seconds: NDArray[np.float64]) -> list[Any]:
    """Cut the session into trials. A spike on a shared border belongs to the later one."""
    ids, starts, stops = (np.array(table[key].data[:]) for key in ("id", "start_time", "stop_time"))
    if (bad := ~(np.isfinite(starts) & np.isfinite(stops) & (starts <= stops))).any():
        k = np.argmax(bad)
        raise InputError(f"trial {ids[k]} runs from {starts[k]} to {stops[k]} s. Correct it.")
    if len(set(ids.tolist())) < len(ids) or ids.min() < 0:
        ids = np.arange(len(ids))
    order, parts, shared = np.argsort(seconds, kind="stable"), [], np.isin(stops, starts)
    unit, seconds = unit[order], seconds[order]
    firsts = np.searchsorted(seconds, starts)
    lasts = np.searchsorted(seconds, np.where(shared, stops, np.nextafter(stops, np.inf)))
    check_limit((lasts - firsts).sum(), MAX_TABLE_CELLS, "spikes in trials", "Keep fewer trials.")
    for trial, start, first, last in zip(ids, starts, firsts, lasts, strict=True):
        parts.append((trial, unit[first:last], (seconds[first:last] - start) * 1000))
    return [joined(parts), np.sort(ids), float((stops - starts).max() * 1000)]


def _trains(file: Any) -> Trains:
    units = file.units
    if units is None or "spike_times" not in units.colnames:
        raise InputError("has no units table with spike_times. Give a file of sorted spikes.")
    index = units["spike_times"]
    check_limit(len(index.target.data), MAX_TABLE_CELLS, "spikes", "Keep fewer units.")
    seconds = np.array(index.target.data[:], np.float64)
    counts = np.diff(np.array(index.data[:], np.int64), prepend=0)
    if counts.sum() != len(seconds) or not np.isfinite(seconds).all():
        raise InputError("has spike_times that are missing or not finite. Remove them.")
    unit = np.repeat(np.arange(len(counts)), counts)
    keys = LABELS if set(LABELS) <= set(units.colnames) else []
    labels = pd.DataFrame({key: units[key].data[:] for key in keys}, index=range(len(counts)))
    if file.trials is not None and len(file.trials):
        return Trains(labels, *_in_trials(file.trials, unit, seconds))
    if (first := seconds.min(initial=0)) < 0:
        raise InputError(f"has a spike at {first:g} s. Add a trial that starts before it.")
    return Trains(labels, joined([(0, unit, seconds * 1000)]), np.zeros(1, np.int64), None)


def nwb_trains(path: PathLike) -> Trains:
    """Read the units in the order of their rows. Without a trials table, there is one trial."""
    with needs_extra("neo", "NWB"):
        import pynwb
    if not Path(path).is_file():  # its size is no concern: only the spikes are read
        raise InputError(f"{path}: there is no such file. Check the path.")
    try:
        with pynwb.NWBHDF5IO(path, "r") as io:
            return _trains(io.read())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # h5py, hdmf and pynwb have no common base for a bad file
        raise InputError(
            f"{path}: cannot be read as NWB ({str(error)[:200]}). Check it with pynwb-validate."
        ) from None
