"""numba's `njit`, with a disk cache that is never the reason why a command fails."""

import contextlib
import hashlib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, is_jitted
from numpy.typing import NDArray

#: In a loop over synapses, a kernel asks for a target's numbers this many synapses ahead.
AHEAD = 6

#: After this many of a spike's synapses, the processor fetches the rest by itself.
FETCHED = 64


def _constants(scope: dict[str, Any]) -> str:
    """Write out the constants of a module, which may have come from another file."""
    kinds = int, float, str, tuple, np.dtype, np.generic
    scope = {name: value for name, value in scope.items() if name[:2] != "__"}
    found = [(name, value) for name, value in scope.items() if isinstance(value, kinds)]
    found += [(name, x.tolist()) for name, x in scope.items() if isinstance(x, np.ndarray)]
    return repr(found)


def _fingerprint(function: Callable[..., Any]) -> str:
    """Identify the source and constants of a kernel's module, and of those it imports from."""
    digest, scopes = hashlib.sha256(), [function.__globals__]
    for scope in scopes:
        digest.update(Path(scope["__file__"]).read_bytes() + _constants(scope).encode())
        for kernel in scope.values():
            if is_jitted(kernel) and all(kernel.py_func.__globals__ is not one for one in scopes):
                scopes.append(kernel.py_func.__globals__)
    return digest.hexdigest()


class _Cache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._as_imported = _fingerprint(function)  # the files may change before the first call

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """numba compiles constants and callees in, but looks for edits only in one file."""
        constants = hashlib.sha256(_constants(self._py_func.__globals__).encode()).hexdigest()
        return *super()._index_key(signature, codegen), self._as_imported, constants

    def save_overload(self, signature: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # the disk is full, or a quota is reached
            super().save_overload(signature, data)


def njit(*functions: Callable[..., Any], **options: Any) -> Any:
    """Compile a function as `numba.njit` does, and cache it only where that can be done."""
    if not functions:
        return lambda function: njit(function, **options)
    (function,), cache = functions, options.pop("cache", False)
    compiled = numba.njit(function, **options)
    if cache:
        try:
            compiled._cache = _Cache(function)  # as numba's own `enable_caching` does
        except RuntimeError:
            warnings.warn(
                "No folder for compiled kernels can be written to, so each run compiles them "
                "again. Set NUMBA_CACHE_DIR to one that can.",
                stacklevel=1,
            )
    return compiled


def aligned_zeros(count: int) -> NDArray[np.float64]:
    """Return zeros that start on a cache line, so that vector loads do not straddle two."""
    padded = np.zeros(count + 8)
    first = -padded.__array_interface__["data"][0] % 64 // 8
    return padded[first : first + count]


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """In a kernel, start to load an entry of a contiguous array into the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind)
        for_reading, in_every_cache, as_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(function, [address, for_reading, in_every_cache, as_data])

    return numba.void(array, index), generate
