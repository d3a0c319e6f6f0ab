"""Each layer of a trial in one row: its parameters, counts, causal sets and margin."""

import math
from typing import Any, NamedTuple

import numpy as np

from spikelemma.analysis.measures.bounds import bound_terms
from spikelemma.analysis.measures.replay import Replay
from spikelemma.circuits.description.derived import per_wiring
from spikelemma.circuits.description.wiring import Wiring
from spikelemma.circuits.units import TIE_MS


class LayerRow(NamedTuple):
    """The columns of `layers.csv`. What a layer lacks, or a silent one cannot show, is NaN."""

    layer: int
    """The layers are numbered from 1."""
    source_layer: int
    """This is the one layer that it hears, by at most one synapse for each pair of neurons. It is 0
    if there is no such layer.
    """
    size: int
    """The layer has this many neurons."""
    refractory_ms: float
    """This is the shortest refractory period among its neurons, which bounds every neuron's count.
    """
    winners: float
    """Its winner-take-all lets this many neurons fire in each bin."""
    bin_ms: float
    """A bin of its winner-take-all lasts this long."""
    epsilon: float
    """This is the constant of its gain control."""
    spike_cap: float
    """Its hard cap lets a neuron fire this many times."""
    PV_spikes: int
    """Its PV cells fired this many spikes."""
    SST_spikes: int
    """Its SST cells fired this many spikes."""
    bins: float
    """This many bins of its winner-take-all began up to its last spike."""
    T_ms: float
    """This is the paper's T: the number of tokens times the interval between them."""
    k_max: int
    """Its busiest neuron fired this many spikes."""
    k_max_within_T: int
    """This is the most spikes that one of its neurons fired up to `T_ms`."""
    max_causal_neurons: float
    """The causal set of one of its spikes has at most this many distinct senders."""
    max_since_reset: float
    """At most this many spikes of a causal set arrived after the neuron's last reset."""
    max_causal_spikes: float
    """This is the size of its largest causal set. A spike's causal set holds the presynaptic spikes
    that arrived at or before it, once for each synapse that they arrived on.
    """
    w_max: float
    """This is the largest absolute weight into the layer."""
    min_margin: float
    """This is the least margin of its spikes. A spike's margin is `tau_s` times the slope at which
    the potential crosses the threshold.
    """
    delta: float
    """This is the paper's delta: the summed weights of a causal set less the threshold, at its
    least over the neurons' first spikes. The margin can vanish while it does not.
    """
    population: str
    """This is the layer's cell type."""
    layer_spikes: int
    """The layer fired this many spikes, not counting those of its `pv` and `sst`."""
    silent_neurons: int
    """This many of its neurons never fired."""
    hears_layers: bool
    """This is false if only the input reaches the layer."""


def largest(values: np.ndarray) -> float:
    """Return the largest value, or NaN if there is none."""
    return float(values.max()) if len(values) else math.nan


def _hears_twice(wiring: Wiring, group: int) -> bool:
    """Say whether a spike can count twice in a causal set, as with a fast and a slow synapse."""
    links = wiring.links[(wiring.links["target"] == group) & (wiring.links["declared"] > 0)]
    if len(links) == 1 and not links[0]["sparse"]:
        return False
    return any(wiring.repeated[wiring.listed(link).entry].any() for link in links)


@per_wiring
def _as_built(wiring: Wiring, layers: int) -> list[dict[str, Any]]:
    """Return each layer's columns that no trial changes."""
    declared = wiring.links[wiring.links["declared"] > 0]
    rows = []
    for number in range(1, layers + 1):
        layer = wiring.populations[number]
        sources = set(declared["source"][declared["target"] == number].tolist())
        heard = sources & set(range(1, layers + 1))
        hears_one = len(sources) == len(heard) == 1 and not _hears_twice(wiring, number)
        row = {
            "layer": number,
            "source_layer": min(heard) if hears_one else 0,
            "size": layer.size,
            "refractory_ms": float(np.min(layer.refractory)),
            "winners": layer.wta.winners if layer.wta else math.nan,
            "bin_ms": float(layer.wta.bin) if layer.wta else math.nan,
            "epsilon": layer.gain_control.epsilon if layer.gain_control else math.nan,
            "spike_cap": layer.spike_cap or math.nan,
            "population": layer.cell_type,
            "hears_layers": bool(heard),
        }
        rows.append(row)
    return rows


def layer_table(replay: Replay, window_ms: float) -> list[LayerRow]:
    """Measure each layer. `window_ms` is the paper's T, within which spikes are also counted."""
    wiring, spikes = replay.wiring, replay.trial.fired
    counts = np.bincount(replay.group, minlength=len(wiring.groups))
    fired = np.bincount(spikes.unit, minlength=len(wiring.group_of))
    early = spikes.unit[spikes.time_ms <= window_ms + TIE_MS]
    fired_early = np.bincount(early, minlength=len(wiring.group_of))
    built = _as_built(wiring, len(replay.recording.circuit.populations))
    rows = []
    for columns, terms in zip(built, bound_terms(replay), strict=True):
        number = columns["layer"]
        own = np.flatnonzero(replay.group == number)
        neurons = wiring.group_of == number
        groups = np.flatnonzero(wiring.groups["layer"] == number)
        by_kind = {wiring.cell_types[group]: counts[group] for group in groups}
        row = LayerRow(
            PV_spikes=by_kind.get("PV", 0),
            SST_spikes=by_kind.get("SST", 0),
            bins=(largest(spikes.time_ms[own]) + TIE_MS) // columns["bin_ms"] + 1,
            T_ms=window_ms,
            k_max=fired[neurons].max(),
            k_max_within_T=fired_early[neurons].max(),
            max_causal_neurons=largest(replay.causal_neurons[own]),
            max_since_reset=largest(replay.since_reset[own]),
            layer_spikes=counts[number],
            silent_neurons=columns["size"] - int(np.count_nonzero(fired[neurons])),
            **columns,
            **terms._asdict(),
        )
        rows.append(row)
    return rows
