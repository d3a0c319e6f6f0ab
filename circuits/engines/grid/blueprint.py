"""A circuit as Brian2's strings, kept apart from the numbers that go into them.

The strings and sizes are all that a build depends on. They hold no layer's name, and of the user's
text only what `neuron_model.parse` wrote back.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spikelemma.circuits.description import neuron_model
from spikelemma.circuits.description.circuit import Circuit, wiring_of
from spikelemma.circuits.description.neuron_model import NeuronModel
from spikelemma.circuits.description.population import Population, Projection
from spikelemma.circuits.description.quantities import unit_name
from spikelemma.circuits.description.wiring import CURRENT, EXCITATORY, KINDS, PV_BOOST
from spikelemma.circuits.errors import InputError
from spikelemma.circuits.limits import MAX_DELAY_STEPS, MAX_SYNAPSES, check_limit
from spikelemma.circuits.units import TIE_MS, Milliseconds

MS = 1e-3
INPUTS = "inputs"

#: A potential that only creeps to the threshold must not get there by rounding.
_CREEP = 1e-11

# Tsodyks-Markram. A rested synapse has spent nothing, and so gives its weight.
_PLASTIC = """
sl_use : 1
sl_spent : 1
sl_last : second
"""
_ON_PLASTIC = """
sl_resources = 1 - sl_spent*exp((sl_last - t)/sl_depression)
sl_use = sl_release + sl_use*(1 - sl_release)*exp((sl_last - t)/sl_facilitation)
sl_spent = 1 - sl_resources*(1 - sl_use)
sl_last = t
I_post += weight*sl_use*sl_resources/sl_release*sl_weight_unit_post
"""

# `sl_taken` counts the bin's claims so far, and `sl_place` those ahead of this neuron's own.
_CONTEST = """
sl_bin_now = floor((t + 1e-6*dt)/sl_bin)
sl_won = sl_won*int(sl_bin_now == sl_bin_seen)
sl_taken = sl_taken*int(sl_bin_now == sl_bin_seen)
sl_place = sl_taken
sl_bin_seen = sl_bin_now
"""
_RESET_EVERY = """
sl_period_now = floor((t + 1e-6*dt)/sl_period)
{v} = {v}*int(sl_period_now == sl_period_seen) + sl_rest*int(sl_period_now != sl_period_seen)
sl_period_seen = sl_period_now
"""


class Group(NamedTuple):
    """A `NeuronGroup`. `each_step` runs before its threshold.

    `events` has the conditions of a WTA: a "claim" on one of the bin's places, and a "loss", on
    which `loser_reset` runs. `traced` is the potential and then the boosts of its threshold.
    """

    name: str
    size: int
    built_in: bool
    equations: str
    method: str
    threshold: str
    reset: str
    refractory: bool
    initial: dict[str, str]
    each_step: str
    events: dict[str, str]
    loser_reset: str
    normalised: bool
    traced: list[str]
    changing: list[str]


class Link(NamedTuple):
    """A `Synapses` object."""

    name: str
    source: str
    target: str
    model: str
    on_pre: str


class Structure(NamedTuple):
    """What a build depends on. Groups and links are in the order of the circuit's `Wiring`."""

    inputs: int
    groups: list[Group]
    links: list[Link]


#: For each group and link by name, the value in SI units of each of its shared constants.
Constants = dict[str, dict[str, float]]


class Connections(NamedTuple):
    """A link's synapses. Delays are in seconds, and whole numbers of steps."""

    pre: NDArray[np.int32]
    post: NDArray[np.int32]
    weight: NDArray[np.float64]
    delay: NDArray[np.float64]


def steps_up(time_ms: Any, dt: float) -> Any:
    """Round times up to whole steps, so that nothing acts before it is due."""
    return np.ceil((time_ms - TIE_MS) / dt).clip(min=0).astype(np.int64)


class _Draft:
    """A group's strings and constants, while its neuron and its mechanisms add to them."""

    def __init__(self) -> None:
        self.equations: list[str] = []
        self.constants: dict[str, float] = {}
        self.initial: dict[str, str] = {}
        self.changing: list[str] = []

    def constant(self, name: str, value: float, unit: str = "1") -> None:
        self.equations.append(f"{name} : {unit} (shared, constant)")
        self.constants[name] = float(value)

    def variables(self, *names: str) -> None:
        self.equations += [f"{name} : 1" for name in names]

    def differential(self, name: str, expression: str, unit: str, held: bool = False) -> None:
        flag = " (unless refractory)" if held else ""
        self.equations.append(f"d{name}/dt = {expression} : {unit}{flag}")
        self.changing.append(name)


class _Neuron(NamedTuple):
    crossing: str
    reset: list[str]
    method: str
    traced: list[str]
    unit: str


def _built_in(draft: _Draft, group: np.void) -> _Neuron:
    draft.differential("v", "I - leak*v", "1", held=bool(group["refractory"]))
    draft.differential("I", "-I/tau_s", "hertz")
    draft.constant("leak", group["leak"] / MS, "hertz")
    draft.constant("tau_s", group["tau_s"] * MS, "second")
    draft.constant("theta_0", group["threshold"])
    draft.constant("sl_weight_unit", 1 / (group["tau_s"] * MS), "hertz")
    boosts = []
    for kind in ("pv", "sst"):
        if rate := group[f"{kind}_rate"]:
            boosts.append(f"{kind}_boost")
            draft.differential(boosts[-1], f"-{kind}_rate*{boosts[-1]}", "1")
            draft.constant(f"{kind}_rate", rate / MS, "hertz")
    theta = " + ".join(["theta_0", *boosts])
    if group["epsilon"]:
        draft.constant("epsilon", group["epsilon"])
        draft.equations.append("mean_square : 1 (linked)")
        theta = f"({theta})*sqrt(epsilon + mean_square)"
    draft.equations.append(f"theta = {theta} : 1")
    return _Neuron(f"v >= theta*{1 + _CREEP!r}", ["v = 0"], "rk4", ["v", *boosts], "1")


def _from_model(draft: _Draft, model: NeuronModel, refractory: bool) -> _Neuron:
    parsed = neuron_model.parse(model)
    units = {one.name: unit_name(one.dimension) for one in parsed.equations}
    for name, differential, expression, _, held in parsed.equations:
        if expression is None:
            draft.equations.append(f"{name} : {units[name]}")
        elif differential:
            draft.differential(name, expression, units[name], held and refractory)
        else:
            draft.equations.append(f"{name} = {expression} : {units[name]}")
    for name, (value, dimension) in (
        parsed.constants | {"sl_weight_unit": parsed.weight_unit}
    ).items():
        draft.constant(name, value, unit_name(dimension))
    draft.initial |= parsed.initial
    potential = model.potential
    return _Neuron(parsed.threshold, parsed.reset, model.method, [potential], units[potential])


def _group(
    name: str, group: np.void, model: NeuronModel | None, dt: float
) -> tuple[Group, dict[str, float]]:
    draft, refractory = _Draft(), bool(group["refractory"])
    neuron = _from_model(draft, model, refractory) if model else _built_in(draft, group)
    crossing, reset, each_step, events = f"({neuron.crossing})", [*neuron.reset], "", {}
    if refractory:
        draft.constant("sl_refractory", steps_up(group["refractory"], dt) * dt * MS, "second")
    if group["reset_every"]:
        draft.constant("sl_period", group["reset_every"] * MS, "second")
        draft.variables("sl_period_seen")
        draft.equations.append(f"sl_rest : {neuron.unit}")
        draft.initial["sl_rest"] = neuron.traced[0]
        each_step += _RESET_EVERY.format(v=neuron.traced[0])
    if group["cap"]:
        draft.constant("sl_cap", group["cap"])
        draft.variables("sl_fired")
        crossing += " and sl_fired < sl_cap"
        reset.append("sl_fired += 1")
    threshold = crossing
    if group["winners"]:
        pairs = int(group["size"]) ** 2
        check_limit(pairs, MAX_SYNAPSES, "pairs of neurons in a wta", "Use a smaller layer.")
        draft.constant("sl_winners", group["winners"])
        draft.constant("sl_bin", group["bin"] * MS, "second")
        draft.variables("sl_won", "sl_taken", "sl_place", "sl_bin_seen")
        each_step += _CONTEST
        candidate = crossing + " and not_refractory" * refractory + " and sl_won == 0"
        events["claim"] = f"{candidate} and sl_taken < sl_winners"
        if not group["hold"]:
            events["loss"] = f"{candidate} and sl_place >= sl_winners"
        threshold += " and (sl_won == 1 or sl_place < sl_winners)"
        reset.append("sl_won = 1")
    made = Group(
        name=name,
        size=int(group["size"]),
        built_in=model is None,
        equations="\n".join(draft.equations),
        method=neuron.method,
        threshold=threshold,
        reset="\n".join(reset),
        refractory=refractory,
        initial=draft.initial,
        each_step=each_step,
        events=events,
        loser_reset="\n".join(neuron.reset),
        normalised=bool(group["epsilon"]),
        traced=neuron.traced,
        changing=draft.changing,
    )
    return made, draft.constants


def _link(
    name: str, link: np.void, names: list[str], model: NeuronModel | None
) -> tuple[Link, dict[str, float]]:
    draft, step = _Draft(), "sl_weight_unit_post"
    draft.variables("weight")
    if link["release"]:
        draft.equations.append(_PLASTIC)
        draft.constant("sl_release", link["release"])
        for key in ("depression", "facilitation"):
            draft.constant(f"sl_{key}", link[key] * MS, "second")
        on_pre = _ON_PLASTIC
    elif link["slot"] != CURRENT:
        on_pre = f"{'pv' if link['slot'] == PV_BOOST else 'sst'}_boost_post += weight"
    elif model and model.inhibitory_synapse:
        on_pre = (
            f"{model.synapse}_post += weight*int(weight > 0)*{step}\n"
            f"{model.inhibitory_synapse}_post -= weight*int(weight < 0)*{step}"
        )
    else:
        on_pre = f"{model.synapse if model else 'I'}_post += weight*{step}"
    ends = names[link["source"]], names[link["target"]]
    return Link(name, *ends, "\n".join(draft.equations), on_pre), draft.constants


def _model_of(layers: tuple[Population, ...], group: np.void) -> NeuronModel | None:
    return layers[group["layer"] - 1].model if group["kind"] == EXCITATORY else None


def blueprint(circuit: Circuit, dt: float) -> tuple[Structure, Constants]:
    """Describe a circuit's groups and links. Their names are made from numbers alone."""
    wiring, layers = wiring_of(circuit), circuit.populations
    names, groups, links, constants = [INPUTS], [], [], {}
    for row in wiring.groups[1:]:
        suffix = "" if row["kind"] == EXCITATORY else f"_{KINDS[row['kind']].lower()}"
        names.append(f"layer{row['layer']}{suffix}")
        group, constants[names[-1]] = _group(names[-1], row, _model_of(layers, row), dt)
        groups.append(group)
    for number, row in enumerate(wiring.links, 1):
        name = f"{names[row['source']]}_to_{names[row['target']]}"
        name = f"projection{number}" if row["declared"] else name
        model = _model_of(layers, wiring.groups[row["target"]])
        link, constants[name] = _link(name, row, names, model)
        links.append(link)
    return Structure(circuit.inputs, groups, links), constants


def connections(circuit: Circuit, dt: float) -> list[Connections]:
    """Return the synapses of each link."""
    wiring, made = wiring_of(circuit), []
    local = [
        Projection(
            source="", target="", weights=wiring.matrix(link), delay=Milliseconds(link["delay"])
        )
        for link in wiring.links[len(circuit.projections) :]
    ]
    for projection in [*circuit.projections, *local]:
        listed = projection.synapses
        pre, post, weight = listed.pre, listed.post, listed.weight
        extra_ms = np.zeros(listed.size) if listed.delay_ms is None else listed.delay_ms
        delay_ms = projection.delay + extra_ms
        check_limit(
            delay_ms.max(initial=0) / dt, MAX_DELAY_STEPS, "steps in a delay", "Lengthen dt."
        )
        delay = steps_up(delay_ms, dt) * (dt * MS)
        made.append(Connections(pre.astype(np.int32), post.astype(np.int32), weight, delay))
    return made


def input_steps(
    channel: NDArray[np.int64], time_ms: NDArray[np.float64], dt: float
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Put one trial's input on the grid, and return its channels and steps in order of time.

    A channel carries one spike a step, so a second in that step waits for the next free one.

    >>> input_steps(np.array([0, 0, 1]), np.array([0.01, 0.02, 0.1]), 0.1)
    (array([0, 1, 0]), array([1, 1, 2]))
    """
    if time_ms.max(initial=0) / dt >= 2**30:
        raise InputError(
            f"dt: {dt:g} ms is too short for input at {time_ms.max():g} ms. Lengthen it."
        )
    order = np.lexsort((time_ms, channel))
    channel = channel[order]
    offset = np.arange(len(channel)) - channel * 2**32  # restarts the maximum at each channel
    step = np.maximum.accumulate(steps_up(time_ms[order], dt) - offset) + offset
    order = np.lexsort((channel, step))
    return channel[order], step[order]
