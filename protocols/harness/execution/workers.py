"""Independent pieces of work, spread over local cores."""

import contextlib
import multiprocessing.resource_tracker
import multiprocessing.util
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from types import FrameType
from typing import Any

from joblib import Parallel, delayed, wrap_non_picklable_objects
from joblib.externals.loky.backend import resource_tracker
from joblib.externals.loky.process_executor import TerminatedWorkerError

from spikelemma.circuits.compiled.process import HUGE_PAGES
from spikelemma.circuits.errors import EngineError
from spikelemma.protocols.harness.execution.garbage import collect_seldom


def _unwinding() -> bool:
    """Say whether the interrupted code is already cleaning up after Ctrl-C."""
    error = sys.exception()
    while isinstance(error, Exception):
        error = error.__context__
    return isinstance(error, KeyboardInterrupt | GeneratorExit)


class _Interrupts:
    """A signal waits until the workers have started, and a second does not cut their stop short."""

    def __init__(self) -> None:
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        self._handlers: dict[int, Any] = {
            number: handler for number in numbers if callable(handler := signal.getsignal(number))
        }
        self._held, self._received = True, 0

    def __enter__(self) -> "_Interrupts":
        for number in self._handlers:
            signal.signal(number, self._on_signal)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._held:
            self._received = number
        elif not _unwinding():
            self._handlers[number](number, frame)

    def release(self) -> None:
        self._held = False
        if self._received:
            self._on_signal(self._received, None)


#: Without this, Python puts the working folder first on the path of a process that it starts with
#: -m or -c. A worker would then import that folder's files, which anyone may have sent.
_SAFE_PATH = {"PYTHONSAFEPATH": "1"}

_Variables = Mapping[str, str | None]


def _restore(before: _Variables) -> None:
    for name, value in before.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def _environment_for_workers(jobs: int) -> Iterator[_Variables]:
    """Set the variables that new workers start with, and yield what they were before."""
    before = {name: os.environ.get(name) for name in HUGE_PAGES | _SAFE_PATH}
    if jobs != 1:
        os.environ.update(_SAFE_PATH)
        for name, value in HUGE_PAGES.items():
            os.environ.setdefault(name, value)
    try:
        yield before
    finally:
        _restore(before)


def _start_worker(parent: int, before: _Variables) -> None:
    """End this worker when the process that started it has ended, even by a kill."""
    _restore(before)  # the user's own subprocesses should find what they would
    collect_seldom()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def _deaf_children(jobs: int) -> Iterator[None]:
    """Block SIGINT in this thread. Processes started from it inherit that."""
    if jobs != 1:  # each of these unblocks the signal when it starts, so they go first
        multiprocessing.resource_tracker.ensure_running()
        resource_tracker.ensure_running()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def _quiet_manager() -> Iterator[None]:
    """Hide two reports of loky's manager thread, neither of which means that work was lost.

    It warns when it replaces a worker that has idled for five minutes or grown by 300 MB, as one
    does that loads JAX or compiles. And on a stop it looks up work that it has just dropped.
    """
    report = threading.excepthook

    def unless_dropped_work(failure: threading.ExceptHookArgs) -> None:
        in_manager = failure.thread is not None and failure.thread.name == "ExecutorManagerThread"
        if not (in_manager and failure.exc_type is KeyError):
            report(failure)

    threading.excepthook = unless_dropped_work
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
            yield
    finally:
        threading.excepthook = report


def _call(work: Callable[[Any], Any], item: Any) -> Any:
    """Return joblib's task for `work(item)`, which is pickled as a whole.

    Otherwise joblib would check each array in the item for a memory map, which is slow.
    """
    return delayed(wrap_non_picklable_objects(partial(work, item), keep_wrapper=False))()


def _wait_for_feeder() -> None:
    """Let the thread that fed stopped workers free its semaphores, or loky would report a leak."""
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread":
            thread.join(timeout=1)


@contextlib.contextmanager
def in_workers(
    jobs: int, work: Callable[[Any], Any], items: Iterable[Any]
) -> Iterator[Iterator[Any]]:
    """Start `work` on each item, and yield an iterator of the results as they finish.

    Workers are started deaf to Ctrl-C, so that only this process reports it. Leaving the block
    early stops them, and so does the end of this process.
    """
    with _Interrupts() as interrupts, _quiet_manager(), _environment_for_workers(jobs) as before:
        parallel = Parallel(
            jobs,
            return_as="generator_unordered",
            max_nbytes=None,
            pre_dispatch="8*n_jobs",
            initializer=_start_worker,
            initargs=(os.getpid(), before),
        )
        with _deaf_children(jobs):
            results = parallel(_call(work, item) for item in items)
        try:
            interrupts.release()
            yield results
        except BaseException as error:
            with warnings.catch_warnings(action="ignore"):  # joblib would list the abandoned work
                results.close()
            # Python's exit closes queues at priority 10, and frees semaphores at priority 0.
            # The wait must come between the two.
            multiprocessing.util.Finalize(None, _wait_for_feeder, exitpriority=5)
            if isinstance(error, TerminatedWorkerError):
                raise EngineError(
                    "A worker process was killed, most likely because memory ran out. Use fewer "
                    "--jobs, a smaller circuit or fewer tokens."
                ) from None
            raise
