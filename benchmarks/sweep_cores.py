"""Time a sweep of 1,000 conditions over weights and seeds, on one core and on two.

    python benchmarks/sweep_cores.py

The circuit and input are the benchmark workload's, cut to 16 tokens. The sweeps share a build cache
that starts empty, and is filled before the clock starts. Each is a new process with a new folder.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workload as w

LAYER = f"[[layers]]\nsize = {w.WIDTH}\n"
CIRCUIT = f"""
inputs = {w.INPUTS}
refractory = "{w.REFRACTORY} ms"
delay = "{w.DELAY} ms"
weights = {{ distribution = "uniform", seed = 0, row_sum = 1.5 }}
{LAYER * w.DEPTH}
"""
COMMAND = [
    sys.executable,
    "-c",
    "from spikelemma.protocols.harness.cli.entry import main; main()",
]


def seconds(folder: Path, weights: int, seeds: int, jobs: int) -> float:
    """Time one `spikelemma sweep`."""
    options = ["--set", f"weights.seed=1..{weights}", "--set", f"stimulus.seed=1..{seeds}"]
    options += ["--jobs", str(jobs), "--out", f"out-{weights}-{jobs}"]
    started = time.perf_counter()
    subprocess.run(
        [*COMMAND, "sweep", "circuit.toml", *options],
        cwd=folder,
        env=os.environ | {"SPIKELEMMA_CACHE": str(folder / "cache")},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.perf_counter() - started


def main() -> None:
    """Print both times, their ratio and the number of builds."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "circuit.toml").write_text(CIRCUIT)
        seconds(folder, 1, 1, 1)
        one, two = (seconds(folder, 40, 25, jobs) for jobs in (1, 2))
        same = len({path.read_bytes() for path in folder.glob("out-40-*/sweep.csv")}) == 1
        builds = len(list((folder / "cache").glob("standalone-*")))
    print(f"1 core {one:.1f} s, 2 cores {two:.1f} s, ratio {one / two:.2f}")
    print(f"builds: {builds}; the two tables are {'the same' if same else 'DIFFERENT'}")


if __name__ == "__main__":
    main()
