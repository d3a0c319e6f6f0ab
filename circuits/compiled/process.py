"""Run a compiled binary on a launch, as launch.h reads and writes it, and say why it failed."""

import contextlib
import os
import re
import signal
import subprocess
import threading
from collections.abc import Iterable
from pathlib import Path
from subprocess import PIPE
from typing import IO, Any, cast

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.compiled.build import cache_folder
from spikelemma.circuits.errors import EngineError

#: Arrays as `sized` writes them, or parts that are sent as they come: such bytes, or an array.
Launch = bytes | Iterable[bytes | NDArray[Any]]

#: On Linux this gives the heap pages of 2 MB, as NumPy's large arrays have, and keeps arrays of up
#: to 16 MB in it. They then take less time to fill, and to reach at random.
_MALLOC = "hugetlb=1", f"mmap_threshold={2**24}", f"top_pad={2**25}"
HUGE_PAGES = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{one}" for one in _MALLOC)}


class Stopped(Exception):
    """The binary called `stop`, after it had written `arrays`. The caller words the message."""

    def __init__(self, line: re.Match[str], arrays: int) -> None:
        super().__init__(line[0])
        self.reason, self.unit, self.variable = line[1], int(line[2]), int(line[3])
        self.time_ms, self.arrays = float(line[4]), arrays


def sized(*arrays: NDArray[Any]) -> bytes:
    """Return arrays as the binary reads them, each after its length."""
    parts = ((np.int64(array.nbytes).tobytes(), array.tobytes()) for array in arrays)
    return b"".join(part for pair in parts for part in pair)


def _feed(child: subprocess.Popen[bytes], launch: Launch) -> None:
    with contextlib.suppress(BrokenPipeError), cast(IO[bytes], child.stdin) as pipe:
        for part in [launch] if isinstance(launch, bytes) else launch:
            if isinstance(part, bytes):
                pipe.write(part)
            else:
                pipe.writelines([np.int64(part.nbytes).tobytes(), np.ascontiguousarray(part).data])


def _arrays(pipe: Any) -> list[NDArray[np.float64]]:
    """Read each array straight into its place, since a graph may take gigabytes."""
    arrays = []
    while len(length := pipe.read(8)) == 8:
        arrays.append(np.empty(int(np.frombuffer(length, np.int64)[0]) // 8))
        pipe.readinto(arrays[-1])
    return arrays


def run(binary: Path, launch: Launch) -> list[NDArray[np.float64]]:
    """Run a binary to its end, and return the arrays that it wrote. Ctrl-C there is Ctrl-C here."""
    try:
        environment = HUGE_PAGES | dict(os.environ)
        child = subprocess.Popen([binary], stdin=PIPE, stdout=PIPE, stderr=PIPE, env=environment)
    except OSError as error:
        raise EngineError(
            f"Could not start {binary}: {error.strerror}. Delete it, or set SPIKELEMMA_CACHE to a "
            "folder from which programs may run."
        ) from None
    feeder = threading.Thread(target=_feed, args=(child, launch), daemon=True)
    with child:
        try:
            feeder.start()
            arrays = _arrays(child.stdout)
            said = cast(IO[bytes], child.stderr).read().decode(errors="replace").strip()
        except BaseException:
            child.kill()
            raise
        finally:
            feeder.join()
    if child.returncode == -signal.SIGINT:
        raise KeyboardInterrupt
    if stop := re.match(r"spikelemma-stop (\w+) (\d+) (\d+) (\S+)", said):
        raise Stopped(stop, len(arrays))
    if child.returncode or said:
        raise EngineError(
            f"The compiled program ended with status {child.returncode}: "
            f"{said[-500:] or 'no message'}. If memory did not run out, delete {cache_folder()} "
            "and run again."
        )
    return arrays
