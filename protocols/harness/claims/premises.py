"""The premises that a claim can list. docs/claims.md says how each is checked."""

from spikelemma.analysis.measures import assumptions
from spikelemma.protocols.harness.sweeps.sweep import Premise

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


feed_forward, positive_weights = _part(assumptions.FEED_FORWARD), _part(assumptions.POSITIVE)
positive_feed_forward = feed_forward, positive_weights
margin = _part(assumptions.MARGIN)
no_cap = Premise("no cap", lambda swept: swept.over_layers(swept.layers["spike_cap"].isna(), "all"))

_OTHER_PARTS = (
    assumptions.UNCOUPLED,
    assumptions.CAN_FIRE,
    assumptions.ALL_FIRED,
    assumptions.INSTANT_RESET,
)
assumption_2_1 = (*positive_feed_forward, *map(_part, _OTHER_PARTS))
