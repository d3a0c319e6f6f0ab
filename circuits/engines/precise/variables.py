"""The Brian2 variables that a launch fills, in the order in which the binary reads them."""

from typing import Any

import numpy as np

NEURON_COLUMNS: dict[str, Any] = {
    **dict.fromkeys(["leak", "rate", "pv_rate", "sst_rate", "theta_0"], np.float64),
    **dict.fromkeys(["v_safe", "least_divisor", "reset_due"], np.float64),
    **dict.fromkeys(["keep_v", "keep_I", "keep_pv", "keep_sst", "I_to_v"], np.float64),
    **dict.fromkeys(["simple_first", "simple_count", "general_first", "general_count"], np.int32),
    "probed": np.int8,
}
SIMPLE_COLUMNS: dict[str, Any] = dict.fromkeys(["w", "latency", "delay"], np.float64)
GENERAL_COLUMNS: dict[str, Any] = {
    **SIMPLE_COLUMNS,
    **dict.fromkeys(["plastic", "U", "recovery", "forgetting"], np.float64),
    **dict.fromkeys(["slot", "part"], np.int32),
}

#: The fields of `Group` in instep.h.
GROUP_FIELDS = (
    *("start", "size", "cap", "winners", "hold", "trial"),
    *("refractory", "epsilon", "bin", "reset_every", "shift", "end"),
)

#: The fields of `Neurons` in instep.h, which point at the Brian2 variables of the same names.
SOLVER_VARIABLES = (
    *("v", "release", "v_safe", "slack", "t_spike", "reset_due", "inbox"),
    *("v_start", "I_start", "pv_start", "sst_start"),
    *("leak", "rate", "pv_rate", "sst_rate", "theta_0"),
)
