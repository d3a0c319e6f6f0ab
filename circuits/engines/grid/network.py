"""Brian2's objects for a blueprint. Importing this module imports Brian2."""

from collections.abc import Callable, Iterator
from typing import Any

import brian2 as b2
import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.engines.grid.blueprint import (
    INPUTS,
    MS,
    Connections,
    Constants,
    Group,
    Structure,
)

#: A step first judges the state at its own time t, so a spike is stamped at or after its crossing,
#: and a reset cannot wipe the input that arrives with it.
SCHEDULE = ["start", "thresholds", "resets", "synapses", "groups", "end"]

#: Gives a new group or `Synapses` object its constants and its connections.
Fill = Callable[[Any], None]


def _gain_control(neurons: Any) -> Iterator[Any]:
    """Give every neuron its layer's mean of v**2, at the time of the threshold's test."""
    shared = {"clock": neurons.clock, "namespace": {}}
    pool = b2.NeuronGroup(1, "total : 1", name=f"{neurons.name}_pool", **shared)
    model = "total_post = v_pre**2/N_pre : 1 (summed)"
    pooling = b2.Synapses(neurons, pool, model, name=f"{neurons.name}_pooling", **shared)
    pooling.connect(j="0")
    pooling.summed_updaters["total_post"].when = "before_thresholds"
    pooling.summed_updaters["total_post"].order = 1
    neurons.mean_square = b2.linked_var(pool, "total")
    yield from (pool, pooling)


def _contest(neurons: Any, group: Group) -> Any:
    """Rank the neurons that claim a place in one step by their index, before any of them fires."""
    neurons.set_event_schedule("claim", when="before_thresholds", order=2)
    rivals = b2.Synapses(
        neurons,
        neurons,
        on_pre="sl_place_post += int(i < j)\nsl_taken_post += 1",
        on_event="claim",
        clock=neurons.clock,
        namespace={},
        name=f"{group.name}_rivals",
    )
    rivals.connect()
    rivals.pre.when, rivals.pre.order = "before_thresholds", 3
    if "loss" in group.events and group.loser_reset:
        neurons.run_on_event("loss", group.loser_reset, when="resets")
    return rivals


def _neurons(group: Group, clock: Any, fill: Fill) -> Iterator[Any]:
    neurons = b2.NeuronGroup(
        group.size,
        group.equations,
        method=group.method,
        threshold=group.threshold,
        reset=group.reset,
        refractory=group.refractory and "sl_refractory",
        events=dict(group.events),  # Brian2 adds to it
        clock=clock,
        namespace={"mS": b2.msiemens},  # the one unit of `quantities.UNITS` that Brian2 leaves out
        name=group.name,
    )
    yield neurons
    fill(neurons)
    for name, value in group.initial.items():
        neurons.state(name).set_item(slice(None), value, namespace={})
    if group.each_step:
        neurons.run_regularly(group.each_step, when="before_thresholds", name=f"{group.name}_step")
    if group.normalised:
        yield from _gain_control(neurons)
    if group.events:
        yield _contest(neurons, group)


def assemble(structure: Structure, inputs: Any, fill: Fill) -> Any:
    """Return a network of the input group and the structure's objects, on the input's clock."""
    network = b2.Network(inputs)
    network.schedule = SCHEDULE
    for group in structure.groups:
        network.add(*_neurons(group, inputs.clock, fill))
    for link in structure.links:
        synapses = b2.Synapses(
            network[link.source],
            network[link.target],
            link.model,
            link.on_pre,
            clock=inputs.clock,
            namespace={},
            name=link.name,
        )
        fill(synapses)
        network.add(synapses)
    return network


def filled_network(
    structure: Structure,
    constants: Constants,
    connections: list[Connections],
    channel: NDArray[np.int64],
    step: NDArray[np.int64],
    dt: float,
) -> Any:
    """Return a network that holds its own numbers, for whichever device the user has chosen."""
    links = dict(zip((link.name for link in structure.links), connections, strict=True))

    def fill(owner: Any) -> None:
        if (link := links.get(owner.name)) is not None:
            if not len(link.pre):
                owner.connect(False)
                owner.active = False
                return
            owner.connect(i=link.pre, j=link.post)
            owner.weight, owner.delay_ = link.weight, link.delay
        for name, value in constants[owner.name].items():
            owner.state(name, use_units=False).set_item(slice(None), value)

    clock = b2.Clock(dt * MS * b2.second)
    times = step * (dt * MS) * b2.second
    inputs = b2.SpikeGeneratorGroup(structure.inputs, channel, times, clock=clock, name=INPUTS)
    return assemble(structure, inputs, fill)
