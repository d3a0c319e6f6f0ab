"""Result folders: each has a manifest, and is changed all at once or not at all."""

import contextlib
import json
import os
import platform
import shutil
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock

from spikelemma.circuits.errors import InputError
from spikelemma.circuits.files.delimited import PathLike, read_text
from spikelemma.circuits.interrupts import interrupts_ignored

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
PREVIOUS = ".previous"

#: `_JOURNAL` lists the entries that are ours while they move, in case the process is killed.
_LOCK, _JOURNAL = ".lock", ".publishing"

_PACKAGES = ("spikelemma", "brian2", "numpy", "scipy", "pandas", "numba", "matplotlib")
_EXTRAS = ("jax", "optax")


def versions_of(packages: Iterable[str]) -> dict[str, str]:
    """Return the versions of those packages that are installed."""
    return {name: found.version for name in packages for found in distributions(name=name)}


def write_manifest(folder: Path, kind: str, kept: Iterable[str] = (), **fields: Any) -> None:
    """Describe a folder.

    `files` lists its entries, and those `kept` from an earlier manifest. `folders` lists the
    entries of any sub-folder that has no manifest of its own. What neither lists is the user's.
    """
    inner = {
        entry.name: sorted(child.name for child in entry.iterdir())
        for entry in sorted(folder.iterdir())
        if entry.is_dir() and not (entry / MANIFEST).exists()
    }
    manifest = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        **fields,
        "versions": {"python": platform.python_version()} | versions_of(_PACKAGES + _EXTRAS),
        "files": sorted({entry.name for entry in folder.iterdir()} - {MANIFEST} | set(kept)),
        **({"folders": inner} if inner else {}),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")


def damaged(folder: Path) -> InputError:
    """Return the error for a manifest that cannot be used."""
    return InputError(
        f"{folder / MANIFEST}: is damaged or not spikelemma's. Restore it, or use another folder."
    )


def _is_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(read_text(folder / MANIFEST))
        format_version = manifest["format_version"]
    except (ValueError, KeyError, TypeError):
        raise damaged(folder) from None
    if isinstance(format_version, int) and format_version > FORMAT_VERSION:
        raise InputError(
            f"{folder / MANIFEST}: has format version {format_version}, and this release reads "
            f"{FORMAT_VERSION}. Upgrade spikelemma."
        )
    inner = manifest.get("folders", {})
    if not (
        format_version == FORMAT_VERSION
        and "kind" in manifest
        and isinstance(inner, dict)
        and all(map(_is_names, [manifest.get("files"), *inner.values()]))
    ):
        raise damaged(folder)
    return dict(manifest)


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    """Read a folder's manifest, which must be of this kind."""
    if not (folder / MANIFEST).is_file():
        raise InputError(
            f"{folder}: has no {MANIFEST}. Give a {kind} folder that spikelemma wrote."
        )
    manifest = _manifest(folder)
    if (found := manifest["kind"]) != kind:
        raise InputError(f"{folder}: is a {found} folder, not a {kind} folder. Use another folder.")
    return manifest


def folder_lock(folder: Path) -> BaseFileLock:
    """Return the lock that is held while a folder changes. Its holder may take it again."""
    return FileLock(folder.resolve() / _LOCK, is_singleton=True)


def _unchanging(folder: Path) -> contextlib.AbstractContextManager[object]:
    """Wait while another process is changing a folder, and keep it waiting in turn."""
    return folder_lock(folder) if os.access(folder / _LOCK, os.W_OK) else contextlib.nullcontext()


def written_files(folder: Path, kind: str) -> list[str]:
    """Return the entries that spikelemma wrote in a folder, which may be new or empty."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file. Give a folder for the results.")
    with _unchanging(folder):
        listed = read_manifest(folder, kind)["files"] if (folder / MANIFEST).exists() else []
        if (folder / _JOURNAL).exists():
            listed += json.loads(read_text(folder / _JOURNAL))
        return sorted(entry.name for entry in folder.glob("*") if entry.name in listed)


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _leaves(path: Path) -> list[Path]:
    children = sorted(path.iterdir()) if _is_folder(path) else []
    return [leaf for child in children for leaf in _leaves(child)] if children else [path]


def _added_files(folder: Path, listed: Collection[str] = ()) -> list[Path]:
    """Find what the user has put, at any depth, in a folder that spikelemma wrote."""
    inner = {}
    if (folder / MANIFEST).exists():
        manifest = _manifest(folder)
        listed, inner = {MANIFEST, *manifest["files"]}, manifest.get("folders", {})
    added = []
    for entry in sorted(folder.iterdir()):
        if entry.name not in listed:
            added += _leaves(entry)
        elif _is_folder(entry):
            added += _added_files(entry, inner.get(entry.name, ()))
    return added


def _foreign(path: Path) -> InputError:
    return InputError(
        f"{path}: exists, and spikelemma did not write it. Move it, or choose another folder for "
        "the results."
    )


def check_replaceable(folder: Path, kind: str, names: Iterable[str]) -> list[Path]:
    """Refuse to go on if writing `names` would replace something that spikelemma did not write.

    Returns the user's files within the sub-folders among `names`, relative to `folder`.
    """
    with _unchanging(folder):
        return _users_files(folder, kind, names)


def _users_files(folder: Path, kind: str, names: Iterable[str]) -> list[Path]:
    written, added = {MANIFEST, *written_files(folder, kind)}, []
    for name in sorted(set(names)):
        entry = folder / name
        if name not in written and os.path.lexists(entry):
            raise _foreign(entry)
        if _is_folder(entry):
            inner = _manifest(folder).get("folders", {}) if (folder / MANIFEST).exists() else {}
            if name not in inner and not (entry / MANIFEST).exists():
                raise InputError(
                    f"{entry}: has lost its {MANIFEST}, so its files cannot be told from yours. "
                    "Move the folder, or choose another one for the results."
                )
            added += _added_files(entry, inner.get(name, ()))
    return [path.relative_to(folder) for path in added]


def _move_all(moves: Iterable[tuple[Path, Path]]) -> None:
    """Make every move whose source exists or, if one fails, none."""
    done = []
    try:
        for source, target in moves:
            if os.path.lexists(source):
                target.parent.mkdir(parents=True, exist_ok=True)
                source.rename(target)
                done.append((source, target))
    except OSError:
        for source, target in reversed(done):
            target.rename(source)
        raise


def _publish(staging: Path, folder: Path, kind: str, outdated: Collection[str]) -> None:
    new = [entry.name for entry in staging.iterdir()]
    names = sorted({*outdated, *new}, key=lambda name: (name == MANIFEST, name))
    added = check_replaceable(folder, kind, names)
    for path in added:
        if os.path.lexists(staging / path):
            raise _foreign(folder / path)
    previous, discarded = folder / PREVIOUS, Path(tempfile.mkdtemp(dir=staging))
    moves = []
    for name in names:
        if name == MANIFEST and not outdated:
            # The folder is only added to, and `.previous` keeps the manifest of what it holds.
            moves.append((folder / name, discarded / name))
        elif os.path.lexists(folder / name):
            moves += [(previous / name, discarded / name), (folder / name, previous / name)]
        moves.append((staging / name, folder / name))
        moves += [(previous / path, folder / path) for path in added if path.parts[0] == name]
    ours = sorted({*written_files(folder, kind), *new} - {MANIFEST})
    (discarded / _JOURNAL).write_text(json.dumps(ours), encoding="utf-8")
    _move_all([(discarded / _JOURNAL, folder / _JOURNAL), *moves])
    (folder / _JOURNAL).unlink()


@contextlib.contextmanager
def publishing(path: PathLike, kind: str, outdated: Collection[str] = ()) -> Iterator[Path]:
    """Yield an empty folder, and on success move its entries into `path`, the manifest last.

    Entries that they replace, and the `outdated` ones, move to `.previous`; the user's files stay
    where they are. After an error or Ctrl-C, `path` is as it was.
    """
    folder = Path(path)
    written_files(folder, kind)
    created, staging = not folder.exists(), folder / f".staging-{uuid.uuid4().hex}"
    try:
        try:
            staging.mkdir(parents=True)
        except OSError as error:
            raise InputError(
                f"{folder}: cannot be written to ({error.strerror}). Choose another folder."
            ) from None
        yield staging
        with folder_lock(folder), interrupts_ignored():
            _publish(staging, folder, kind, outdated)
    finally:
        with interrupts_ignored(), _unchanging(folder):
            shutil.rmtree(staging, ignore_errors=True)
            for made in [folder / PREVIOUS, *([folder] if created else [])]:
                with contextlib.suppress(OSError):  # it holds something
                    made.rmdir()
