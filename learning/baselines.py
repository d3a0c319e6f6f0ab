"""Ordinary sequence models, sized to match a spiking network's number of parameters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spikelemma.learning.backend import jax, jnp
from spikelemma.learning.neurons import Array

_HEADS = 2


def _normalised(x: Array) -> Array:
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(x.var(-1, keepdims=True) + 1e-5)


def _recurrent(weights: Sequence[Array], inputs: Array, gated: bool) -> Array:
    feed, loop, bias = weights

    def step(state: Array, drive: Array) -> tuple[Array, None]:
        if not gated:
            return jnp.tanh(drive + state @ loop.T), None
        given, recurrent = jnp.split(drive, 3, axis=1), jnp.split(state @ loop.T, 3, axis=1)
        keep, reset = (
            jax.nn.sigmoid(given[0] + recurrent[0]),
            jax.nn.sigmoid(given[1] + recurrent[1]),
        )
        return keep * state + (1 - keep) * jnp.tanh(given[2] + reset * recurrent[2]), None

    rest = jnp.zeros((len(inputs), loop.shape[1]), jnp.float32)
    return jax.lax.scan(step, rest, jnp.swapaxes(inputs, 0, 1) @ feed.T + bias)[0]


def _transformer(weights: Sequence[Array], inputs: Array) -> Array:
    """One block with sinusoidal positions, read at the last token, whose query alone matters."""
    embed, query, key, value, mix, widen, bias, narrow = weights
    (trials, length, _), width = inputs.shape, len(embed)
    angles = np.arange(length)[:, None] / 100 ** (np.arange(0, width, 2) / width)
    tokens = inputs @ embed.T + np.hstack([np.sin(angles), np.cos(angles)]).astype(np.float32) / 2
    seen = _normalised(tokens)
    asked, keys, values = (
        part.reshape(trials, -1, _HEADS, width // _HEADS)
        for part in (seen[:, -1] @ query.T, seen @ key.T, seen @ value.T)
    )
    scores = (asked * keys).sum(-1, keepdims=True) / math.sqrt(width // _HEADS)
    heard = (jax.nn.softmax(scores, axis=1) * values).sum(1).reshape(trials, width)
    last = tokens[:, -1] + heard @ mix.T
    return last + jax.nn.relu(_normalised(last) @ widen.T + bias) @ narrow.T


class Baseline(NamedTuple):
    """One layer of a tanh "RNN", a "GRU", or a "Transformer" with `hidden` feed-forward units."""

    kind: str
    channels: int
    width: int
    hidden: int = 0

    @classmethod
    def matching(cls, kind: str, channels: int, classes: int, parameters: int) -> "Baseline":
        """Return the model whose number of parameters is closest to the one given."""
        widths = range(1, math.isqrt(parameters) + 2)
        models = [cls(kind, channels, width) for width in widths]
        if kind == "Transformer":
            even = widths[_HEADS - 1 :: _HEADS]
            models = [cls(kind, channels, n, m) for n in even for m in range(n, 2 * n + 1)]
        return min(models, key=lambda model: abs(model.parameters(classes) - parameters))

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """The shapes of the weights."""
        n, m = self.width, self.hidden
        if self.kind == "Transformer":
            return [(n, self.channels), *[(n, n)] * 4, (m, n), (m,), (n, m)]
        rows = 3 * n if self.kind == "GRU" else n
        return [(rows, self.channels), (rows, n), (rows,)]

    def parameters(self, classes: int) -> int:
        """Count the parameters, with those of the read-out."""
        return sum(map(math.prod, self.shapes)) + classes * (self.width + 1)

    def initial(self, rng: np.random.Generator) -> list[Array]:
        """Draw weights of variance 1 / fan-in. Recurrent models start out able to remember."""
        weights = [
            rng.normal(0, shape[1] ** -0.5, shape) if len(shape) == 2 else np.zeros(shape)
            for shape in self.shapes
        ]
        if self.kind == "RNN":
            weights[1] = np.linalg.qr(weights[1])[0]
        if self.kind == "GRU":
            weights[2][: self.width] = 2.0
        return weights

    def features(self, weights: Sequence[Array], inputs: Array) -> Array:
        """Return the state after the last token."""
        if self.kind == "Transformer":
            return _transformer(weights, inputs)
        return _recurrent(weights, inputs, gated=self.kind == "GRU")
