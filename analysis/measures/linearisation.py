"""Margins and derivatives for any equations, from the graph that linearise.h writes.

Take x' = f(x), with the threshold g(x) = 0 and the reset R(x). Each neuron is integrated again from
the recorded spikes, together with Z, the change of its state. With f- and f+ for f before and after
an event, and dt for the event's shift:

- Between events Z' = (df/dx) Z, under the same error control as the state.
- An arrival or a release adds (f- - f+) dt to Z, plus the change of the arrival's own size.
- A crossing moves by dt = -grad(g) Z / g'.
- A reset makes Z into R'(x) (Z + f- dt) + (dR/dt) dt - f+ dt.

That is a sparse linear map from earlier spikes and weights to each spike, and the backward pass is
its transpose. It takes about 100 bytes for each synaptic event, and a trial with more than 25
million is refused. A spike that an arrival sets off at once moves with that arrival. On the edge
between firing and not, a neuron can magnify the integrator's error until the two integrations
disagree. Such a spike has the margin 0 and infinite derivatives.
"""

import json
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.compiled import process, project
from spikelemma.circuits.description.cells import GIVEN, cells_of
from spikelemma.circuits.description.circuit import wiring_of
from spikelemma.circuits.description.derived import per_wiring
from spikelemma.circuits.description.injections import injections
from spikelemma.circuits.description.wiring import Wiring
from spikelemma.circuits.errors import EngineError, InputError
from spikelemma.circuits.models.neuron import Dynamics
from spikelemma.circuits.models.values import MS
from spikelemma.circuits.recording import Recording
from spikelemma.circuits.units import TIE_MS

Array = NDArray[np.float64]

_HEADER = Path(__file__).with_name("linearise.h")
_EDGE = np.dtype([("to", np.int32), ("source", np.int32), ("weight", np.float64)])


class Linearisation(NamedTuple):
    """A trial's graph. Its first nodes are the times of the events, and the next the weights.

    `spans` are the stretches of `edges` in an order in which each follows all that it depends on.
    The edges into one node lie together.
    """

    margins: Array
    edges: NDArray[np.void]
    spans: NDArray[np.int64]
    nodes: int


def _generate(models: tuple[Dynamics, ...], folder: Path) -> None:
    from spikelemma.circuits.models import cpp

    names = [f"Model{number}" for number in range(len(models))]
    lines = [
        f'#include "{_HEADER.name}"\nnamespace spikelemma {{',
        cpp.plastic_struct("Plastic"),
        *(
            cpp.model_struct(*pair, GIVEN, derivatives=True)
            for pair in zip(names, models, strict=True)
        ),
        f"int run() {{ return linearise<Plastic, {', '.join(names)}>(); }}\n}}",
        "int main() { return spikelemma::run(); }",
    ]
    (folder / "main.cpp").write_text("\n".join(lines), encoding="utf-8")


@per_wiring
def _network(wiring: Wiring, dt: float) -> tuple[tuple[Dynamics, ...], Array, bytes]:
    """Return the models, the synapses with the weights' nodes counted from 0, and the rest."""
    synapses = [np.zeros((0, 7))]
    for number, link in enumerate(wiring.links):
        *columns, entry = wiring.listed(link)
        node, plastic = entry if link["declared"] else np.nan, number if link["release"] else -1
        synapses.append(np.column_stack(np.broadcast_arrays(*columns, link["slot"], node, plastic)))
    links, groups = wiring.links, wiring.groups[1:]
    plasticities = [links["release"], MS * links["depression"], MS * links["facilitation"]]
    cells = [cells_of(wiring, group, dt) for group in range(1, len(wiring.groups))]
    models = tuple(sorted({one.neuron.dynamics for one in cells}, key=repr))
    populations: list[Any] = [
        [models.index(one.neuron.dynamics) for one in cells],
        *(groups[name] for name in ("start", "size", "epsilon", "reset_every")),
        groups["hold"] * groups["bin"],
        [one.neuron.tolerance for one in cells],
    ]
    tables = np.column_stack(plasticities), np.column_stack(populations)
    return models, np.concatenate(synapses), process.sized(*tables, *(one.table for one in cells))


def linearise(
    recording: Recording, number: int, events: tuple[Any, Array, int], rank: Any, keep: bool
) -> Linearisation:
    """Replay trial `number`. Without `keep` there are margins, but no edges.

    `events` has the units and times of inputs, spikes and resets, and the number of the first two.
    `rank` orders the groups that fire at one instant.
    """
    wiring, dt = wiring_of(recording.circuit), float(recording.dt) or 0.1
    (models, synapses, rest), (unit, time, senders) = _network(wiring, dt), events
    synapses = synapses.copy()
    synapses[:, 5] = np.nan_to_num(synapses[:, 5] + len(unit), nan=-1)
    trial = np.array(
        [len(wiring.group_of), senders, len(unit) + len(wiring.weights), dt, keep], float
    )
    binary = project.binary(
        json.dumps(models), [_HEADER, Path(__file__)], partial(_generate, models)
    )
    outside = injections(wiring, recording.duration, number)
    launch = process.sized(trial, np.column_stack([unit, time]), synapses, outside) + rest
    try:
        margins, blocks, edges, nodes = process.run(binary, launch)
    except process.Stopped as stop:
        if stop.reason == "stuck":
            state = cells_of(wiring, wiring.group_of[stop.unit], dt).neuron.dynamics.state
            raise EngineError(
                f"model: in {wiring.name(stop.unit)} at {stop.time_ms:.4g} ms, the derivatives of "
                f"{state[stop.variable]} cannot be integrated. Smooth its equation, or lower "
                "`tolerance`."
            ) from None
        raise InputError(
            f"spikes: {wiring.name(stop.unit)} does not reach its threshold at {stop.time_ms:.9g} "
            "ms, so these are not the spikes of this circuit. Simulate it again."
        ) from None
    spike, later, first = blocks.reshape(-1, 3).T.astype(np.int64)
    group = wiring.group_of[unit[spike]]
    order = np.argsort(
        time[spike] + TIE_MS * ((group > 0) * rank[group] + later / 2), kind="stable"
    )
    spans = np.column_stack([first, np.append(first, len(edges) // 2)[1:]])[order]
    return Linearisation(margins, edges.view(_EDGE), spans, int(nodes[0]))
