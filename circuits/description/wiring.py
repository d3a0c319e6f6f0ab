"""A circuit flattened to plain arrays, with its interneurons written out.

Engines and analysis kernels read this, so that each mechanism is described once. Every input
channel and neuron is a *unit* with one index: the channels first, then group after group.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.description.cell_types import local_populations, local_projections
from spikelemma.circuits.description.currents import Background, Current, Noise
from spikelemma.circuits.description.neuron_model import NeuronModel
from spikelemma.circuits.description.pools import pool_projections
from spikelemma.circuits.description.population import (
    Population,
    model_sources,
    synaptic_time,
    varied,
)
from spikelemma.circuits.description.projection import PLASTICITY, THRESHOLD, Projection
from spikelemma.circuits.description.synapses import Synapses
from spikelemma.circuits.description.weights import entries
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.limits import MAX_RECEPTORS, check_limit

INPUT = "input"

#: A group's role: the input, a layer of any cell type, or a layer's `pv` or `sst`.
KINDS = (INPUT, "E", "PV", "SST")
EXCITATORY = KINDS.index("E")

#: What a synapse adds to: the current I, one of the two decaying boosts of the threshold, or from
#: `FIRST_RECEPTOR` on one of its target's `receptors`. Slot 3 is a model's `inhibitory_synapse`.
CURRENT, PV_BOOST, SST_BOOST = range(3)
FIRST_RECEPTOR = 4
_BOOST_RATES = {PV_BOOST: "pv_rate", SST_BOOST: "sst_rate"}

_FOR_EVER = 1e300

#: Times are in ms and rates in 1/ms. A mechanism that is absent has 0 in its fields. A `general`
#: group has a bias, a reset potential, background, further receptors or values for each neuron,
#: and the fields then hold the mean of these.
GROUP = np.dtype(
    [
        *(
            (name, np.int64)
            for name in ("layer", "kind", "start", "size", "cap", "winners", "hold")
        ),
        *((name, np.int32) for name in ("general", "receptors")),
        *((name, np.float64) for name in ("tau_s", "leak", "threshold", "refractory", "epsilon")),
        *((name, np.float64) for name in ("bin", "pv_rate", "sst_rate", "reset_every")),
        *((name, np.float64) for name in ("silent_from", "silent_until")),
    ]
)

#: `offset` is where the link's post x pre matrix starts in `Wiring.weights`. A `release` of 0
#: means a static synapse. The circuit's own projections come first, in order, and are `declared`.
#: A `sparse` link has its list of weights at `offset`, the least of its delays as `delay`, and a
#: row of `Wiring.sparse` for each sender, starting at `row`.
LINK = np.dtype(
    [
        *((name, np.int64) for name in ("source", "target", "offset", "slot", "declared")),
        *((name, np.int32) for name in ("sparse", "row")),
        *((name, np.float64) for name in ("delay", "release", "depression", "facilitation")),
    ]
)


class Receptor(NamedTuple):
    """A further way into a group's neurons.

    It is a current that decays in `tau_s`, or the model's receptor `variable`. If it is `held`, it
    takes the changes of an injected current, which adds to `variable` or else to dV/dt.
    """

    tau_s: float | None = None
    variable: str | None = None
    held: bool = False


class Source(NamedTuple):
    """Something that acts on a slot of a group from outside. `stream` counts the group's own."""

    group: int
    slot: int
    stream: int
    keys: Current | Noise | Background


class Sparse(NamedTuple):
    """The synapses of all sparse links, less those of weight 0, by link, sender and then delay.

    Those of row r run from `first[r]` up to `first[r + 1]`. `sender` and `target` are units,
    `delay` includes the projection's, and `entry` is the place in `Wiring.weights`.
    """

    first: NDArray[np.int64]
    sender: NDArray[np.int32]
    target: NDArray[np.int32]
    weight: NDArray[np.float64]
    delay: NDArray[np.float64]
    entry: NDArray[np.int32]


class Listed(NamedTuple):
    """The synapses of one link, less those of weight 0, with the columns of `Sparse`."""

    sender: NDArray[Any]
    target: NDArray[Any]
    weight: NDArray[np.float64]
    delay: NDArray[np.float64]
    entry: NDArray[Any]


_NO_SPARSE = Sparse._make(
    [np.zeros(1, np.int64), *(np.zeros(0, kind) for kind in ("i4", "i4", "f8", "f8", "i4"))]
)


@dataclass(frozen=True, eq=False)
class Wiring:
    """Groups (the input is group 0), and the links between them with the projection of each.

    `populations` and `receptors` have an entry for every group but the input. `weights` and
    `sparse` are made when first asked for, since the time grid needs neither.
    """

    groups: NDArray[np.void]
    links: NDArray[np.void]
    projections: Sequence[Projection]
    populations: Mapping[int, Population] = field(default_factory=dict)
    receptors: Mapping[int, Sequence[Receptor]] = field(default_factory=dict)
    sources: Sequence[Source] = ()

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """The weights of all links, in one array."""
        return np.concatenate(
            [np.zeros(0), *(entries(p.weights).ravel() for p in self.projections)]
        )

    @cached_property
    def sparse(self) -> Sparse:
        """The synapses of all sparse links."""
        parts = [_NO_SPARSE]
        for link, p in zip(self.links, self.projections, strict=True):
            if isinstance(synapses := p.weights, Synapses):
                senders, targets = self.groups[[link["source"], link["target"]]]
                extra_ms = synapses.delay_ms
                delays = p.delay + (np.zeros(synapses.size) if extra_ms is None else extra_ms)
                order = np.lexsort((synapses.weight, synapses.post, delays, synapses.pre))
                order = order[synapses.weight[order] != 0]
                ends = np.cumsum(np.bincount(synapses.pre[order], minlength=senders["size"]))
                part = Sparse(
                    parts[-1].first[-1] + ends,
                    (senders["start"] + synapses.pre[order]).astype(np.int32),
                    (targets["start"] + synapses.post[order]).astype(np.int32),
                    synapses.weight[order],
                    delays[order],
                    (link["offset"] + order).astype(np.int32),
                )
                parts.append(part)
        return Sparse._make(map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def models(self) -> dict[int, NeuronModel]:
        """The groups whose neuron is not the built-in one."""
        return {group: p.model for group, p in self.populations.items() if p.model}

    @cached_property
    def cell_types(self) -> tuple[str, ...]:
        """The `population` of each group in tables."""
        return (INPUT, *(p.cell_type for p in self.populations.values()))

    @cached_property
    def group_of(self) -> NDArray[np.int64]:
        """The group of each unit."""
        return np.repeat(np.arange(len(self.groups)), self.groups["size"])

    @cached_property
    def counted(self) -> NDArray[np.bool_]:
        """Mark the links of causal sets: not those through which a layer's mechanisms inhibit."""
        kind = self.groups["kind"]
        onto_local = kind[self.links["target"]] > EXCITATORY
        from_layer = kind[self.links["source"]] == EXCITATORY
        return (self.links["declared"] > 0) | (from_layer & onto_local)

    @cached_property
    def repeated(self) -> NDArray[np.bool_]:
        """Mark each of `weights` whose pair of units has another synapse that delivers first."""
        marks = np.zeros(len(self.weights), np.bool_)
        pairs = self.links["source"] * len(self.groups) + self.links["target"]
        ends = np.where(self.counted, pairs, -pairs).tolist()
        sparse = self.links["sparse"].tolist()
        for pair in set(ends):
            if ends.count(pair) > 1 or sparse[ends.index(pair)]:
                listed = [self.listed(self.links[k]) for k, same in enumerate(ends) if same == pair]
                sender, target, _, delay, entry = map(np.concatenate, zip(*listed, strict=True))
                units = target.astype(np.int64) * len(self.group_of) + sender
                order = np.lexsort((delay, units))
                marks[entry[order][1:]] = np.diff(units[order]) == 0
        return marks

    def matrix(self, link: np.void) -> NDArray[np.float64]:
        """Return the weights of a link that is not sparse, post x pre."""
        if link["sparse"]:
            raise TypeError("a sparse link has no matrix")
        post, pre = (self.groups["size"][link[end]] for end in ("target", "source"))
        return self.weights[link["offset"] : link["offset"] + post * pre].reshape(post, pre)

    def span(self, link: np.void) -> slice:
        """Return where a sparse link's synapses are in `sparse`."""
        senders, first = self.groups["size"][link["source"]], self.sparse.first
        return slice(first[link["row"]], first[link["row"] + senders])

    def listed(self, link: np.void) -> Listed:
        """Return a link's synapses, in order of sender, whether it is sparse or not."""
        if link["sparse"]:
            return Listed._make(column[self.span(link)] for column in self.sparse[1:])
        source, target = self.groups[link["source"]], self.groups[link["target"]]
        weights = self.matrix(link).T
        pre, post = np.nonzero(weights)
        entry = link["offset"] + post * source["size"] + pre
        ends = source["start"] + pre, target["start"] + post
        return Listed(*ends, weights[pre, post], np.full(len(pre), link["delay"]), entry)

    def carries(self, link: np.void) -> bool:
        """Say whether a link has any synapse."""
        values = self.sparse.weight[self.span(link)] if link["sparse"] else self.matrix(link)
        return bool(values.any())

    def group(self, layer: int, kind: str = "E") -> int:
        """Return the index of a layer's group of the given kind."""
        match = (self.groups["layer"] == layer) & (self.groups["kind"] == KINDS.index(kind))
        return int(np.flatnonzero(match)[0])

    def name(self, unit: int) -> str:
        """Name a unit in a message."""
        group, kind = self.groups[self.group_of[unit]], self.cell_types[self.group_of[unit]]
        return f"layer {group['layer']}, {kind} neuron {unit - group['start']}"


class _Builder:
    def __init__(self) -> None:
        self.groups: list[dict[str, Any]] = []
        self.links: list[dict[str, Any]] = []
        self.projections: list[Projection] = []
        self.rows = 0
        self.populations: dict[int, Population] = {}
        self.receptors: dict[int, list[Receptor]] = {}
        self.sources: list[Source] = []

    def group(self, layer: int, kind: str, size: int, **fields: Any) -> int:
        start = sum(group["size"] for group in self.groups)
        self.groups.append(
            dict(layer=layer, kind=KINDS.index(kind), start=start, size=size, **fields)
        )
        return len(self.groups) - 1

    def neurons(self, layer: int, kind: str, p: Population) -> int:
        wta, gain, silenced = p.wta, p.gain_control, p.silenced
        group = self.group(
            layer,
            kind,
            p.size,
            tau_s=synaptic_time(p),
            leak=1 / _mean(p.tau_m) if p.tau_m else 0.0,
            refractory=_mean(p.refractory),
            threshold=_mean(p.threshold),
            cap=p.spike_cap,
            reset_every=p.reset_every,
            epsilon=gain and gain.epsilon,
            winners=wta and wta.winners,
            bin=wta and wta.bin,
            hold=wta and wta.losers == "hold",
            general=bool(p.bias_hz or p.reset_potential or p.background or varied(p)),
            silent_from=silenced and silenced.start,
            silent_until=silenced and (_FOR_EVER if silenced.stop is None else silenced.stop),
        )
        self.populations[group], self.receptors[group] = p, []
        return group

    def receptor(self, group: int, receptor: Receptor) -> int:
        if receptor not in (known := self.receptors[group]):
            known.append(receptor)
            what = f"time constants and receptors in {self.populations[group].name!r}"
            check_limit(len(known), MAX_RECEPTORS, what, "Let projections share them.")
        self.groups[group] |= {"general": True, "receptors": len(known)}
        return FIRST_RECEPTOR + known.index(receptor)

    def boost(self, group: int, rate: float) -> int:
        """Return a boost of the threshold that decays at this rate, or take a free one."""
        fields = self.groups[group]
        for slot, name in sorted(_BOOST_RATES.items(), key=lambda one: fields.get(one[1]) != rate):
            if fields.setdefault(name, rate) == rate:
                return slot
        raise InputError(
            f"tau_s: the threshold of {self.populations[group].name!r} is raised with more than "
            "two time constants, counting `pv`, `sst` and `normalisation`. Let them share two."
        )

    def slot(self, group: int, synapse: Projection | Background) -> int:
        tau_s = synapse.tau_s or self.groups[group]["tau_s"]
        if synapse.receptor == THRESHOLD:
            return self.boost(group, 1 / tau_s)
        if synapse.receptor:
            return self.receptor(group, Receptor(variable=synapse.receptor))
        same = tau_s == self.groups[group]["tau_s"]
        return CURRENT if same else self.receptor(group, Receptor(tau_s))

    def outside(self, group: int) -> None:
        """Add a group's noise, background and currents."""
        p = self.populations[group]
        noise = p.noise if p.noise and p.noise.std else None
        given = [noise, *(p.background or ()), *(p.currents or ()), *model_sources(p)]
        for stream, keys in enumerate(given):
            if isinstance(keys, Background):
                self.sources.append(Source(group, self.slot(group, keys), stream, keys))
            elif isinstance(keys, Current | Noise):
                slot = self.receptor(group, Receptor(variable=keys.variable, held=True))
                self.sources.append(Source(group, slot, stream, keys))

    def link(self, p: Projection, index: Mapping[str, int], **fields: Any) -> None:
        source, target = index[p.source], index[p.target]
        fields |= {key: getattr(p, key) for key in PLASTICITY}
        fields |= {"source": source, "target": target, "delay": p.delay}
        fields["offset"] = sum(one.weights.size for one in self.projections)
        if "slot" not in fields:
            fields["slot"] = self.slot(target, p)
        if isinstance(synapses := p.weights, Synapses):
            fields |= {"row": self.rows, "sparse": True}
            self.rows += self.groups[source]["size"]
            if synapses.delay_ms is not None and synapses.weight.any():
                fields["delay"] = p.delay + synapses.delay_ms[synapses.weight != 0].min()
        self.links.append(fields)
        self.projections.append(p)

    def interneurons(self, layer: int, host: Population) -> dict[str, int]:
        """Add a layer's `pv` and `sst`, each of which has a boost of its own."""
        for kind, cells in host.interneurons.items():
            if cells.mode == THRESHOLD:
                self.groups[layer][f"{kind.lower()}_rate"] = 1 / cells.kernel
        local = local_populations(host)
        return {name: self.neurons(layer, p.cell_type, p) for name, p in local.items()}


def _mean(values: float | tuple[float, ...]) -> float:
    return float(np.mean(values)) if isinstance(values, tuple) else values


def _records(rows: list[dict[str, Any]], dtype: np.dtype[np.void]) -> NDArray[np.void]:
    names = dtype.names or ()
    return np.array([tuple([row.get(name) or 0 for name in names]) for row in rows], dtype)


def wire(
    inputs: int, populations: Sequence[Population], projections: Sequence[Projection]
) -> Wiring:
    """Flatten a circuit. Layer k is group k, and local interneurons follow all the layers."""
    builder = _Builder()
    index = {INPUT: builder.group(0, INPUT, inputs, tau_s=1.0, threshold=1.0)}
    index |= {p.name: builder.neurons(layer, "E", p) for layer, p in enumerate(populations, 1)}
    hosts = {layer: p for layer, p in enumerate(populations, 1) if p.pv or p.sst}
    local = {layer: builder.interneurons(layer, host) for layer, host in hosts.items()}
    named = {name: group for groups in local.values() for name, group in groups.items()} | index
    for p in projections:
        builder.link(p, named, declared=True)
    for layer, host in hosts.items():
        for p in local_projections(host):
            boost = PV_BOOST if p.source.endswith("PV") else SST_BOOST
            slot = boost if p.receptor == THRESHOLD else CURRENT
            builder.link(p, local[layer] | {host.name: layer}, slot=slot)
    for p in pool_projections(populations, projections):
        builder.link(p, named)
    for group in builder.populations:
        builder.outside(group)
    tables = _records(builder.groups, GROUP), _records(builder.links, LINK)
    return Wiring(
        *tables, builder.projections, builder.populations, builder.receptors, builder.sources
    )
