"""The keys that a hand-written path supports, so that it passes over no other in silence."""

import weakref
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spikelemma.circuits.description.population import PER_NEURON
from spikelemma.circuits.description.value import Value, defaults_of

_CELLS = "size beta mode kernel tau_m tau_s refractory drive release depression facilitation delay"
#: The keys of each class that describe connections and the paper's mechanisms.
_BASIC_KEYS = {
    "Circuit": "inputs populations projections dale",
    "Population": "name size cell_type tau_s tau_m threshold refractory spike_cap gain_control "
    "wta pv sst",
    "Projection": "source target weights delay",
    "Synapses": "shape post pre weight delay_ms",
    "GainControl": "epsilon",
    "WTA": "winners bin losers",
    "PV": _CELLS,
    "SST": f"{_CELLS} pv_inhibition",
}


class Unsupported(NamedTuple):
    """Where a key is, as "circuit.populations.1.noise", and words for what it holds."""

    path: str
    what: str


class Supported:
    """The paper's model, and these further keys of each class. Any other must have its default.

    >>> from spikelemma.circuits import Circuit
    >>> circuit = Circuit.stack(1, [{"size": 1, "weights": [[2.0]], "bias_hz": 5}])
    >>> Supported().first_beyond(circuit)
    Unsupported(path='circuit.populations.1.bias_hz', what='bias_hz = 5.0')
    >>> Supported(Population="bias_hz").first_beyond(circuit) is None
    True
    """

    def __init__(self, *, each_neuron: bool = False, **keys: str) -> None:
        self._each_neuron = each_neuron
        self._found: dict[int, Unsupported | None] = {}  # a search asks of one circuit in each run
        self._keys = {
            kind: {*_BASIC_KEYS.get(kind, "").split(), *keys.get(kind, "").split()}
            for kind in _BASIC_KEYS | keys
        }

    def first_beyond(self, value: Value) -> Unsupported | None:
        """Find the first key of a circuit, or of a part of one, that is not supported."""
        if id(value) not in self._found:
            self._found[id(value)] = next(self._beyond(value, "circuit"), None)
            weakref.finalize(value, self._found.pop, id(value), None)
        return self._found[id(value)]

    def _beyond(self, value: Value, where: str) -> Iterator[Unsupported]:
        supported = self._keys.get(type(value).__name__, ())
        for name, default in defaults_of(type(value)).items():
            given = getattr(value, name)
            if given is default:
                continue
            if name not in supported:
                if isinstance(given, np.ndarray) or given != default:
                    yield Unsupported(f"{where}.{name}", f"{name} = {str(given)[:40]}")
            elif isinstance(given, tuple) and name in PER_NEURON:
                if not self._each_neuron:
                    yield Unsupported(f"{where}.{name}", f"a {name} for each neuron")
            elif isinstance(given, tuple) and given and isinstance(given[0], Value):
                for number, part in enumerate(given, 1):
                    yield from self._beyond(part, f"{where}.{name}.{number}")
            elif isinstance(given, Value):
                yield from self._beyond(given, f"{where}.{name}")
