"""The modules that a user keeps beside a protocol's file."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import invalidate_caches
from pathlib import Path


def _forget(folder: Path) -> list[Path]:
    """Drop the modules that were imported from a folder, and return their files."""
    files = []
    for name, module in list(sys.modules.items()):
        home, spec = folder / name.split(".")[0], getattr(module, "__spec__", None)
        places = [spec.origin, *(spec.submodule_search_locations or [])] if spec else []
        if any(f"{place}/".startswith((f"{home}.py/", f"{home}/")) for place in places):
            files.append(getattr(sys.modules.pop(name), "__file__", None))
    return [Path(file) for file in files if file]


@contextmanager
def importing_from(folder: Path | None) -> Iterator[list[Path]]:
    """Let a block import from a folder. The list then holds the files that it imported.

    Those modules are forgotten afterwards. So the next run sees any edit, another folder's modules
    may have the same names, and workers are sent the code itself and need no path to it.
    """
    files: list[Path] = []
    if folder:
        _forget(folder)
        invalidate_caches()
        sys.path.insert(0, str(folder))
    try:
        yield files
    finally:
        if folder:
            files += _forget(folder)
            sys.path.remove(str(folder))
