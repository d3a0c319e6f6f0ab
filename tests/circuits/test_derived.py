"""What is derived from a wiring is kept for many small circuits, and for few large ones."""

import numpy as np
import pytest

from spikelemma.circuits import Circuit
from spikelemma.circuits.description.circuit import wiring_of
from spikelemma.circuits.description.derived import per_wiring


@pytest.mark.parametrize(("size", "rounds_computed"), [(10, 1), (120, 2)])
def test_circuits_that_take_turns_are_prepared_again_only_if_large(size, rounds_computed):
    computed = []

    @per_wiring
    def total(wiring):
        computed.append(wiring)
        return wiring.weights.sum()

    layers = [{"size": size, "weights": np.full((size, size), k)} for k in range(8)]
    wirings = [wiring_of(Circuit.stack(size, [layer])) for layer in layers]
    assert [total(one) for one in 2 * wirings] == 2 * [k * size**2 for k in range(8)]
    assert len(computed) == 8 * rounds_computed
