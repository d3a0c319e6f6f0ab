"""One step of a group of neurons in the training model, and the gradient that it passes back.

As in the exact engine, a neuron has a potential v and a charge q = tau_s I. Both are moved over
the step by the exact propagator. Within the step the current is taken to be constant, which gives
the number of spikes and their times, so a long step loses no spikes.

Spikes are computed without gradients. Each result then gains a term that is 0 in value and carries
the slope that we choose for it, so the backward pass is a short linear recurrence.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from spikelemma.learning.backend import jax, jnp
from spikelemma.learning.plan import Group

Array: TypeAlias = Any
State: TypeAlias = dict[str, Array]
Slope: TypeAlias = Callable[[Array], Array]

fixed = jax.lax.stop_gradient

#: Each is 1 at the threshold, and falls with the distance x >= 0 below it.
SURROGATES: dict[str, Slope] = {
    "fast-sigmoid": lambda x: 1 / (1 + x) ** 2,
    "arctan": lambda x: 1 / (1 + (math.pi / 2 * x) ** 2),
    "sigmoid": lambda x: 4 * jax.nn.sigmoid(2 * x) * jax.nn.sigmoid(-2 * x),
    "triangle": lambda x: jnp.maximum(1 - x / 2, 0),
}

#: In the gradient of a spike's time, a margin counts as at least this share of the threshold.
_LEAST_MARGIN = 0.1
_TINY = 1e-12

#: Rates closer than this get a series, since the closed form's gradient cancels in float32.
_CLOSE = 0.01


class Fired(NamedTuple):
    """A step's spikes: their number, and the sum and the first of their times within the step."""

    count: Array
    late: Array
    first: Array


def tangent(x: Array) -> Array:
    """Return 0, with the gradient of `x`."""
    return x - fixed(x)


class Propagator(NamedTuple):
    """After a step, v is a v + b q and q is k q. `rate` and `leak` are the step over each tau."""

    a: Array
    b: Array
    k: Array
    rate: Array
    leak: Array


def propagator(rate: Array, leak: Array) -> Propagator:
    """Solve one step, for the step over tau_s and over tau_m. Either may be trained."""
    apart = jnp.abs(rate - leak)
    far = jnp.maximum(apart, _CLOSE)
    mean = jnp.where(apart > _CLOSE, -jnp.expm1(-far) / far, 1 - apart / 2 + apart**2 / 6)
    b = rate * jnp.exp(-(rate + leak - apart) / 2) * mean
    return Propagator(jnp.exp(-leak), b, jnp.exp(-rate), rate, leak)


class _Path(NamedTuple):
    """The shape of v under a constant current: a share of one step's rise, against time in steps.

    Without a leak, which is None, it is a straight line.
    """

    leak: Array

    def share(self, time: Array) -> Array:
        return time if self.leak is None else jnp.expm1(-self.leak * time) / jnp.expm1(-self.leak)

    def time(self, share: Array) -> Array:
        """Invert `share`. What v never reaches takes many time constants."""
        if self.leak is None:
            return share
        return -jnp.log1p(jnp.maximum(share * jnp.expm1(-self.leak), 1e-7 - 1)) / self.leak


def at_rest(group: Group, trials: int) -> State:
    """Return the variables that a group's mechanisms need, all 0."""
    pv, sst = group.boost_rates
    needs = {"v": 1, "q": 1, "wait": group.refractory, "spent": group.cap, "won": group.winners}
    needs |= {"pv": pv, "sst": sst}
    return {name: jnp.zeros((trials, group.size), jnp.float32) for name in needs if needs[name]}


def _winners(group: Group, won: Array, crossed: Array, first: Array) -> Array:
    """Give a bin's free places to the neurons that cross first, and ties to the lower index."""
    entering = crossed & ~won
    when, index = jnp.where(entering, first, 2.0), jnp.arange(group.size)
    other, mine = when[:, :, None], when[:, None, :]
    ahead = jnp.where(index[:, None] < index, other <= mine, other < mine).sum(1, dtype=jnp.float32)
    return won | (entering & (ahead + won.sum(1, keepdims=True) < group.winners))


def advance(
    group: Group,
    moved: Propagator,
    state: State,
    arrivals: dict[int, Array],
    number: Array,
    surrogate: Slope,
    timing: bool,
) -> tuple[State, Fired]:
    """Take a group through step `number`. `arrivals` are the weights that reach each slot.

    Without `timing`, no gradient passes through a spike's time within the step.
    """
    (a, b, k, rate, leak), new = moved, {}
    q = state["q"] + arrivals.get(0, 0.0)
    new["q"] = k * q
    asleep = jnp.minimum(state["wait"], 1) if group.refractory else 0.0
    end = a * state["v"] + (1 - asleep) * b * q

    level = group.threshold
    for slot, (name, decay) in enumerate(zip(("pv", "sst"), group.boost_rates, strict=True), 1):
        if decay:
            boost = state[name] + arrivals[slot]
            level += boost * (-math.expm1(-decay) / decay)  # its mean over the step
            new[name] = boost * math.exp(-decay)
    if group.epsilon:  # from the step's start, since `end` has yet to be reset
        level *= jnp.sqrt(group.epsilon + (state["v"] ** 2).mean(1, keepdims=True))

    start, v, theta, b = fixed((state["v"], end, level, b))
    rise, climb = jnp.maximum(v - start, _TINY), jnp.maximum(b * fixed(q), _TINY)
    path = _Path(fixed(leak) if group.leak else None)
    able = state["spent"] < group.cap if group.cap else True
    crossed = (v >= theta) & able
    first = asleep + (1 - asleep) * path.time(jnp.clip((theta - start) / rise, 0, 1))
    fires = resets = crossed
    pause: Array = group.refractory
    if group.winners:
        won = _winners(group, (state["won"] > 0) & (number % group.bin > 0), crossed, first)
        new["won"], fires = won.astype(jnp.float32), crossed & won
        resets, pause = fires if group.hold else crossed, jnp.where(won, pause, 0.0)

    period = path.time(theta / climb) + pause
    more = jnp.floor(jnp.maximum(1 - first, 0) / period)
    if group.cap:
        more = jnp.minimum(more, group.cap - state["spent"] - 1)
    release = first + more * period + pause
    count = jnp.where(fires, 1 + more, 0.0)
    if group.cap:
        new["spent"] = state["spent"] + count
    if group.refractory:
        new["wait"] = jnp.maximum(jnp.where(resets, release, state["wait"]) - 1, 0)

    # Past the threshold, a further theta of charge is one more spike. Below it the surrogate acts
    # as a rate per tau_s, so that it does not depend on the step. What a spike takes, v loses.
    below = jnp.minimum(fixed(rate), 1) * surrogate(jnp.maximum(1 - v / theta, 0))
    share = jnp.where(resets, 1.0, below) * able
    excess = tangent(end - level)
    after = jnp.where(resets, climb * path.share(jnp.maximum(1 - release, 0)), v)
    new["v"] = after + tangent(end) * (1 - share)
    if group.reset_every:
        new["v"] *= (number + 1) % group.reset_every > 0

    count += share / theta * excess
    margin = jnp.maximum(rise, _LEAST_MARGIN * b * theta)
    shift = jnp.where(fires, -1 / margin, 0.0) * excess if timing else 0.0
    middle = jnp.where(fires, first + more * period / 2, 0.5)
    return new, Fired(count, count * middle + shift, first + shift)
