"""Lay trials out side by side in the one NeuronGroup, as the bytes that the binary reads.

Brian2 delivers a spike in the next step at the earliest. To allow shorter delays, zero included,
a group's clock runs a whole number of steps behind those of its sources: its `shift`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import exprel

from spikelemma.circuits.description.wiring import CURRENT, Wiring
from spikelemma.circuits.engines.precise.variables import (
    GENERAL_COLUMNS,
    GROUP_FIELDS,
    NEURON_COLUMNS,
    SIMPLE_COLUMNS,
)
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.limits import MAX_DELAY_STEPS, MAX_NEURONS, MAX_SYNAPSES, check_limit
from spikelemma.circuits.units import TIE_MS

MS = 1e-3

#: NEVER in instep.h.
_NEVER = 1e300

#: A delay between two whole steps ends in either of two steps, so it is laid out as two synapses.
#: Each delivers only the spikes that arrive in its own step.
WHOLE, EARLY, LATE = range(3)

Columns = dict[str, NDArray[Any]]


def whole_steps(span: Any, dt: float) -> Any:
    """Count the steps that fit in `span`, forgiving rounding."""
    return np.floor(span / dt + 1e-9).astype(np.int64)


def _least_lags(links: NDArray[np.void], groups: int, dt: float) -> NDArray[np.int64] | None:
    """Do `shifts`, or return None if some loop has fewer steps of delay than it has links."""
    needed = 1 - whole_steps(links["delay"], dt)
    shift = np.zeros(groups, np.int64)
    for _ in range(groups):
        before = shift.copy()
        np.maximum.at(shift, links["target"], shift[links["source"]] + needed)
        if (shift == before).all():
            return shift
    return None


def shifts(wiring: Wiring, dt: float) -> NDArray[np.int64]:
    """Return the least lag of each group, in steps, that makes every delay at least one step."""
    links, groups = wiring.links, len(wiring.groups)
    longest = max(links["delay"].max(initial=0), wiring.sparse.delay.max(initial=0))
    check_limit(longest / dt, MAX_DELAY_STEPS, "steps in a delay", "Use a longer dt.")
    links = links[np.array([wiring.carries(link) for link in links], bool)]
    if (shift := _least_lags(links, groups, dt)) is not None:
        return shift
    shorter = (dt / k for k in (2, 5, 10, 20, 50, 100, 200, 500, 1000))
    enough = next((step for step in shorter if _least_lags(links, groups, step) is not None), None)
    raise InputError(
        f"delay: a loop of projections or interneurons is faster than dt = {dt:g} ms can follow. "
        "Give each synapse in the loop a delay of at least dt"
        + (f', or use dt = "{enough:g} ms".' if enough else ".")
    )


@dataclass(frozen=True, eq=False)
class Block:
    """One trial's place in a launch: its neurons first, then one unit for each input lane.

    A unit carries one spike per step, so a channel that is faster takes several lanes in turn.
    """

    wiring: Wiring
    shift: NDArray[np.int64]
    lanes: NDArray[np.int64]
    input_lane: NDArray[np.int64]
    input_ms: NDArray[np.float64]

    @classmethod
    def of(
        cls, wiring: Wiring, channel: NDArray[np.int64], time_ms: NDArray[np.float64], dt: float
    ) -> "Block":
        """Lay out one trial, whose input spikes are sorted by time."""
        order = np.argsort(channel, kind="stable")
        channel, time_ms = channel[order], time_ms[order]
        apart = channel * (time_ms.max(initial=0) + 4 * dt) + time_ms
        position = np.arange(len(channel))
        lanes = np.ones(wiring.groups["size"][0], np.int64)
        np.maximum.at(lanes, channel, np.searchsorted(apart, apart + 1.01 * dt) - position)
        fix = "Input spikes crowd into single steps; use a shorter dt."
        check_limit(lanes.sum(), MAX_NEURONS, "input lanes", fix)
        links, senders = wiring.links, wiring.sparse.sender
        fan_out = wiring.groups["size"][links["target"][links["source"] + links["sparse"] == 0]]
        listed = lanes[senders[senders < len(lanes)]].sum()
        check_limit(lanes.sum() * fan_out.sum() + listed, MAX_SYNAPSES, "input synapses", fix)
        lane = (np.cumsum(lanes) - lanes)[channel] + position % lanes[channel]
        return cls(wiring, shifts(wiring, dt), lanes, lane, time_ms)

    @property
    def neurons(self) -> int:
        """The number of neurons. Neuron k is the wiring's unit k + channels."""
        return len(self.wiring.group_of) - len(self.lanes)

    @property
    def size(self) -> int:
        """The number of units taken in the NeuronGroup."""
        return self.neurons + int(self.lanes.sum())


def _neurons(block: Block, dt: float, record: bool) -> Columns:
    groups = block.wiring.groups
    rate, leak = 1 / groups["tau_s"], groups["leak"]
    least_divisor = np.sqrt(np.where(groups["epsilon"] > 0, groups["epsilon"], 1))
    first_reset = (block.shift * dt + groups["reset_every"] - TIE_MS) * MS
    by_group = {
        "rate": rate / MS,
        **{name: groups[name] / MS for name in ("leak", "pv_rate", "sst_rate")},
        "theta_0": groups["threshold"],
        "least_divisor": least_divisor,
        "v_safe": least_divisor * groups["threshold"],
        "reset_due": np.where(groups["reset_every"] > 0, first_reset, _NEVER),
        "keep_v": np.exp(-leak * dt),
        "keep_I": np.exp(-rate * dt),
        "keep_pv": np.exp(-groups["pv_rate"] * dt),
        "keep_sst": np.exp(-groups["sst_rate"] * dt),
        "I_to_v": MS * dt * np.exp(-np.minimum(rate, leak) * dt) * exprel(-abs(rate - leak) * dt),
        "probed": (groups["layer"] > 0) & record,
    }
    group = np.zeros(block.size, np.int64)
    group[: block.neurons] = block.wiring.group_of[len(block.lanes) :]
    return {name: values[group] for name, values in by_group.items()}


def _groups(block: Block, base: int, number: int, duration: float, dt: float) -> NDArray[Any]:
    groups, shift = block.wiring.groups[1:], block.shift[1:] * dt
    fields = {
        **{name: groups[name] for name in ("size", "cap", "winners", "hold", "epsilon")},
        "start": base + groups["start"] - len(block.lanes),
        "trial": np.full(len(groups), number),
        "refractory": groups["refractory"] * MS,
        "bin": groups["bin"] * MS,
        "reset_every": groups["reset_every"] * MS,
        "shift": shift * MS,
        "end": (shift + duration + dt / 2) * MS,
    }
    return np.column_stack([fields[name] for name in GROUP_FIELDS]).astype(np.float64)


def _sparse_synapses(
    block: Block, link: np.void, base: int, dt: float
) -> tuple[list[Columns], list[Columns]]:
    """Do `_synapses` for a sparse link, in which each synapse has a delay of its own."""
    sparse, span, lanes = block.wiring.sparse, block.wiring.span(link), block.lanes
    members = np.arange(span.start, span.stop)
    pre = base + sparse.sender[members] - len(lanes)
    if link["source"] == 0:
        copies = lanes[sparse.sender[members]]
        members = members.repeat(copies)
        lane = np.arange(len(members)) - (np.cumsum(copies) - copies).repeat(copies)
        pre = base + block.neurons + (np.cumsum(lanes) - lanes)[sparse.sender[members]] + lane
    latency = (
        sparse.delay[members] + (block.shift[link["target"]] - block.shift[link["source"]]) * dt
    )
    steps = whole_steps(latency, dt)
    whole = latency / dt - steps < 1e-9
    common: Columns = {
        "pre": pre,
        "post": base + sparse.target[members] - len(lanes),
        "w": sparse.weight[members],
        "latency": latency * MS,
        "delay": (steps - 1) * dt * MS,
    }
    simple = {name: column[whole] for name, column in common.items()}
    split: dict[str, Any] = {name: column[~whole] for name, column in common.items()}
    split |= {"slot": CURRENT, "plastic": 0, "U": 1, "recovery": 0, "forgetting": 0}
    late = {"part": LATE, "delay": steps[~whole] * dt * MS}
    return [simple], [split | {"part": EARLY}, split | late]


def _synapses(block: Block, base: int, dt: float) -> tuple[list[Columns], list[Columns]]:
    """Return the simple synapses (static currents, whole steps of delay) and the general ones."""
    wiring, first = block.wiring, base + block.wiring.groups["start"] - len(block.lanes)
    simple: list[dict[str, Any]] = []
    general: list[dict[str, Any]] = []
    for link in wiring.links:
        if link["sparse"]:
            more_simple, more_general = _sparse_synapses(block, link, base, dt)
            simple += more_simple
            general += more_general
            continue
        weights, source = wiring.matrix(link).T, first[link["source"]]
        if link["source"] == 0:
            weights, source = weights.repeat(block.lanes, axis=0), base + block.neurons
        pre, post = np.nonzero(weights)
        latency = link["delay"] + (block.shift[link["target"]] - block.shift[link["source"]]) * dt
        steps = int(whole_steps(latency, dt))
        whole, plastic = latency / dt - steps < 1e-9, link["release"] > 0
        common: dict[str, Any] = {
            "pre": source + pre,
            "post": first[link["target"]] + post,
            "w": weights[pre, post],
            "latency": latency * MS,
            "delay": (steps - 1) * dt * MS,
        }
        if whole and not plastic and link["slot"] == CURRENT:
            simple.append(common)
            continue
        common |= {
            "slot": link["slot"],
            "plastic": plastic,
            "U": link["release"] if plastic else 1,
            "recovery": 1 / (link["depression"] * MS) if plastic else 0,
            "forgetting": 1 / (link["facilitation"] * MS) if plastic else 0,
        }
        general.append(common | {"part": WHOLE if whole else EARLY})
        if not whole:
            general.append(common | {"part": LATE, "delay": steps * dt * MS})
    return simple, general


def _join(parts: list[Columns], types: dict[str, Any]) -> Columns:
    """Concatenate synapses, sorted by source as Brian2 creates them."""
    ends = np.cumsum([0, *(len(part["pre"]) for part in parts)])
    table = {name: np.empty(ends[-1], kind) for name, kind in types.items()}
    for part, start, end in zip(parts, ends, ends[1:], strict=False):
        for name, column in table.items():
            column[start:end] = part[name]
    order = np.argsort(table["pre"], kind="stable")
    return {name: table.pop(name)[order] for name in types}


def _sized(array: NDArray[Any]) -> list[NDArray[Any]]:
    return [np.array([len(array)], np.int64), array]


def steps_of(blocks: list[Block], duration: float, dt: float) -> int:
    """Count the steps that take the latest clock past `duration`."""
    return math.ceil(duration / dt + 1e-9) + max(int(block.shift.max()) for block in blocks)


def bases_of(blocks: list[Block]) -> NDArray[np.int64]:
    """Return each block's first unit in the NeuronGroup, and then the end of the last."""
    return np.cumsum([0, *(block.size for block in blocks)])


def encode(
    blocks: list[Block], capacity: int, duration: float, dt: float, record: bool, budget: int
) -> bytes:
    """Return the binary's standard input for one launch."""
    neurons = {name: np.zeros(capacity, kind) for name, kind in NEURON_COLUMNS.items()}
    neurons["v_safe"][:] = 1  # unused units never come near
    neurons["reset_due"][:] = _NEVER
    groups, lanes, simple, general = [], [], [], []
    for number, (block, base) in enumerate(zip(blocks, bases_of(blocks).tolist(), strict=False)):
        for name, values in _neurons(block, dt, record).items():
            neurons[name][base : base + block.size] = values
        groups.append(_groups(block, base, number, duration, dt))
        lanes.append(base + block.neurons + block.input_lane)
        more_simple, more_general = _synapses(block, base, dt)
        simple += more_simple
        general += more_general

    synapses = []
    for name, parts, types in [
        ("simple", simple, SIMPLE_COLUMNS),
        ("general", general, GENERAL_COLUMNS),
    ]:
        table = _join(parts, {"pre": np.int32, "post": np.int32, **types})
        count = np.bincount(table["pre"], minlength=capacity)
        neurons[f"{name}_count"][:] = count
        neurons[f"{name}_first"][:] = np.cumsum(count) - count
        synapses += [*_sized(table["post"]), *(table[column] for column in types)]

    resets = (neurons["reset_due"] < _NEVER).any()
    boosts = resets or neurons["pv_rate"].any() or neurons["sst_rate"].any()
    steps, used = steps_of(blocks, duration, dt), bases_of(blocks)[-1]
    arrays = [
        np.array([dt * MS, steps, budget, boosts, record, used], np.float64),
        *neurons.values(),
        *_sized(np.concatenate(groups)),
        *_sized(np.concatenate(lanes).astype(np.int32)),
        *_sized(np.concatenate([block.input_ms for block in blocks]) * MS),
        *synapses,
    ]
    return b"".join(np.ascontiguousarray(array).data for array in arrays)


def decode(output: bytes) -> list[NDArray[Any]]:
    """Split the binary's output: index and time of spikes, the same of resets, v and theta."""
    arrays, offset = [], 0
    for kind in (np.int32, np.float64, np.int32, np.float64, np.float64, np.float64):
        count = int(np.frombuffer(output, np.int64, 1, offset)[0])
        arrays.append(np.frombuffer(output, kind, count, offset + 8))
        offset += 8 + arrays[-1].nbytes
    return arrays
