"""The command as a user meets it: the examples, bad input, and Ctrl-C."""

import contextlib
import json
import math
import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest

from on_disk import ROOT, STORED, edit, snapshot
from spikelemma.circuits import EngineError, load_recording
from spikelemma.protocols.harness.cli.names import PROTOCOLS
from spikelemma.protocols.harness.execution.workers import in_workers

SPIKELEMMA = Path(sysconfig.get_path("scripts")) / "spikelemma"
SMALL = "--preset quick --set lengths=1,2 --set seeds=2 --set search_effort=1"
SIMULATE = "simulate circuit.toml spikes.csv --duration '60 ms' --out recording"
RUN = f"run lemma-3.1 {SMALL} --circuit circuit.toml --tokens tokens.csv --jobs 1 --out results"
ENDLESS = "run lemma-3.1 --preset paper --jobs 2 --out results"
#: Only a hung command takes this many seconds.
PATIENCE = 600


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    """A working folder with the examples, an earlier recording and earlier results."""
    folder = shutil.copytree(ROOT / "examples", tmp_path / "desk")
    for name in ("recording", "results"):
        shutil.copytree(STORED / name, folder / name)
    monkeypatch.chdir(folder)
    return folder


@contextlib.contextmanager
def started(arguments, program=(SPIKELEMMA,), **environment):
    """Start a command in a process group of its own, as a terminal does."""
    with subprocess.Popen(
        [*program, *shlex.split(arguments)],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        # A test run in the background has inherited an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            yield process
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise


def succeeds(arguments, program=(SPIKELEMMA,)):
    with started(arguments, program) as process:
        output, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, errors
    return output + errors


def refusal(arguments, **environment):
    """Check that a command fails in one line and changes nothing, and return that line."""
    before = snapshot(Path())
    with started(arguments, **environment) as process:
        _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert errors.startswith("spikelemma: "), errors
    assert errors.count("\n") == 1, errors
    assert snapshot(Path()) == before
    return errors


def test_list_gives_a_line_for_each_protocol_and_imports_nothing_slow():
    lines = succeeds(
        "-X importtime -c 'import spikelemma.protocols.harness.cli.entry as e; e.main()' list",
        [sys.executable],
    ).splitlines()
    imported = {line.split("|")[-1].strip() for line in lines if line.startswith("import time")}
    assert "cyclopts" in imported
    assert not imported & {"numpy", "pandas", "pydantic"}
    assert [line.split(":")[0] for line in lines if not line.startswith("import time")] == list(
        PROTOCOLS
    )


@pytest.mark.slow
def test_list_with_a_name_gives_its_claims_and_settings():
    assert {"3.3-margin", "lengths", "quick"} <= set(words := succeeds("list Lemma-3.3").split())
    assert "3.1-count" not in words
    assert "shattering.sizes" in succeeds("list shattering")
    assert "linear-L" in succeeds("list own_protocol.py")
    assert "Did you mean 'lemma-3.3'" in refusal("list lemma3.3")


@pytest.mark.slow
def test_simulate_and_analyse_the_example(desk):
    assert ".previous" in succeeds(SIMULATE)
    spikes = pd.read_csv("recording/spikes.csv")
    assert list(spikes) == ["trial", "layer", "population", "neuron", "time_ms"]
    assert set(spikes["trial"]) == {0, 1}
    # Until it first fires, neuron 0 has V = sum of w (1 - exp(-(t - arrival) / 5 ms)).
    charge = 0.9 * math.exp(2 / 5) + 0.4 * math.exp(3.5 / 5) + 0.1 * math.exp(5 / 5)
    assert spikes.iloc[0].tolist() == [0, 1, "E", 0, pytest.approx(5 * math.log(charge / 0.4))]

    assert "causal_sets.csv" in succeeds("analyse recording")
    assert pd.read_csv("recording/causal_sets.csv")[list(spikes)].equals(spikes)
    assert len(pd.read_csv("recording/sensitivity.csv")) == (spikes["layer"] == 2).sum()
    assert len(load_recording("recording").spikes) == len(spikes)
    assert snapshot(desk / "recording" / ".previous") == snapshot(STORED / "recording")


@pytest.mark.slow
def test_the_example_script_draws_its_figure(desk):
    assert "l1_times" in succeeds("simulate_and_plot.py", [sys.executable])
    assert (desk / "example.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_plain_script_adds_to_version_1_results(desk):
    script = [sys.executable, ROOT / "protocols" / "lemma_3_1.py"]
    options = RUN.removeprefix("run lemma-3.1") + " --claim 3.1-count --claim 3.1-count-corrected"
    assert "3.1-count-corrected" in succeeds(options, script)

    claims, old = (pd.read_csv(root / "results" / "claims.csv") for root in (desk, STORED))
    assert claims["claim"].iloc[0] == "3.1-count"
    assert claims[list(old)].iloc[-1].dropna().to_dict() == old.iloc[0].dropna().to_dict()
    assert snapshot(desk / "results" / "lemma-3.4") == snapshot(STORED / "results" / "lemma-3.4")
    manifest = json.loads((desk / "results" / "manifest.json").read_text())
    assert {"lemma-3.1", "lemma-3.4", "overview.pdf"} <= set(manifest["files"])
    assert manifest["configuration"]["tokens"]["shape"] == [32, 3]


@pytest.mark.slow
def test_results_of_a_later_format_are_refused(desk):
    edit(desk / "results" / "manifest.json", '"format_version": 1', '"format_version": 2')
    assert "Upgrade spikelemma" in refusal(RUN)


@pytest.mark.slow
def test_a_missing_compiler_says_what_to_install(tmp_path):
    errors = refusal(RUN, PATH=str(tmp_path), CXX="", SPIKELEMMA_CACHE=str(tmp_path / "cache"))
    assert "needs a C++ compiler" in errors
    assert "apt install g++" in errors


@pytest.mark.slow
def test_a_limit_on_file_size_is_named_with_the_folder_and_the_remedy():
    succeeds(SIMULATE)  # so that the build is cached
    limited = ["sh", "-c", 'ulimit -f 8; exec "$0" "$@"', SPIKELEMMA]
    errors = refusal(f"{SIMULATE} --record", program=limited)
    assert "recording: cannot be written to (File too large)" in errors
    assert "ulimit -f" in errors


def test_a_duration_without_a_unit_is_refused():
    assert 'duration: 60 has no unit. Write a time with its unit, such as "60 ms"' in refusal(
        SIMULATE.replace("'60 ms'", "60")
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "name", "old", "new", "cause"),
    [
        (RUN, "circuit.toml", '"2 ms"', "2", "refractory: 2 has no unit"),
        (
            SIMULATE,
            "weights.csv",
            "0.7,-0.2,0.8\n",
            "",
            "are 3 x 3, but must be post x pre: 4 rows",
        ),
        (SIMULATE, "weights.csv", "1.2", "NaN", "weights.csv, line 4: column 3 is 'NaN'"),
        (RUN, "tokens.csv", "x,y,z\n", "x,y,z\nnan,0,0\n", "tokens.csv, line 2: column 1 is 'nan'"),
        (RUN, "circuit.toml", "threshold = 1.0", "threshold = 1e6", "silent: layer 1 never fired"),
    ],
    ids=["no unit", "wrong shape", "NaN weight", "NaN token", "silent"],
)
def test_a_faulty_file_is_named_and_earlier_results_stay(desk, command, name, old, new, cause):
    edit(desk / name, old, new)
    assert cause in refusal(command)


RUNAWAY = "Runaway firing: a trial passed 5,000,000 spikes (layer 1, E"


@pytest.fixture
def runaway(desk):
    edit(desk / "circuit.toml", '"2 ms"', '"0 ms"')
    edit(desk / "weights.csv", "0.9", "1e9")


@pytest.mark.slow
def test_runaway_firing_is_named_and_the_earlier_recording_stays(runaway):
    assert RUNAWAY in refusal(SIMULATE)


@pytest.mark.slow
def test_runaway_firing_is_named_in_a_run_and_its_other_variants_are_judged(runaway):
    assert "Left out: control" in succeeds(f"{RUN} --claim 3.1-count-corrected --set lengths=1")
    row = pd.read_csv("results/claims.csv").iloc[0]
    assert row[["verdict", "variant"]].tolist() == ["consistent", "refractory 3 ms"]
    assert RUNAWAY in row["note"]
    assert snapshot(Path("results/lemma-3.4")) == snapshot(STORED / "results" / "lemma-3.4")


@pytest.mark.slow
def test_a_silent_recording_is_saved_with_a_warning_and_is_not_analysed(desk):
    edit(desk / "circuit.toml", "threshold = 1.0", "threshold = 1e6")
    assert "Warning: layer 1 is silent" in succeeds(SIMULATE)
    assert "The network is silent" in refusal("analyse recording")


def wait_for_line(process, text):
    assert any(text in line for line in process.stderr), f"ended before it printed {text!r}"


def interrupt(process):
    """Press Ctrl-C. The pipes close only once every worker and compiler has ended too."""
    os.killpg(process.pid, signal.SIGINT)
    _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 130, errors
    assert errors.endswith("spikelemma: interrupted. Earlier results are unchanged.\n"), errors
    assert "Traceback" not in errors, errors
    assert "Warning" not in errors
    assert snapshot(Path("results")) == snapshot(STORED / "results")


@pytest.mark.parametrize("module", ["cyclopts", "numpy"])
def test_ctrl_c_at_start_up(module):
    with started(ENDLESS, PYTHONPROFILEIMPORTTIME="1") as process:
        wait_for_line(process, f" {module}.")
        interrupt(process)


@pytest.mark.slow
def test_ctrl_c_during_the_build(tmp_path):
    sign, cache, compiler = (tmp_path / name for name in ("compiling", "cache", "compiler.py"))
    compiler.write_text(f"import signal\nopen({str(sign)!r}, 'w').close()\nsignal.pause()\n")
    slow = shlex.join([sys.executable, str(compiler)])
    with started(ENDLESS, CXX=slow, SPIKELEMMA_CACHE=str(cache)) as process:
        while not sign.exists():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        interrupt(process)
    assert not list(cache.glob("standalone-*"))


@pytest.mark.slow
def test_ctrl_c_during_a_sweep_with_workers():
    with started(ENDLESS) as process:
        wait_for_line(process, "lemma-3.1: ")
        while not any(Path("results").glob(".staging-*/new/lemma-3.1")):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        interrupt(process)


def descendants_once(process, name, count):
    """Wait until a command has `count` descendants with this in their program's name."""
    while True:
        assert process.poll() is None, process.stderr.read()
        with contextlib.suppress(psutil.Error):
            family = psutil.Process(process.pid).children(recursive=True)
            if sum(name in "".join(one.cmdline()[:1]) for one in family) >= count:
                return family
        time.sleep(0.05)


def assert_ended(family):
    def lives(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    deadline = time.monotonic() + 20  # far less than the work would take
    while alive := list(filter(lives, family)):
        assert time.monotonic() < deadline, [one.cmdline() for one in alive]
        time.sleep(0.05)


LONG = {
    "simulate": ("simulate wide.toml spikes.csv --duration '9900 s' --out recording", 1),
    "sweep": ("sweep wide.toml --set 'stimulus.tail=9900 s,9800 s' --jobs 2 --out sweep", 2),
}


@pytest.fixture
def wide(desk):
    layer = 'size = 240\npv = {}\nweights = { distribution = "uniform", seed = 0 }'
    (desk / "wide.toml").write_text(f"inputs = 3\n[[layers]]\n{layer}")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "send"), [("simulate", os.kill), ("sweep", os.kill), ("sweep", os.killpg)]
)
def test_sigterm_stops_a_command_and_all_that_it_started(wide, command, send):
    before = snapshot(Path())
    with started(LONG[command][0]) as process:
        family = descendants_once(process, "standalone-", LONG[command][1])
        send(process.pid, signal.SIGTERM)
        _, errors = process.communicate(timeout=PATIENCE)
        assert_ended(family)
    assert (process.returncode, errors) == (
        143,
        "spikelemma: interrupted by SIGTERM. No result is lost.\n",
    )
    assert snapshot(Path()) == before


@pytest.mark.slow
def test_sigterm_stops_the_compiler_and_clears_its_project(tmp_path):
    slow = shlex.join(["sh", "-c", "sleep 600; true"])
    with started(SIMULATE, CXX=slow, SPIKELEMMA_CACHE=str(tmp_path / "cache")) as process:
        family = descendants_once(process, "sleep", 1)
        process.terminate()
        assert process.wait(PATIENCE) == 143
        assert_ended(family)
    assert [entry.suffix for entry in (tmp_path / "cache").iterdir()] == [".lock"]


@pytest.mark.slow
def test_workers_and_binaries_end_with_a_script_that_is_killed(wide):
    script = (
        "from spikelemma.protocols import sweep\n"
        "sweep('wide.toml', {'stimulus.tail': '9900 s,9800 s'}, jobs=2)"
    )
    with started("", [sys.executable, "-c", script]) as process:
        family = descendants_once(process, "standalone-", 2)
        process.kill()
        assert_ended(family)


WORKERS_THAT_GROW = """
import os, time
from joblib.externals.loky import process_executor
from spikelemma.protocols.harness.execution.workers import in_workers

def work(_):
    process_executor._MAX_MEMORY_LEAK_SIZE = -1e12  # any growth is too much
    process_executor._MEMORY_LEAK_CHECK_DELAY = 0
    time.sleep(0.3)
    return os.getpid()

with in_workers(2, work, range(5)) as results:
    workers = list(results)
print(len(workers), len(set(workers)) > 2)
"""


@pytest.mark.slow
def test_a_worker_that_is_replaced_for_its_size_loses_no_work_and_prints_nothing():
    assert succeeds("", [sys.executable, "-c", WORKERS_THAT_GROW]) == "5 True\n"


PRESSED_WHILE_WORKERS_START_AND_STOP = """
import os, signal, time
from spikelemma.protocols.harness.execution.workers import in_workers

def items():
    yield from [0] * 4
    os.killpg(0, signal.SIGINT)
    yield 60

try:
    with in_workers(2, time.sleep, items()) as results:
        list(results)
except KeyboardInterrupt:
    print("not lost")

try:
    with in_workers(2, abs, [1]) as results:
        list(results)
        try:
            signal.raise_signal(signal.SIGINT)
        finally:
            signal.raise_signal(signal.SIGINT)
            print("cleaned up")
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.slow
def test_ctrl_c_is_not_lost_while_workers_start_and_a_second_spares_the_clean_up():
    program = [sys.executable, "-c", PRESSED_WHILE_WORKERS_START_AND_STOP]
    assert succeeds("", program).splitlines() == ["not lost", "cleaned up", "stopped"]


STOPPED_WITH_WORK_QUEUED = """
import contextlib, time
from spikelemma.protocols.harness.execution.workers import in_workers

for _ in range(5):  # loky stumbles in only some such stops
    with contextlib.suppress(KeyboardInterrupt), in_workers(2, time.sleep, [60] * 40):
        raise KeyboardInterrupt
"""


@pytest.mark.slow
def test_workers_that_are_stopped_with_work_queued_print_nothing():
    assert succeeds("", [sys.executable, "-c", STOPPED_WITH_WORK_QUEUED]) == ""


SLOW_FEEDER = """
import contextlib, time
from joblib.externals.loky.backend.queues import Queue
from spikelemma.protocols.harness.execution.workers import in_workers

def feed(*arguments, usual=Queue._feed):
    usual(*arguments)
    time.sleep(0.3)
    print("fed")

Queue._feed = staticmethod(feed)
with contextlib.suppress(KeyboardInterrupt), in_workers(2, time.sleep, [0, 0, 60, 60]) as results:
    next(results)
    raise KeyboardInterrupt
"""


@pytest.mark.slow
def test_the_exit_after_a_stop_waits_for_the_thread_that_frees_semaphores():
    assert succeeds("", [sys.executable, "-c", SLOW_FEEDER]) == "fed\n"


@pytest.mark.slow
@pytest.mark.parametrize("own", [None, "glibc.malloc.arena_max=3"])
def test_workers_start_with_a_tuned_heap_unless_the_user_has_tuned_it(monkeypatch, own):
    def environments(_):
        return psutil.Process().environ(), dict(os.environ)

    name = "GLIBC_TUNABLES"
    monkeypatch.delenv(name, raising=False)
    if own:
        monkeypatch.setenv(name, own)
    with in_workers(2, environments, [0]) as results:
        ((started, handed_on),) = results
    assert started[name].startswith(own or "glibc.malloc.hugetlb=1")
    assert handed_on.get(name) == own
    assert os.environ.get(name) == own


@pytest.mark.slow
def test_a_worker_that_dies_gives_a_message():
    with (
        pytest.raises(EngineError, match="worker process was killed"),
        in_workers(2, os._exit, [1]) as results,
    ):
        list(results)
