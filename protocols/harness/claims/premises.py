"""The premises that a claim can list. docs/claims.md says how each is checked."""

import pandas as pd

from spikelemma.analysis.measures import assumptions
from spikelemma.protocols.harness.sweeps.labels import LIF
from spikelemma.protocols.harness.sweeps.sweep import Premise, Sweep

__all__ = [
    "Premise",
    "assumption_2_1",
    "feed_forward",
    "margin",
    "no_cap",
    "positive_feed_forward",
    "positive_weights",
]


def _part(name: str) -> Premise:
    return Premise(name, lambda swept: [name not in unmet for unmet in swept.unmet])


def _margin_held(swept: Sweep) -> pd.Series:
    """A LIF jumps where its slope vanishes, which the premise on summed weights does not forbid."""
    jump = swept.runs.reindex(columns=["jump"])["jump"].eq(True)
    return (jump & (swept.runs["neuron"] == LIF)) | swept.meets([_part(assumptions.MARGIN)])


feed_forward, positive_weights = _part(assumptions.FEED_FORWARD), _part(assumptions.POSITIVE)
positive_feed_forward = feed_forward, positive_weights
margin = Premise(assumptions.MARGIN, _margin_held)
no_cap = Premise("no cap", lambda swept: swept.over_layers(swept.layers["spike_cap"].isna(), "all"))

_OTHER_PARTS = (
    assumptions.UNCOUPLED,
    assumptions.CAN_FIRE,
    assumptions.ALL_FIRED,
    assumptions.INSTANT_RESET,
)
assumption_2_1 = (*positive_feed_forward, margin, *map(_part, _OTHER_PARTS))
