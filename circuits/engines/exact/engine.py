"""Run trials on the event-driven kernels, several at a time."""

import math
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import numba

from spikelemma.circuits.engines.contract import Outcome, Task
from spikelemma.circuits.engines.exact.simulator import Simulator

#: Inputs times units, below which a trial is mostly Python, and threads only fight over its lock.
_WORTH_A_THREAD = 2_000

_BATCHES_PER_THREAD = 16


def run(tasks: Sequence[Task], duration: float, dt: float, record: bool) -> list[Outcome]:
    """Simulate each task. Spikes depend neither on `dt`, nor on `record`, nor on the threads.

    A call from the main thread uses up to NUMBA_NUM_THREADS threads. Any other caller is taken to
    be one of several already, and does the work itself.
    """
    cancelled = threading.Event()

    def work(batch: Sequence[Task]) -> list[Outcome]:
        outcomes = []
        for wiring, trials in groupby(batch, lambda task: task.wiring):
            simulator = Simulator(wiring, duration, cancelled)
            outcomes += [simulator.outcome(task, dt, record) for task in trials]
        return outcomes

    threads = _threads(tasks)
    if threads < 2:
        return work(tasks)
    size = math.ceil(len(tasks) / (_BATCHES_PER_THREAD * threads))
    batches = [tasks[first : first + size] for first in range(0, len(tasks), size)]
    with ThreadPoolExecutor(threads, "spikelemma-exact") as pool:
        try:
            return [outcome for outcomes in pool.map(work, batches) for outcome in outcomes]
        finally:
            cancelled.set()


def _threads(tasks: Sequence[Task]) -> int:
    if len(tasks) < 2 or threading.current_thread() is not threading.main_thread():
        return 1
    sample = tasks[:: len(tasks) // 16 + 1]
    work = sum(len(task.channel) * len(task.wiring.group_of) for task in sample)
    if work < _WORTH_A_THREAD * len(sample):
        return 1
    return min(numba.config.NUMBA_NUM_THREADS, len(tasks))
