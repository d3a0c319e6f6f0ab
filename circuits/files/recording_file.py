"""Recordings as folders of plain files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from spikelemma.circuits.description.circuit import Circuit, wiring_of
from spikelemma.circuits.description.wiring import KINDS
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.files.circuit_file import load_circuit, save_circuit
from spikelemma.circuits.files.delimited import PathLike
from spikelemma.circuits.files.folders import (
    damaged,
    publishing,
    read_manifest,
    write_manifest,
    written_files,
)
from spikelemma.circuits.files.stimulus_file import load_stimulus, save_stimulus
from spikelemma.circuits.inputs.stimulus import Stimulus
from spikelemma.circuits.recording import IMPORTED, Events, Recording, Unknown
from spikelemma.circuits.units import TIE_MS, parse_time

KIND = "recording"
FILES = ("circuit.toml", "input.csv", "spikes.csv", "resets.csv", "traces.csv")

_LABELS = {"trial": "int64", "layer": "int64", "population": "str", "neuron": "int64"}


def save_recording(recording: Recording, folder: PathLike) -> None:
    """Write a recording into a folder. An earlier one, and its analysis, move to `.previous`."""
    with publishing(folder, KIND, outdated=written_files(Path(folder), KIND)) as staging:
        save_circuit(recording.circuit, staging / "circuit.toml")
        save_stimulus(recording.stimulus, staging / "input.csv")
        recording.spikes.to_csv(staging / "spikes.csv", index=False)
        if len(resets := recording.resets):
            resets.to_csv(staging / "resets.csv", index=False)
        if recording.traces is not None:
            recording.traces.to_csv(staging / "traces.csv", index=False, na_rep="nan")
        configuration: dict[str, Any] = {
            "duration": str(recording.duration),
            "dt": str(recording.dt),
            "trials": recording.stimulus.trials.tolist(),
        }
        if recording._unknown:
            configuration["unknown"] = recording._unknown._asdict()
        write_manifest(
            staging, KIND, configuration=configuration, seed=None, engine=recording.engine
        )


def _table(path: Path, numbers: Sequence[str] = ()) -> pd.DataFrame:
    """Read a table of events, which may have more columns of `numbers`."""
    # Python's float gives back every bit; pandas' own parser does so only in some versions.
    exact = dict.fromkeys(["time_ms", *numbers], float)
    columns = [*_LABELS, *exact]
    try:
        table = pd.read_csv(path, dtype=_LABELS, converters=exact)
        if not (set(columns) <= set(table) and isinstance(table.index, pd.RangeIndex)):
            raise ValueError(f"each row needs the columns {', '.join(columns)}")
    except FileNotFoundError:
        raise InputError(f"{path}: is missing. Restore the file or simulate again.") from None
    except (ValueError, OverflowError) as error:
        raise InputError(
            f"{path}: is damaged ({error}). Restore the file or simulate again."
        ) from None
    return table[columns].astype(exact)


def _events(path: Path, circuit: Circuit, trials: NDArray[np.int64], duration: float) -> Events:
    table, groups = _table(path), wiring_of(circuit).groups
    trial, neuron, time_ms = (table[name].to_numpy() for name in ("trial", "neuron", "time_ms"))
    group = np.zeros(len(table), np.int64)
    for k, (layer, kind) in enumerate(groups[["layer", "kind"]].tolist()):
        group[(table["layer"] == layer) & (table["population"] == KINDS[kind])] = k
    fits = (group > 0) & (neuron >= 0) & (neuron < groups["size"][group]) & np.isin(trial, trials)
    fits &= (time_ms >= -TIE_MS) & (time_ms <= duration + 2 * TIE_MS)
    if not fits.all():
        row = int(np.argmin(fits))
        raise InputError(
            f"{path}, line {row + 2}: {', '.join(map(str, table.iloc[row]))} does not fit the "
            "recording's circuit, trials or duration. Restore the file or simulate again."
        )
    unit = groups["start"][group] + neuron
    return Events(trial, unit, time_ms).select(np.lexsort((unit, time_ms, trial)))


def load_recording(folder: PathLike) -> Recording:
    """Read what `save_recording` or `spikelemma simulate` wrote."""
    root = Path(folder)
    manifest = read_manifest(root, KIND)
    try:
        settings, files, engine = manifest["configuration"], manifest["files"], manifest["engine"]
        duration = parse_time(settings["duration"], "duration")
        dt = parse_time(settings["dt"], "dt", zero_allowed=engine == IMPORTED)
        unknown = Unknown(**settings["unknown"]) if "unknown" in settings else None
        trials = Stimulus([], [], trials=settings["trials"]).trials
    except (KeyError, TypeError, InputError):
        raise damaged(root) from None
    circuit, given = load_circuit(root / "circuit.toml"), load_stimulus(root / "input.csv")
    if given.channel.max(initial=0) >= circuit.inputs or not np.isin(given.trial, trials).all():
        raise InputError(
            f"{root / 'input.csv'}: has a channel or trial that the recording lacks. Restore the "
            "file or simulate again."
        )
    spikes = _events(root / "spikes.csv", circuit, trials, duration)
    resets = spikes.select(slice(0))
    if "resets.csv" in files:
        resets = _events(root / "resets.csv", circuit, trials, duration)
    traces = _table(root / "traces.csv", ["v", "threshold"]) if "traces.csv" in files else None
    stimulus = Stimulus(given.channel, given.time_ms, given.trial, trials, given.current_hz)
    return Recording(circuit, stimulus, duration, engine, dt, spikes, resets, traces, unknown)
