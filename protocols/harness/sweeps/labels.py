"""The values of the columns `neuron`, `variant` and `input` that have a fixed meaning."""

NLIF, LIF = NEURONS = "nLIF", "LIF"
CONTROL, AS_GIVEN = "control", "as given"
ORDINARY, SEARCHED, GRAZING, ACROSS = "ordinary", "searched", "grazing", "across pieces"
CONSTRUCTED = "constructed"
BASELINE, MIXED, REFRACTORY = "baseline", "mixed signs", "refractory"
