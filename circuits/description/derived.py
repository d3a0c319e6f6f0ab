"""Keep what engines and measures derive from a wiring, so that a circuit is prepared only once."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

from spikelemma.circuits.description.wiring import Wiring

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

#: Up to this many weights and units, what is derived from a wiring takes under a megabyte.
_SMALL = 10_000


def per_wiring(
    derive: Callable[Concatenate[Wiring, _Arguments], _Result],
) -> Callable[Concatenate[Wiring, _Arguments], _Result]:
    """Cache a function for the two latest large wirings, and for as many small as a sweep has."""
    of_small: Any = lru_cache(maxsize=32)(derive)
    of_large: Any = lru_cache(maxsize=2)(derive)

    @wraps(derive)
    def cached(wiring: Wiring, /, *given: _Arguments.args, **named: _Arguments.kwargs) -> _Result:
        is_small = len(wiring.weights) + len(wiring.group_of) <= _SMALL
        result: _Result = (of_small if is_small else of_large)(wiring, *given, **named)
        return result

    return cached
