"""The tables that the kernels work on, and how the kernels are compiled. Times are in ms.

A neuron's state is its potential v and its charge q = tau_s I, so an arrival adds its weight to q.
A `general` layer has its parameters and further receptors in rows of their own, and takes arrivals
from outside. For a circuit without sparse links or general layers, `sparse` and `outside` are None,
and numba compiles nothing for them.

Indices in the hot loops are unsigned: numba wraps signed ones, which stops loops from vectorising.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.description import wiring
from spikelemma.circuits.jit import njit

Floats: TypeAlias = NDArray[np.float64]
Integers: TypeAlias = NDArray[np.int64]
Table: TypeAlias = NDArray[np.void]
Row: TypeAlias = Any

#: None, or `first`, `target`, `weight` and `delay` of `wiring.Sparse`, and then the heaps.
Sparse: TypeAlias = Any

#: None, or the `INJECTION`s of a trial, by layer and then by time, and the table of lazy neurons.
Outside: TypeAlias = Any

#: A layer's rate, leak, threshold, refractory period and cap, and the share of q that outlasts
#: that period.
Neuron: TypeAlias = tuple[float, float, float, float, float, float]

#: (a, b, k): after some time, v is a v + b q and q is k q.
Propagator: TypeAlias = tuple[float, float, float]

#: A span, its propagator, and the shares of the two boosts that outlast it.
Passage: TypeAlias = tuple[float, Propagator, float, float]

#: The times at which a span starts and ends, and a neuron's q at its end.
Span: TypeAlias = tuple[float, float, float]


def _fields(integers: str, floats: str) -> np.dtype[np.void]:
    whole = [(name, "i8") for name in integers.split()]
    return np.dtype(whole + [(name, "f8") for name in floats.split()], align=True)


#: A group of `Wiring`, and how far it has got. The groups of a loop share a `stage`, and
#: `lookahead` is the shortest delay into this one from its loop. Its state is that at `now`, which
#: is `base` + `elapsed` unrounded, and nothing happens to it before `due`. In the WTA bin that
#: closes at `bin_end`, `taken` places have gone. An uncoupled layer counts its `steps`, and
#: `waking` is the log's first spike whose refractory period it has yet to end. The next reset
#: between tokens comes at `next_reset`. Its injections start at `injection`. A `lazy` layer
#: keeps its state in a table of its own.
LAYER = _fields(
    "start size cap winners hold stage coupled boosted first_feed end_feed taken steps waking "
    "general receptors injection end_injection lazy",
    "rate leak threshold refractory epsilon bin pv_rate sst_rate lookahead "
    "reset_every now base elapsed due bin_end next_reset silent_from silent_until",
)

#: A link of `Wiring`, from the `size` units at `start`. The next spike that it carries is entry
#: `head` of the log and comes at `arrival`; there is none from `stop` on. `memory` is its first
#: row in the table of plastic synapses. A link of the `kind` SPARSE has its first row as `offset`.
#: A layer with such links ends with a feed of the kind WAITING: heap `offset`, of `memory` spikes.
FEED = _fields(
    "start size offset slot memory head stop kind", "delay release depression facilitation arrival"
)
DENSE, SPARSE, WAITING = range(3)

#: The short-term plasticity of one unit's synapses on one link.
SYNAPSE = _fields("", "u spent last")

#: A trial's inputs, the entries in its log, and the work left before the kernel pauses.
TRIAL = _fields("inputs logged stage fuel", "end")

#: The rows of `cells`, which has a column for each unit. A link's slot is the row that it adds to.
#: WON is the end of the last bin that the neuron won, or minus that of one in which it is held.
#: CROSSING is how soon it crosses.
Q, PV, SST = wiring.CURRENT, wiring.PV_BOOST, wiring.SST_BOOST
V, RELEASE, FIRED, WON, CROSSING, V_SPARE, Q_SPARE = range(3, 10)

#: A coupled layer needs no spare rows, and lists the neurons that may cross in one of them.
LISTED = V_SPARE

#: Scratch rows, for sorting up to SORT_MAX spikes, and for the neurons that may fire in a span.
SORT_TIME, SORT_UNIT, _, SORT_KEY = NEAR_TIME, NEAR_V, NEAR_Q, NEAR_STEP = range(10, 14)
SORT_MAX = 128

#: Scratch rows for a batch of arrivals: the time, the start of the weights and the factor on them,
#: and the propagator to the next arrival.
ARRIVAL, ROW, FACTOR, A, B, K = range(14, 20)
BATCH, LEAP = 64, 4
CELL_ROWS, MIN_COLUMNS = 20, SORT_MAX

#: The further rows of a general layer. Each receptor has two from RECEPTORS on: its charge and its
#: rate, or a current that it holds, in Hz, and 0.
LEAK, THETA, RESET, PAUSE, BIAS, RECEPTORS = range(CELL_ROWS, CELL_ROWS + 6)

DONE, PAUSED, FULL = range(3)

NEVER = math.inf

#: The work of one event apart from its loop over neurons, in updates of one neuron.
EVENT_COST = 100

# The kernels allocate nothing, so they do without numba's reference counting, which is atomic.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
cached = njit(cache=True, nogil=True, **_OPTIONS)
inner = njit(no_cpython_wrapper=True, **_OPTIONS)
inline = njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)
