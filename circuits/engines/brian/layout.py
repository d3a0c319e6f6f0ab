"""A circuit as the numbers that the precise stepper's binary reads.

Brian2 delivers a spike in the next step at the earliest. To allow shorter delays, zero included,
a group's windows come a whole number of steps after those of its sources: its `shift`.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.compiled.process import sized
from spikelemma.circuits.description.cells import cells_of
from spikelemma.circuits.description.derived import per_wiring
from spikelemma.circuits.description.wiring import LINK, Wiring
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.limits import MAX_DELAY_STEPS, MAX_NEURONS, check_limit
from spikelemma.circuits.models.neuron import Dynamics
from spikelemma.circuits.models.values import MS

#: The windows that are tried, in ms. A long one is faster, and a loop needs one no longer than
#: the mean of its delays.
_WINDOWS = [k / 10**power for power in range(7) for k in (8, 5, 3, 2, 1)]

#: The smallest build. Every circuit of up to this many units shares it.
BASE_CAPACITY = 1024

#: The fields of `Population` in trial.h.
POPULATION = (
    *("start", "cell", "size", "shift", "cap", "winners", "hold"),
    *("bin", "epsilon", "reset_every", "tolerance", "silent_from", "silent_until"),
)


class Layout(NamedTuple):
    """What the trials of one circuit share: the `network`, and a table of `populations` a model."""

    models: tuple[Dynamics, ...]
    window: float
    latest_shift: int
    network: bytes
    populations: bytes


def whole_steps(span: Any, dt: float) -> Any:
    """Count the steps that fit in `span`, forgiving rounding."""
    return np.floor(span / dt + 1e-9).astype(np.int64)


def capacity_for(units: int) -> int:
    """Return the size of the build that holds this many units."""
    return next(size for size in (BASE_CAPACITY, 16 * BASE_CAPACITY, MAX_NEURONS) if size >= units)


def _timing(wiring: Wiring) -> tuple[float, NDArray[np.int64]]:
    """Return the longest window, and the least shifts, that make every delay a step or more."""
    links = wiring.links[np.array([wiring.carries(link) for link in wiring.links], bool)]
    return _timing_of(links.tobytes(), len(wiring.groups))


@lru_cache(maxsize=256)
def _timing_of(link_bytes: bytes, groups: int) -> tuple[float, NDArray[np.int64]]:
    """Do `_timing` once for all circuits that differ only in their weights."""
    links = np.frombuffer(link_bytes, LINK)
    for window in _WINDOWS:
        needed = 1 - whole_steps(np.minimum(links["delay"], 1e12 * window), window)
        shift = np.zeros(groups, np.int64)
        for _ in shift:
            before = shift.copy()
            np.maximum.at(shift, links["target"], shift[links["source"]] + needed)
            if (shift == before).all():
                return window, shift
    raise InputError(
        "delay: a loop of projections has a total delay of 0 ms, or nearly. Give one of them a "
        'delay, such as "1 ms".'
    )


def _synapses(wiring: Wiring, window: float, shift: NDArray[np.int64], plastic: bool) -> bytes:
    kinds = [np.int32, np.int32, float, float, float, np.int32]
    if plastic:
        kinds += [float, float, float]
    parts: list[list[Any]] = [[np.zeros(0)] * len(kinds)]
    for link in wiring.links[(wiring.links["release"] > 0) == plastic]:
        sender, target, weight, delay, _ = wiring.listed(link)
        fix = "Shorten the longest delay, or lengthen the shortest in a loop."
        check_limit(delay.max(initial=0) / window, MAX_DELAY_STEPS, "steps in a delay", fix)
        steps = whole_steps(delay, window) + shift[link["target"]] - shift[link["source"]]
        constants = [link["slot"]]
        if plastic:
            constants += [link["release"], link["depression"] * MS, link["facilitation"] * MS]
        shared = [np.full(len(sender), value) for value in constants]
        parts.append([sender, target, weight, steps * (window * MS), delay, *shared])
    joined = zip(zip(*parts, strict=True), kinds, strict=True)
    pre, post, weight, wait, *others = (
        np.concatenate(part, dtype=kind, casting="unsafe") for part, kind in joined
    )
    if (wait == wait[:1]).all():  # Brian2's queue takes one delay for all, which saves memory
        wait = wait[:1]
    return sized(pre, post, weight, wait, *others)


@per_wiring
def layout_of(wiring: Wiring, dt: float) -> Layout:
    """Lay a circuit out, with the populations of each model in one group."""
    window, shift = _timing(wiring)
    cells = {k: cells_of(wiring, k, dt, lean=True) for k in range(1, len(wiring.groups))}
    models = tuple(sorted({one.neuron.dynamics for one in cells.values()}, key=repr))
    variables, tables = [], []
    for model in models:
        members = [k for k, one in cells.items() if one.neuron.dynamics == model]
        groups = wiring.groups[members]
        variables += [*np.hstack([cells[k].table for k in members])]
        more = {
            "cell": np.cumsum(groups["size"]) - groups["size"],
            "shift": shift[members],
            "tolerance": np.array([cells[k].neuron.tolerance for k in members]),
        }
        tables.append(
            np.array([more[name] if name in more else groups[name] for name in POPULATION], float).T
        )
    network = sized(np.array([window * MS]), *variables)
    network += b"".join(_synapses(wiring, window, shift, plastic) for plastic in (False, True))
    return Layout(models, window, int(shift.max()), network, sized(*tables))
