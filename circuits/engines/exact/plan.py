"""Put a circuit's groups in the order that they can be simulated, as the kernels' tables."""

from collections import Counter
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from spikelemma.circuits.description.derived import per_wiring
from spikelemma.circuits.description.wiring import (
    CURRENT,
    FIRST_RECEPTOR,
    GROUP,
    LINK,
    Wiring,
)
from spikelemma.circuits.engines.exact import lazy, tables
from spikelemma.circuits.engines.exact.tables import FEED, LAYER, SPARSE, WAITING
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.jit import aligned_zeros

#: A layer on sparse links is lazy if the average arrival reaches less than this share of it. Beyond
#: that, it is faster to move all its neurons with one propagator.
_LAZY_SHARE = 1 / 8


class Plan(NamedTuple):
    """The tables at rest, as bytes since they copy faster, and each matrix as pre x post.

    With `sparse` links, `weights` ends in a spare row, and a trial needs `heaps` heaps, which one
    spike enters at most `parallel` times each. `further` has the rows of general and
    lazy layers.
    """

    layers: bytes
    feeds: bytes
    weights: NDArray[np.float64]
    units: int
    plastic_sources: int
    heaps: int
    parallel: int
    sparse: bool
    further: NDArray[np.float64] | None


@per_wiring
def plan_of(wiring: Wiring) -> Plan:
    """Prepare a circuit. A link whose weights are all 0 is left out, so it closes no loop."""
    sizes, sparse = wiring.groups["size"].tolist(), len(wiring.sparse.weight) > 0
    weights = aligned_zeros(len(wiring.weights) + (max(sizes) if sparse else 0))
    live, fields = np.empty(len(wiring.links), bool), ("source", "target", "offset", "sparse")
    for number, (source, target, offset, listed) in enumerate(
        zip(*(wiring.links[name].tolist() for name in fields), strict=True)
    ):
        if listed:
            live[number] = wiring.carries(wiring.links[number])
            continue
        block = slice(offset, offset + sizes[source] * sizes[target])
        matrix = wiring.weights[block].reshape(sizes[target], sizes[source])
        weights[block].reshape(sizes[source], sizes[target])[:] = matrix.T
        live[number] = weights[block].any()
    links = wiring.links[live]
    further = None
    lazy_groups: tuple[int, ...] = ()
    if sparse or wiring.groups["general"].any():
        further = _further_rows(wiring)
        lazy_groups = tuple(k for k in wiring.populations if _is_lazy(wiring, links, k))
    layers, feeds, *needs = _tables(wiring.groups.tobytes(), links.tobytes(), lazy_groups)
    return Plan(layers, feeds, weights, sum(sizes), needs[0], needs[1], needs[2], sparse, further)


def _is_lazy(wiring: Wiring, links: NDArray[np.void], number: int) -> bool:
    """Say whether a group should move only the neurons that an arrival reaches."""
    group, own = wiring.groups[number], links[links["target"] == number]
    if group["epsilon"] or group["winners"]:
        return False
    if group["general"]:  # its neurons would share no propagator
        return True
    if not own["sparse"].any():
        return False
    synapses = arrivals = 0
    for link in own:
        listed = wiring.listed(link)
        synapses += len(listed.sender)
        apart = (np.diff(listed.sender) != 0) | (np.diff(listed.delay) != 0)
        arrivals += 1 + int(apart.sum())
    return bool(synapses < _LAZY_SHARE * group["size"] * arrivals)


def lazy_neurons(further: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the table of lazy neurons at rest, with a row for each unit."""
    rows, units = further.shape
    neurons = aligned_zeros(units * (lazy.FURTHER + rows)).reshape(units, -1)
    neurons[:, lazy.FURTHER :] = further.T
    return neurons


def row_of(slot: Any) -> Any:
    """Return the row of the kernels' cells to which a slot adds."""
    return np.where(slot < FIRST_RECEPTOR, slot, tables.RECEPTORS + 2 * (slot - FIRST_RECEPTOR))


def _further_rows(wiring: Wiring) -> NDArray[np.float64]:
    rows = np.zeros((tables.RECEPTORS + 2 * wiring.groups["receptors"].max(), len(wiring.group_of)))
    for group, p in wiring.populations.items():
        own = rows[:, wiring.groups["start"][group] :][:, : p.size]
        own[tables.LEAK], own[tables.BIAS] = 1 / np.array(p.tau_m or np.inf), p.bias_hz
        own[tables.THETA], own[tables.RESET] = p.threshold, p.reset_potential
        own[tables.PAUSE] = p.refractory
        for k, receptor in enumerate(wiring.receptors[group]):
            own[tables.RECEPTORS + 2 * k + 1] = 1 / (receptor.tau_s or np.inf)
    return rows[tables.CELL_ROWS :]


def _loops(count: int, links: NDArray[np.void]) -> NDArray[np.int32]:
    """Label the groups, so that those which reach each other share a label."""
    ends = links["source"].astype(np.int32), links["target"].astype(np.int32)
    graph = coo_array((np.ones(len(links)), ends), shape=(count, count))
    return connected_components(graph, connection="strong")[1]


def _refuse_instant_loops(groups: NDArray[np.void], links: NDArray[np.void]) -> None:
    instant = links[links["delay"] == 0]
    label = _loops(len(groups), instant)
    looped = instant["target"][label[instant["source"]] == label[instant["target"]]]
    if len(looped):
        raise InputError(
            f"delay: a loop of projections through layer {groups['layer'][looped.min()]} has a "
            'total delay of 0 ms. Give one of them a delay, such as "1 ms".'
        )


@lru_cache(maxsize=256)
def _tables(
    group_bytes: bytes, link_bytes: bytes, lazy_groups: tuple[int, ...]
) -> tuple[bytes, bytes, int, int, int]:
    """Build the tables once for all circuits that differ only in their weights."""
    groups, links = np.frombuffer(group_bytes, GROUP), np.frombuffer(link_bytes, LINK)
    _refuse_instant_loops(groups, links)
    # A layer's heap stands as a copy of one of its sparse links, after all the others.
    listed = links[links["sparse"] > 0]
    parallel = np.unique(listed[["source", "target"]], return_counts=True)[1].max(initial=0)
    waiting = listed[np.unique(listed["target"], return_index=True)[1]]
    waiting["sparse"], waiting["release"] = WAITING, 0
    links = np.concatenate([links, waiting])
    links = links[np.argsort(links["target"], kind="stable")]
    source, target = links["source"], links["target"]

    label = _loops(len(groups), links)
    inner = label[source] == label[target]
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(label.tolist(), ()))
    for before, after in zip(label[source[~inner]], label[target[~inner]], strict=True):
        sorter.add(after, before)
    stage = np.argsort(list(sorter.static_order()))[label]

    layers = np.zeros(len(groups), LAYER)
    for name in set(GROUP.names or ()) & set(LAYER.names or ()):
        layers[name] = groups[name]
    layers["rate"], layers["stage"], layers["lookahead"] = 1 / groups["tau_s"], stage, np.inf
    np.minimum.at(layers["lookahead"], target[inner], links["delay"][inner])
    layers["first_feed"] = np.searchsorted(target, np.arange(len(groups)))
    layers["end_feed"] = np.searchsorted(target, np.arange(len(groups)), side="right")
    layers["boosted"][target[links["slot"] != CURRENT]] = layers["boosted"][
        groups["general"] > 0
    ] = 1
    layers["coupled"] = (groups["epsilon"] > 0) | (groups["winners"] > 0) | layers["boosted"]
    layers["coupled"][target[inner]] = layers["coupled"][groups["reset_every"] > 0] = 1
    layers["next_reset"] = np.where(groups["reset_every"] > 0, groups["reset_every"], np.inf)
    layers["coupled"][groups["silent_until"] > 0] = 1
    layers["lazy"][list(lazy_groups)] = 1
    layers["due"][1:] = np.where((groups["general"] | layers["lazy"])[1:], 0, np.inf)

    feeds = np.zeros(len(links), FEED)
    for name in set(LINK.names or ()) & set(FEED.names or ()):
        feeds[name] = links[name]
    feeds["start"], feeds["size"] = groups["start"][source], groups["size"][source]
    plastic = np.where(links["release"] > 0, feeds["size"], 0)
    feeds["memory"], feeds["arrival"] = np.cumsum(plastic) - plastic, np.inf
    feeds["kind"], feeds["slot"] = links["sparse"], row_of(links["slot"])
    feeds["offset"] = np.where(links["sparse"] == SPARSE, links["row"], links["offset"])
    heaps: Counter[int] = Counter()  # stages run one after another, and so share their heaps
    for number in np.flatnonzero(feeds["kind"] == WAITING):
        feed, target_stage = feeds[number], stage[target[number]]
        feed["start"], feed["size"], feed["memory"], feed["offset"] = -1, 0, 0, heaps[target_stage]
        heaps[target_stage] += 1
    needs = int(plastic.sum()), max(heaps.values(), default=0), int(parallel)
    return layers[np.argsort(stage, kind="stable")].tobytes(), feeds.tobytes(), *needs
