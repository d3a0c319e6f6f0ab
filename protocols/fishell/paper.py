"""A protocol about the paper: on the nLIF and its leaky twin, with L^S in its tables."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from spikelemma.analysis.evidence.base import CASE
from spikelemma.analysis.measures.assumptions import (
    VANISHING_MARGIN,
    broken_parts,
    unmet_assumptions,
)
from spikelemma.analysis.measures.bounds import log10_layer_bound
from spikelemma.protocols.fishell.terms import TERMS
from spikelemma.protocols.harness.claims.protocol import Paper, Protocol
from spikelemma.protocols.harness.claims.setting_groups import SEARCHES, SEEDED, SEQUENCES
from spikelemma.protocols.harness.claims.tables import varied
from spikelemma.protocols.harness.search.borders import across_pieces
from spikelemma.protocols.harness.sweeps.conditions import Design
from spikelemma.protocols.harness.sweeps.labels import CONDITION, LIF, NLIF
from spikelemma.protocols.harness.sweeps.sweep import Sweep, over_layers

PAPER = Paper(
    "Fishell and Honnuraiah",
    "SNNs Are Not Transformers (Yet): The Architectural Problems for SNNs in Modeling Long-Range "
    "Dependencies",
    "It bounds how sensitive a spiking network is to its input and weights, and derives from that "
    "how many samples the network needs.",
)

#: Why a circuit that fires may still have no row against the bound.
NO_L = (
    "The paper's $L$ has no value here, since it needs one token to fire every layer through "
    "weights that sum to more than the threshold."
)


def with_bound(rows: pd.DataFrame, sweep: Sweep) -> pd.DataFrame:
    """Add to a sweep's runs or pairs the paper's L^S, and the parts of Assumption 2.1 that fail."""
    if rows.empty:
        numbers = dict.fromkeys(["token_spikes", "log10_L", "log10_bound"], np.nan)
        return rows.assign(premises_held=True, unmet="", **numbers)
    keys = [*CONDITION, "seed", "layer"]
    one_token = sweep.first_token[[*keys, "max_causal_spikes", "delta", "k_max"]]
    layers = sweep.layers.merge(
        one_token.drop_duplicates(keys), on=keys, how="left", suffixes=("", "_1")
    )
    known = layers[["max_causal_spikes_1", "w_max", "delta", "delta_1"]].astype(float)
    delta = np.minimum(known["delta"], known["delta_1"])
    each = log10_layer_bound(known["max_causal_spikes_1"], known["w_max"], delta)
    total = over_layers(rows, layers, np.where(np.isnan(each), np.inf, each), "sum")
    log10_L = total.where(np.isfinite(total))
    circuits = [case.circuit for case in rows[CASE]]
    margins = np.fmin(rows["min_margin"], VANISHING_MARGIN)  # so that most runs ask the same
    broken = map(cache(broken_parts), circuits, rows["silent_neurons"], margins)
    return rows.assign(
        premises_held=[not unmet for unmet in map(cache(unmet_assumptions), circuits)],
        unmet=["; ".join(parts) for parts in broken],
        token_spikes=over_layers(rows, layers, layers["k_max_1"].astype(float), "max"),
        log10_L=log10_L,
        log10_bound=rows["S"] * log10_L,
    )


def runs(sweep: Sweep) -> pd.DataFrame:
    """Each row is one run, with what was measured and the paper's bound.

    A run is a condition, seed and length, or an input that a search chose.

    Columns
    -------
    premises_held
        This says whether the circuit is feed-forward, has no negative weight, and has none of
        the keys of a cortical circuit. A leak or the mechanism under test does not count here.
    unmet
        This names the parts of Assumption 2.1 that fail in the run. It also marks a margin under
        1e-4, and each key of a cortical circuit that the paper's model lacks.
    token_spikes
        The first token alone fires a neuron at most this many times.
    log10_L
        This is the logarithm of the paper's L: the product over the layers of its equation 1. It
        takes the causal sets of the first token alone, and the least `delta` of that token and of
        the run. It is empty if a layer is silent.
    log10_bound
        This is the logarithm of the paper's bound L^S.
    """
    return with_bound(sweep.runs, sweep)


def pairs(jumps: Sweep) -> pd.DataFrame:
    """Each row is the worst close pair that a search found in a circuit.

    It has the paper's bound and premises in the same columns as `runs`.
    """
    return with_bound(jumps.pairs, jumps)


def jumps(design: Design) -> Sweep:
    """Search each variant but the control for a jump in the input times."""
    return across_pieces(varied(design))


def about_the_paper(name: str, *, reads: Sequence[str], **keys: Any) -> Protocol:
    """Return a protocol that has the tables above. The paper leaves the LIF as a conjecture.

    It `reads` these settings, beside those of its seeded circuits, sequences and searches.
    """
    keys.setdefault("against_claims", None)
    reads = *SEQUENCES, *SEEDED, *SEARCHES, *reads
    protocol = Protocol(name, paper=PAPER, neurons=(NLIF, LIF), terms=TERMS, reads=reads, **keys)
    protocol.table(runs)
    protocol.table(pairs)
    protocol.sweep(jumps)
    return protocol
