"""What goes by cell type: the expansion of `pv` and `sst`, lesions, and Dale's law."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from spikelemma.circuits.description.currents import Current, Period, listed
from spikelemma.circuits.description.neuron_model import excitation
from spikelemma.circuits.description.population import (
    EXCITATORY_TYPE,
    INHIBITORY_TYPES,
    Population,
    neuron_of,
)
from spikelemma.circuits.description.projection import PLASTICITY, THRESHOLD, Projection
from spikelemma.circuits.description.weights import entries
from spikelemma.circuits.errors import FieldError, InputError, suggest

#: An interneuron population's cells get from 1 - this to 1 + this times its mean drive, so that
#: they do not fire as one.
_DRIVE_SPREAD = 0.2


@lru_cache(maxsize=32)
def local_populations(host: Population) -> dict[str, Population]:
    """Return the populations for which a layer's `pv` and `sst` stand, by their names."""
    keys = "size", "tau_m", "tau_s", "refractory", "currents", "silenced"
    return {
        (name := f"{host.name}.{kind}"): Population(
            name=name, cell_type=kind, **{key: getattr(cells, key) for key in keys}
        )
        for kind, cells in host.interneurons.items()
    }


@lru_cache(maxsize=32)
def local_projections(host: Population) -> list[Projection]:
    """Return the projections for which a layer's `pv` and `sst` stand."""
    made = []

    def add(source: str, target: str, shape: tuple[int, int], weights: Any, **keys: Any) -> None:
        matrix = np.broadcast_to(weights, shape)
        made.append(Projection(source=source, target=target, weights=matrix, **keys))

    for kind, cells in host.interneurons.items():
        name, shape = f"{host.name}.{kind}", (cells.size, host.size)
        grade = np.linspace(-1, 1, cells.size) if cells.size > 1 else np.zeros(1)
        drive = (cells.drive * (1 + _DRIVE_SPREAD * grade) / host.size)[:, None]
        plastic = {key: getattr(cells, key) for key in PLASTICITY}
        add(host.name, name, shape, drive, delay=cells.delay, **plastic)
        share, raising = cells.beta / cells.size, cells.mode == THRESHOLD
        keys = {"receptor": THRESHOLD, "tau_s": cells.kernel} if raising else {}
        add(name, host.name, shape[::-1], share if raising else -share, delay=cells.delay, **keys)
    if (pv := host.pv) and (sst := host.sst):
        ends, weight = (f"{host.name}.SST", f"{host.name}.PV"), -sst.pv_inhibition / sst.size
        add(*ends, (pv.size, sst.size), weight, delay=sst.delay)
    return made


def by_name(layers: Sequence[Population]) -> dict[str, Population]:
    """Return every population that a projection may name: the layers, then their interneurons."""
    named = {layer.name: layer for layer in layers}
    local = [one for layer in layers if layer.coupled for one in local_populations(layer).values()]
    return named | {one.name: one for one in local if one.name not in named}


def _lesion(cells: Any, lesion: Period) -> Any:
    if isinstance(lesion, Current):
        return cells.replace(currents=(*(cells.currents or ()), lesion))
    if cells.silenced not in (None, lesion):
        raise InputError("is silenced already, at other times. Give a population one period.")
    return cells.replace(silenced=lesion)


def _with_lesion(layers: Sequence[Population], name: Any, lesion: Period) -> list[Population]:
    """Silence or drive the population of this name, or else all those of this cell type."""
    populations = by_name(layers)
    types = dict.fromkeys(one.cell_type for one in populations.values())
    chosen = {name} if isinstance(name, str) and name in populations else set()
    chosen = chosen or {
        key for key, one in populations.items() if one.cell_type.lower() == str(name).lower()
    }
    if not chosen:
        raise FieldError(
            "population",
            f"{name!r} is no cell type or layer of this circuit. "
            + suggest(str(name), types | dict.fromkeys(populations)),
        )
    changed = []
    for layer in layers:
        local = {
            kind.lower(): _lesion(cells, lesion)
            for kind, cells in layer.interneurons.items()
            if f"{layer.name}.{kind}" in chosen
        }
        layer = layer.replace(**local) if local else layer
        changed.append(_lesion(layer, lesion) if layer.name in chosen else layer)
    return changed


def with_lesions(layers: Sequence[Population], key: str, lesions: Any) -> list[Population]:
    """Apply a circuit's `silence` or `drive`: a table with a `population`, a name, or a list."""
    for lesion in listed(lesions or ()) if not isinstance(lesions, int | float) else [lesions]:
        keys: dict[str, Any] = {**lesion} if isinstance(lesion, Mapping) else {"population": lesion}
        try:
            name = keys.pop("population", None)
            layers = _with_lesion(layers, name, (Current if key == "drive" else Period)(**keys))
        except InputError as error:
            path = getattr(error, "path", "")
            path = "" if path == "population" else f".{path.rpartition('.')[2]}".rstrip(".")
            raise FieldError(key + path, getattr(error, "problem", f"{name!r} {error}")) from None
    return list(layers)


def effects(projection: Projection, target: Population) -> np.ndarray:
    """Return each weight with the sign of its effect on the target: positive if it excites."""
    weights = entries(projection.weights).ravel()
    if projection.receptor == THRESHOLD:
        return -weights
    if target.model is None:
        return weights
    neuron = neuron_of(target)
    if projection.receptor is None and neuron.dynamics.inhibitory_synapse:
        return weights
    return weights * excitation(neuron, projection.receptor, target.size)


def check_dale(populations: Mapping[str, Population], projections: Sequence[Projection]) -> None:
    """Refuse E cells that inhibit, interneurons that excite, and other types that do both."""
    signs = {EXCITATORY_TYPE: 1.0} | dict.fromkeys(INHIBITORY_TYPES, -1.0)
    for p in projections:
        signed = effects(p, populations[p.target])
        if p.source not in populations or not signed.any():
            continue
        kind = populations[p.source].cell_type
        sign = signs.setdefault(kind, float(np.sign(signed[np.flatnonzero(signed)[0]])))
        if (against := signed * sign < 0).any():
            does, must = ("inhibits", "excite") if sign > 0 else ("excites", "inhibit")
            raise FieldError(
                "dale",
                f"the weights from {p.source} to {p.target} hold "
                f"{entries(p.weights).ravel()[against][0]:g}, which {does}, but {kind} cells must "
                f"{must}. Change its sign or the cell_type of {p.source}, or set dale = false.",
            )
