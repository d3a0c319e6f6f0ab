"""Finished work, kept by its content, so that a run does only what is missing.

An entry is one compressed JSON file, written under a temporary name and then renamed. So a killed
run leaves whole entries only, and runs can share a store without a lock.
"""

import gzip
import json
import uuid
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from spikelemma.circuits.errors import DiskError
from spikelemma.circuits.files.moves import check_within
from spikelemma.protocols.harness.execution.code import code_digest
from spikelemma.protocols.harness.execution.content import digest
from spikelemma.protocols.harness.execution.sources import core_version

FOLDER = ".store"
FORMAT_VERSION = 1


def keys_of(function: Callable[..., object], calls: Sequence[tuple[object, ...]]) -> list[str]:
    """Name each call by the code of its function, and the classes and content of its arguments."""
    known: dict[int, tuple[object, bytes]] = {}  # holding each value keeps its id its own

    def code_of(value: object) -> bytes:
        if id(value) not in known:
            known[id(value)] = value, code_digest(value)
        return known[id(value)][1]

    code = code_of(function)
    shared: dict[int, tuple[object, bytes]] = {}
    keys = []
    for call in calls:
        arguments = [digest(argument, code_of, shared) for argument in call]
        keys.append(digest([code, *arguments]).hex()[:32])
    return keys


class Store:
    """Entries under a results folder or, without one, in memory."""

    def __init__(self, results: Path | None = None) -> None:
        self._memory: dict[str, Any] = {}
        self._folder = results and results / FOLDER / f"{FORMAT_VERSION}-{core_version()}"
        if results and self._folder:
            check_within(results, self._folder.relative_to(results))

    def get(self, key: str) -> Any:
        """Return an entry, or None if it is missing or damaged."""
        if not self._folder:
            return self._memory.get(key)
        try:
            return json.loads(gzip.decompress((self._folder / f"{key}.json.gz").read_bytes()))
        except (FileNotFoundError, gzip.BadGzipFile, zlib.error, EOFError, ValueError):
            return None

    def put(self, key: str, entry: Any) -> None:
        """Keep an entry."""
        if not self._folder:
            self._memory[key] = entry
            return
        partial = self._folder / f"{uuid.uuid4().hex}.partial"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(gzip.compress(json.dumps(entry).encode(), compresslevel=1))
            partial.replace(self._folder / f"{key}.json.gz")
        except OSError as error:
            if partial.exists():
                partial.unlink()
            raise DiskError(error.errno, error.strerror, str(self._folder.parents[1])) from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Store, ()  # workers return their results, and may not see this disk
