"""Start a compiled Brian2 binary, and say why it failed."""

import signal
import subprocess
from pathlib import Path

from spikelemma.circuits.engines.precise.build import cache_folder
from spikelemma.circuits.errors import EngineError


def start(binary: Path, launch: bytes) -> subprocess.CompletedProcess[bytes]:
    """Run a binary to its end on one launch. Ctrl-C in the binary is Ctrl-C here."""
    try:
        done = subprocess.run([binary], input=launch, capture_output=True, check=False)
    except OSError as error:
        raise EngineError(
            f"Could not start {binary}: {error.strerror}. Delete it, or set SPIKELEMMA_CACHE to a "
            "folder from which programs may run."
        ) from None
    if done.returncode == -signal.SIGINT:
        raise KeyboardInterrupt
    return done


def crashed(status: int, stderr: str) -> EngineError:
    """Return the error for a binary that ended without naming a reason of ours."""
    return EngineError(
        f"Brian2's binary ended with status {status}: {stderr.strip()[-500:] or 'no message'}. "
        f"If memory did not run out, delete {cache_folder()} and run again."
    )
