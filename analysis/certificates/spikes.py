"""Enclose every spike of a feed-forward circuit, by the rules of docs/model.md.

A neuron's state is its potential v and its charge q = tau_s I. Times are in ms.
"""

import copy
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

from spikelemma.analysis.certificates.intervals import (
    Interval,
    Refused,
    below,
    first_zero,
    greatest,
    iv,
)
from spikelemma.circuits.description.circuit import Circuit
from spikelemma.circuits.description.plain import further_keys, shared
from spikelemma.circuits.description.population import Population
from spikelemma.circuits.units import TIE_MS

_CONSTANTS = {"name", "size", "cell_type", "tau_s", "threshold"}
_HANDLED = {"tau_m", "refractory", "spike_cap", "wta", "gain_control"}
_MAX_EVENTS = 2000
#: The model has a rule of its own for a margin below this share of the threshold.
_STALL = 1e-11


class Event(NamedTuple):
    """An "arrival", the "release" from a refractory period, the start of a "bin", or the "end"."""

    kind: str
    cause: Interval
    delay: float = 0.0
    neuron: int = 0
    sender: tuple[int, int] = (0, 0)
    weight: Interval = 0.0

    @property
    def time(self) -> Interval:
        return self.cause + self.delay

    def coincides(self, other: "Event") -> bool:
        """Say whether the two are certain to come at the same instant."""
        same_cause = self.cause is other.cause and self.delay == other.delay
        return same_cause or self.time.a == self.time.b == other.time.a == other.time.b


class Spike(NamedTuple):
    """A spike, with tau_s d(V - theta)/dt at the crossing. Layer 0 is the input."""

    layer: int
    neuron: int
    time: Interval
    margin: Interval = iv.inf
    causal_set: tuple[Event, ...] = ()


def mechanisms(layer: Population) -> set[str]:
    """Return the keys by which a layer departs from the nLIF."""
    return {key for key, value in layer if value and key not in _CONSTANTS}


class _Neurons:
    """The state of a layer, and where it goes while nothing happens."""

    def __init__(self, layer: Population) -> None:
        self.layer, self.refractory = layer, set[int]()
        self.v, self.q = [iv.zero] * layer.size, [iv.zero] * layer.size
        self.tau, self.leak = iv.mpf(layer.tau_s), iv.one / layer.tau_m if layer.tau_m else iv.zero

    def after(self, neurons: Iterable[int], span: Interval) -> list[tuple[Interval, ...]]:
        """Return v, q and dv/dt of some neurons after a span."""
        a, k = iv.exp(-span * self.leak), iv.exp(-span / self.tau)
        equal = self.layer.tau_m == self.layer.tau_s
        b = k * span / self.tau if equal else (a - k) / (1 - self.tau * self.leak)
        states = []
        for i in neurons:
            q = k * self.q[i]
            if i in self.refractory:
                states.append((iv.zero, q, iv.zero))
            else:
                v = a * self.v[i] + b * self.q[i]
                states.append((v, q, q / self.tau - v * self.leak))
        return states

    def excess(self, i: int, span: Interval) -> tuple[Interval, Interval]:
        """Return v - theta D of neuron i after a span, and its slope. D is the gain's divisor."""
        theta, size = self.layer.threshold, self.layer.size
        if not (gain := self.layer.gain_control):
            ((v, _, slope),) = self.after([i], span)
            return v - theta, slope
        states = self.after(range(size), span)
        v, _, slope = states[i]
        divisor = iv.sqrt(gain.epsilon + sum(u**2 for u, _, _ in states) / size)
        rise = sum(u * du for u, _, du in states) / size / divisor
        return v - theta * divisor, slope - theta * rise

    def advance(self, span: Interval) -> None:
        states = self.after(range(self.layer.size), span)
        self.v, self.q = [v for v, _, _ in states], [q for _, q, _ in states]

    def spent(self, i: int) -> bool:
        """Say whether neuron i can never reach its threshold on the charge that it has."""
        theta, gain = iv.mpf(self.layer.threshold), self.layer.gain_control
        most = greatest([iv.zero, self.v[i]]) + greatest([iv.zero, self.q[i]])
        return below(
            most, theta * (iv.sqrt(gain.epsilon + most**2 / self.layer.size) if gain else 1)
        )

    def crossing(self, able: list[int], span: Interval) -> tuple[list[int], Interval]:
        """Return who crosses first within a span, and how soon. None means at once."""
        excess = {i: self.excess(i, iv.zero)[0] for i in able}
        if any(0 in value for value in excess.values()):
            raise Refused("a potential is at its threshold at the instant of another event")
        if above := [i for i in able if below(0, excess[i])]:
            return above, None
        zeros = {i: t for i in able if (t := first_zero(partial(self.excess, i), span)) is not None}
        first = sorted(zeros, key=lambda i: zeros[i].a)
        if len(first) > 1 and not below(zeros[first[0]], zeros[first[1]]):
            raise Refused(f"neurons {first[0]} and {first[1]} tie, so their order is not certain")
        return first[:1], zeros[first[0]] if first else None


def _next_events(agenda: list[Event]) -> list[Event]:
    """Return the earliest events, which must be certain to come at the same instant."""
    agenda.sort(key=lambda event: event.time.a)
    first = agenda[0]
    due = [event for event in agenda if not below(first.time, event.time)]
    if not all(map(first.coincides, due)):
        raise Refused(f"the order of events at {float(first.time.a):.9g} ms is not certain")
    return due


class LayerRun:
    """A layer part of the way through a run, and what a crossing or an event does to it."""

    def __init__(self, number: int, layer: Population, arrivals: list[Event], end: float) -> None:
        self.number = number
        self.layer = layer
        self.neurons = _Neurons(layer)
        self.now = iv.zero
        # A spike up to TIE_MS after `end` is recorded, and one in the next TIE_MS is refused.
        self.agenda = [*arrivals, Event("end", iv.mpf(end), 2 * TIE_MS)]
        if layer.wta:
            self.agenda.append(Event("bin", self.now))
        self.bins = 0
        self.winners = set[int]()
        self.received: tuple[Event, ...] = ()
        self.spikes: tuple[Spike, ...] = ()
        #: Whether every crossing, a loser's too, was certain to have a margin above 0.
        self.steep = True
        self.ended = False

    def fork(self) -> Self:
        """Return a copy that can go its own way."""
        other = copy.copy(self)
        other.winners = set(self.winners)
        other.neurons = copy.copy(self.neurons)
        other.neurons.refractory = set(self.neurons.refractory)
        other.neurons.v, other.neurons.q = list(self.neurons.v), list(self.neurons.q)
        return other

    def loses(self, i: int) -> bool:
        """Say whether other neurons have taken every place in the present bin."""
        wta = self.layer.wta
        return wta is not None and i not in self.winners and len(self.winners) == wta.winners

    def _is_held(self, i: int) -> bool:
        return self.layer.wta is not None and self.layer.wta.losers == "hold" and self.loses(i)

    def uncapped(self) -> list[int]:
        """Return the neurons that have spikes left to spend."""
        fired = [spike.neuron for spike in self.spikes]
        return [i for i in range(self.layer.size) if fired.count(i) != self.layer.spike_cap]

    def able(self) -> list[int]:
        """Return the neurons to which a crossing would do something."""
        awake = [i for i in self.uncapped() if i not in self.neurons.refractory]
        return [i for i in awake if not self._is_held(i)]

    def awaits(self, *kinds: str) -> bool:
        """Say whether an event of one of these kinds is still to come."""
        return any(event.kind in kinds for event in self.agenda)

    def wait(self, span: Interval) -> None:
        """Let a span pass in which nothing happens."""
        self.neurons.advance(span)
        self.now = self.now + span

    def cross(self, i: int, margin: Interval) -> None:
        """Fire neuron i now, or treat it as a loser."""
        self.steep = self.steep and below(0, margin)
        if not self._is_held(i):
            self.neurons.v[i] = iv.zero
        if self.loses(i):
            return
        causes = tuple(event for event in self.received if event.neuron == i)
        self.spikes += (Spike(self.number, i, self.now, margin, causes),)
        self.winners.add(i)
        if pause := shared(self.layer.refractory, "refractory"):
            self.neurons.refractory.add(i)
            self.agenda = [*self.agenda, Event("release", self.now, pause, i)]

    def meet(self, due: list[Event]) -> None:
        """Go on to some events that come at one instant, before any other or any crossing."""
        self.neurons.advance(greatest([iv.zero, due[0].time - self.now]))
        self.now = due[0].time
        self.agenda = [event for event in self.agenda if not any(event is one for one in due)]
        for event in due:
            if event.kind == "arrival":
                self.neurons.q[event.neuron] += event.weight
                self.received += (event,)
            elif event.kind == "release":
                self.neurons.refractory.remove(event.neuron)
            elif event.kind == "bin" and self.layer.wta:
                self.winners.clear()
                self.bins += 1
                self.agenda.append(Event("bin", iv.mpf(self.layer.wta.bin) * self.bins))
            else:
                self.ended = True


def _finish(run: LayerRun) -> None:
    """Take a layer to the end, along the one order of events that is certain."""
    theta = shared(run.layer.threshold, "threshold")
    for _ in range(_MAX_EVENTS):
        due = _next_events(run.agenda)
        crossers, wait = run.neurons.crossing(run.able(), due[0].time - run.now)
        if not crossers:
            run.meet(due)
            if run.ended:
                return
            continue
        margin = iv.inf
        if wait is not None:
            margin = run.neurons.tau * run.neurons.excess(crossers[0], wait)[1]
            run.wait(wait)
        if not (below(run.now + TIE_MS, due[0].time) and below(_STALL * theta, margin)):
            raise Refused(f"the crossing at {float(run.now.a):.9g} ms stalls, or meets an event")
        for i in crossers:
            run.cross(i, margin)
    raise Refused(f"layer {run.number} has more than {_MAX_EVENTS} events")


def arrivals_at(circuit: Circuit, number: int, spikes: Iterable[Spike]) -> list[Event]:
    """Return what the spikes of the input and of earlier layers bring to a layer."""
    layer = circuit.populations[number - 1]
    if further := further_keys(circuit):
        raise Refused(f"the checker does not handle {', '.join(further)}")
    if unknown := mechanisms(layer) - _HANDLED:
        raise Refused(f"the checker does not handle {', '.join(sorted(unknown))}")
    names = ["input", *(one.name for one in circuit.populations)]
    spikes = list(spikes)
    arrivals = []
    for projection in (p for p in circuit.projections if p.target == layer.name):
        source, synapses = names.index(projection.source), projection.synapses
        if source >= number:
            raise Refused("the checker does not handle recurrent projections")
        extra = [0.0] * synapses.size if synapses.delay_ms is None else synapses.delay_ms
        columns = synapses.post.tolist(), synapses.pre.tolist(), synapses.weight.tolist(), extra
        arrivals += [
            Event("arrival", s.time, float(projection.delay + delay), post, (source, pre), w)
            for post, pre, w, delay in zip(*columns, strict=True)
            for s in spikes
            if w and (s.layer, s.neuron) == (source, pre)
        ]
    if len(arrivals) > _MAX_EVENTS:
        raise Refused(f"layer {number} has more than {_MAX_EVENTS} arrivals")
    return arrivals


def enclose(
    circuit: Circuit, inputs: Iterable[tuple[int, float]], end: float, *, whole: bool = False
) -> list[Spike]:
    """Enclose all spikes up to `end` for inputs of (channel, time), or raise `Refused`.

    With `whole`, it must also be certain that none comes later.
    """
    spikes = [Spike(0, channel, iv.mpf(time)) for channel, time in inputs]
    for number, layer in enumerate(circuit.populations, 1):
        run = LayerRun(number, layer, arrivals_at(circuit, number, spikes), end)
        _finish(run)
        if whole and (run.awaits("arrival") or not all(map(run.neurons.spent, run.uncapped()))):
            raise Refused(f"layer {number} may still fire after {end:g} ms")
        spikes += run.spikes
    return [spike for spike in spikes if spike.layer]
