"""Run trials on the standalone binary, as many to a launch as fit."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits import limits
from spikelemma.circuits.engines.contract import Outcome, Task, runaway
from spikelemma.circuits.engines.precise import build, layout, process
from spikelemma.circuits.engines.precise.layout import MS, Block
from spikelemma.circuits.errors import EngineError, StepTooLongError
from spikelemma.circuits.units import TIE_MS

#: The smallest build. Every circuit of up to this many units shares it.
BASE_CAPACITY = 256

#: Firing this fast is not something that a shorter step should be spent on.
_RUNAWAY_INTERVAL_MS = 1e-3


def run(tasks: Sequence[Task], duration: float, dt: float, record: bool) -> Iterator[Outcome]:
    """Simulate each task. A trial's result does not depend on what shares its launch."""
    limits.check_limit(duration / dt, limits.MAX_STEPS, "steps", "Shorten duration or lengthen dt.")
    blocks: list[Block] = []
    used = capacity = 0
    for task in tasks:
        block = Block.of(task.wiring, task.channel, task.time_ms, dt)
        if blocks and used + block.size > capacity:
            yield from _launch(blocks, capacity, duration, dt, record)
            blocks = []
        if not blocks:
            used, capacity = 0, max(BASE_CAPACITY, 1 << (block.size - 1).bit_length())
        blocks.append(block)
        used += block.size
    if blocks:
        yield from _launch(blocks, capacity, duration, dt, record)


def _launch(
    blocks: list[Block], capacity: int, duration: float, dt: float, record: bool
) -> Iterator[Outcome]:
    launch = layout.encode(blocks, capacity, duration, dt, record, limits.MAX_SPIKES)
    done = process.start(build.binary(capacity), launch)
    if done.returncode or done.stderr:
        raise _failure(done.returncode, done.stderr.decode(errors="replace"), blocks, dt)
    spike_index, spike_time, reset_index, reset_time, *traces = layout.decode(done.stdout)
    probed = np.cumsum([0, *(block.neurons for block in blocks)])
    for number, (block, base) in enumerate(zip(blocks, layout.bases_of(blocks), strict=False)):
        v = theta = None
        if record:
            lag = block.shift[block.wiring.group_of[len(block.lanes) :]]
            rows = np.arange(layout.whole_steps(duration, dt))[:, None] + lag
            samples = rows * probed[-1] + probed[number] + np.arange(block.neurons)
            v, theta = (trace[samples] for trace in traces)
        spikes = _block_events(block, spike_index - base, spike_time, duration, dt)
        resets = _block_events(block, reset_index - base, reset_time, duration, dt)
        yield Outcome(*spikes, *resets, v, theta)


def _block_events(
    block: Block, index: NDArray[Any], seconds: NDArray[Any], duration: float, dt: float
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Pick out a block's events, as units of its wiring and on the true clock."""
    inside = (index >= 0) & (index < block.neurons)
    unit = index[inside].astype(np.int64) + len(block.lanes)
    time_ms = seconds[inside] / MS - block.shift[block.wiring.group_of[unit]] * dt
    within = time_ms <= duration + TIE_MS
    return unit[within], time_ms[within]


def _failure(status: int, stderr: str, blocks: list[Block], dt: float) -> EngineError:
    stop = re.match(r"spikelemma-stop (\w+) (\d+) (\S+) (\S+)", stderr)
    if not stop:
        return process.crashed(status, stderr)
    bases = layout.bases_of(blocks)
    number = int(np.searchsorted(bases, int(stop[2]), side="right")) - 1
    block = blocks[number]
    unit = int(stop[2]) - int(bases[number]) + len(block.lanes)
    where = f"{block.wiring.name(unit)} at {float(stop[3]) / MS:.4g} ms"
    interval = float(stop[4]) / MS
    if stop[1] == "budget":
        return runaway(f"a trial passed {limits.MAX_SPIKES:,} spikes ({where})")
    if interval < _RUNAWAY_INTERVAL_MS:
        return runaway(f"{where} fired twice within {interval:.2g} ms")
    decade = 10.0 ** math.floor(math.log10(interval / 2))
    shorter = float(f"{max(k for k in (1, 2, 5) if k * decade <= interval / 1.99) * decade:.1g}")
    return StepTooLongError(
        f"dt: {where} fired twice within {interval:.2g} ms, and a step of {dt:g} ms carries one "
        f'spike. Use dt = "{shorter:g} ms". If this is runaway firing, lower the weights or add a '
        "refractory period or a spike cap.",
        shorter,
    )
