"""Installations as clusters have them: shadowed packages, and caches that cannot be written."""

import errno
import importlib
import math
import re
import sys
import tempfile

import pytest
from numba.core import caching

from on_disk import ROOT, edit
from spikelemma.circuits import versions


def install(folder, version, *, code=True, metadata=True):
    folder.mkdir()
    if code:
        (folder / "shadowed").mkdir()
        (folder / "shadowed" / "__init__.py").write_text(f"__version__ = {version!r}")
    if metadata:
        (info := folder / f"shadowed-{version}.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: shadowed\nVersion: {version}\n")
    return folder


@pytest.mark.parametrize(
    ("first", "imported"),
    [({}, "1.0"), ({"metadata": False}, "1.0"), ({"code": False}, "2.0")],
    ids=["installed", "a checkout", "left-over metadata"],
)
def test_of_two_versions_the_one_that_is_imported_is_named(tmp_path, monkeypatch, first, imported):
    monkeypatch.syspath_prepend(install(tmp_path / "second", "2.0"))
    monkeypatch.syspath_prepend(install(tmp_path / "first", "1.0", **first))
    try:
        assert versions.versions_of(["shadowed", "absent"]) == {"shadowed": imported}
    finally:
        sys.modules.pop("shadowed", None)
        versions._version.cache_clear()


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """A function that imports a kernel afresh."""
    (tmp_path / "kernel.py").write_text(
        "from spikelemma.circuits.jit import njit\n"
        "@njit(cache=True, nogil=True)\n"
        "def double(x): return 2 * x\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: importlib.reload(importlib.import_module("kernel")).double
    del sys.modules["kernel"]


def failing(number):
    def fail(*args, **kwargs):  # permissions themselves would not stop root
        raise OSError(number, "cannot write")

    return fail


def test_a_kernel_is_cached_where_it_can_be(kernel):
    assert kernel()(2) == (again := kernel())(2) == 4
    assert again.stats.cache_hits


def test_a_kernel_is_compiled_again_after_a_constant_from_another_file_has_changed(
    kernel, tmp_path, monkeypatch
):
    edit(tmp_path / "kernel.py", "@njit", "from math import tau\n@njit")
    edit(tmp_path / "kernel.py", "2 * x", "tau * x")
    for value in (3.0, 5.0):
        monkeypatch.setattr(math, "tau", value)
        assert kernel()(1) == value


def test_a_kernel_is_compiled_again_after_one_that_it_imports_has_changed(kernel, tmp_path):
    edit(tmp_path / "kernel.py", "@njit", "from callee import factor\n@njit")
    edit(tmp_path / "kernel.py", "2 * x", "factor() * x")
    for value in (3, 50):
        source = f"from numba import njit\n@njit\ndef factor(): return {value}\n"
        (tmp_path / "callee.py").write_text(source)
        assert kernel()(1) == value
        del sys.modules["callee"]


def test_a_kernel_runs_where_no_cache_can_be_made(kernel, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", failing(errno.EROFS))
    with pytest.warns(UserWarning, match="Set NUMBA_CACHE_DIR"):
        assert kernel()(2) == 4


def test_a_kernel_runs_when_the_disk_of_its_cache_is_full(kernel, monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "save", failing(errno.ENOSPC))
    assert kernel()(2) == 4


def test_every_cached_kernel_is_compiled_that_way():
    packages = ("circuits", "analysis", "learning", "protocols")
    sources = {path: path.read_text("utf-8") for p in packages for path in (ROOT / p).rglob("*.py")}
    cached = {path: text for path, text in sources.items() if "cache=True" in text}
    assert cached
    ours = re.compile(r"circuits\.jit import .*\bnjit\b")
    assert [path for path, text in cached.items() if not ours.search(text)] == []
