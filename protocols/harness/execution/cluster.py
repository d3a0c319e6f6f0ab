"""Independent pieces of work, on a Dask cluster. Workers need no disk in common with the client."""

import contextlib
import uuid
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from spikelemma.circuits import EngineError, InputError
from spikelemma.circuits.errors import needs_extra
from spikelemma.protocols.harness.execution.code import whole_version
from spikelemma.protocols.harness.execution.progress import announce

_CONNECT_SECONDS = 10


def _checked(expected: str, work: Callable[[Any], Any], item: Any) -> Any:
    if whole_version() != expected:
        raise EngineError(
            "A Dask worker has another version of spikelemma, Brian2, NumPy, SciPy, numba or "
            "JAX than this process. Install the same versions on both."
        )
    return work(item)


@contextlib.contextmanager
def on_cluster(
    address: str, work: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Iterator[Any]]:
    """Start `work` on each item, and yield an iterator of the results as they finish.

    Dask gives the work of a lost worker to another. Leaving the block cancels what is left.
    """
    with needs_extra("cluster", "--scheduler"):
        import distributed
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"scheduler: no Dask scheduler answers at {address!r}. Give the address that it "
            "printed, such as tcp://127.0.0.1:8786."
        ) from None
    with client:
        if not client.nthreads():
            announce(f"Waiting for a worker to join {address}.")
        expected = whole_version()
        # In a closure, Dask does not search an item's lists and dicts for tasks of its own.
        futures = [
            client.submit(
                lambda item=item: _checked(expected, work, item), key=f"spikelemma-{uuid.uuid4()}"
            )
            for item in items
        ]
        try:
            yield (
                future.result() for future in distributed.as_completed(futures, loop=client.loop)
            )
        except distributed.KilledWorker:
            raise EngineError(
                "One condition killed several Dask workers, most likely because memory ran out. "
                "Give them more, or use a smaller circuit. Finished work is kept."
            ) from None
