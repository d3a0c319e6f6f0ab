"""The compiled simulation of one trial, and of its traces. Times are in ms."""

from spikelemma.circuits.engines.exact.arrivals import announce, inject, receive, seek
from spikelemma.circuits.engines.exact.coupled import (
    drift,
    next_release,
    passage_of,
    reset_if_due,
    reset_unit,
    run_coupled,
)
from spikelemma.circuits.engines.exact.independent import run_independent
from spikelemma.circuits.engines.exact.lazy import run_lazy
from spikelemma.circuits.engines.exact.tables import (
    DONE,
    FULL,
    NEVER,
    PAUSED,
    PV,
    SST,
    THETA,
    Floats,
    Integers,
    Outside,
    Row,
    Sparse,
    Table,
    V,
    cached,
)
from spikelemma.circuits.units import TIE_MS


@cached
def simulate(
    trials: Table,
    layers: Table,
    feeds: Table,
    synapses: Table,
    weights: Floats,
    cells: Floats,
    units: Integers,
    times: Floats,
    sparse: Sparse,
    outside: Outside,
) -> int:
    """Carry a trial on until it is DONE, its log is FULL, or it has PAUSED for want of fuel.

    Stages run one after another. Within a loop, the layer that is due first goes next.
    """
    trial = trials[0]
    while trial.stage < len(layers):
        end_stage, layer = trial.stage, layers[trial.stage]
        while end_stage < len(layers) and layers[end_stage].stage == layer.stage:
            if layers[end_stage].due < layer.due:
                layer = layers[end_stage]
            end_stage += 1
        if layer.due > trial.end:
            trial.stage = end_stage
            continue
        if trial.fuel <= 0:
            return PAUSED
        first, state = trial.logged, (trial, layer, feeds, synapses, weights, cells, units, times)
        if layer.start == 0:
            status, trial.logged, layer.due = DONE, trial.inputs, NEVER
        elif outside is not None and layer.lazy:
            status = run_lazy(*state, sparse, outside)
        elif layer.coupled:
            status = run_coupled(*state, sparse, outside)
        elif layer.leak == 0:  # a constant, so that the nLIF gets code of its own
            status = run_independent(*state, sparse, 0.0)
        else:
            status = run_independent(*state, sparse, layer.leak)
        if status == FULL:
            return FULL
        if trial.logged > first:
            announce(layer, layers, feeds, units, times, first, trial.logged)
    return DONE


@cached
def replay(
    layer: Row,
    feeds: Table,
    synapses: Table,
    weights: Floats,
    cells: Floats,
    units: Integers,
    times: Floats,
    sparse: Sparse,
    outside: Outside,
    dt: float,
    channels: int,
    v: Floats,
    theta: Floats,
) -> None:
    """Fill in a layer's traces from a finished log, so that sampling cannot touch the spikes."""
    for number in range(layer.first_feed, layer.end_feed):
        feeds[number].stop = len(units)
        seek(feeds[number], units, times)
    entry = step = 0
    while step < len(v):
        until = receive(layer, feeds, synapses, weights, cells, units, times, sparse)
        until = inject(layer, cells, outside, until)
        while entry < len(units):
            unit = units[entry] if units[entry] >= 0 else ~units[entry]
            if 0 <= unit - layer.start < layer.size:
                if times[entry] > layer.now:
                    until = times[entry] if times[entry] < until else until
                    break
                reset_unit(layer, cells, unit, times[entry], units[entry] >= 0)
            entry += 1
        reset_if_due(layer, cells)
        until = layer.next_reset if layer.next_reset < until else until
        until, sample = next_release(layer, cells, until), (step + 1) * dt
        sampling = until > sample + TIE_MS
        if sampling:
            until = sample if sample > layer.now else layer.now
        drift(layer, cells, outside, passage_of(layer, until - layer.now))
        layer.now = until
        if sampling:
            for unit in range(layer.start, layer.start + layer.size):
                v[step, unit - channels] = cells[V, unit]
                boost = cells[PV, unit] + cells[SST, unit]
                rest = cells[THETA, unit] if layer.general else layer.threshold
                theta[step, unit - channels] = rest + boost
            step += 1
