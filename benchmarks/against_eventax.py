"""Time precise spikes and a gradient beside eventax, on 16-64-64 Izhikevich neurons.

    pip install eventax
    python benchmarks/against_eventax.py

Both hear 16 tokens of the workload, without a refractory period, which eventax's neuron lacks. The
gradient is that of one output neuron's last spike in every input time and weight, and its time
includes the simulation. Figures are median CPU times, once everything is compiled.

eventax runs in float64, with Dopri8, which was faster than Tsit5, and with no more event steps than
it needs. It is spared the delays, which only shift each layer's spikes. Its tolerance must leave
its spikes no more accurate than spikelemma's are at the default.

The reference is SciPy's DOP853. Moving each input the way its derivative points, by central
differences, gives the reference for `l1_times`.
"""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import workload as w
from scipy.integrate import solve_ivp
from timing import in_turns

from spikelemma.analysis import sensitivity
from spikelemma.circuits import Stimulus, simulate

# Threads only add CPU time to arrays this small.
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
try:
    import diffrax
    import equinox
    import jax
    import optimistix
    from eventax.evnn import FFEvNN
    from eventax.neuron_models import Izhikevich
except ImportError:
    sys.exit("This benchmark needs eventax: pip install eventax")
jax.config.update("jax_enable_x64", True)

DEPTH, TOKENS, ROUNDS, LEAST_SPEEDUP = 2, 16, 21, 8.0
WEIGHTS, END_MS = w.weights(depth=DEPTH), TOKENS * w.INTERVAL + w.TAIL
CHANNEL, TIME_MS = w.input_spikes(tokens=TOKENS)

#: The numbers of the model that is named "izhikevich".
A, B, C, D, PEAK, REST, WEIGHT_UNIT = 0.02, 0.2, -65.0, 8.0, 30.0, -70.0, 6.8

TOLERANCE, ROOT_TOLERANCE, FIRST_STEP_MS, CHECKPOINTS = 3e-10, 1e-8, 0.2, 16
STEP_MS, AGREEMENT = 1e-5, 1e-5


def _rates(_: float, state: w.Array) -> w.Array:
    v, u, current = state.reshape(3, -1)
    dv = 0.04 * v**2 + 5 * v + 140 - u + current
    return np.concatenate([dv, A * (B * v - u), -current / w.TAU_S])


def _peak(_: float, state: w.Array) -> float:
    return state[: w.WIDTH].max() - PEAK


_peak.terminal = True


def by_scipy(time_ms: w.Array) -> w.Spikes:
    """Solve each layer from event to event, and return the last one's spikes."""
    index = CHANNEL
    for matrix in WEIGHTS:
        now, spikes, order = 0.0, [], np.argsort(time_ms)
        state = np.repeat([REST, B * REST, 0.0], w.WIDTH)
        arrivals = [*time_ms[order] + w.DELAY, END_MS]
        for arrival, row in zip(arrivals, [*matrix.T[index[order]], 0], strict=True):
            while now < arrival:
                span = now, arrival
                run = solve_ivp(_rates, span, state, "DOP853", events=_peak, rtol=1e-13, atol=1e-13)
                now, state = run.t[-1], run.y[:, -1]
                if run.status == 1:
                    spikes.append((neuron := state[: w.WIDTH].argmax(), now))
                    state[neuron], state[w.WIDTH + neuron] = C, state[w.WIDTH + neuron] + D
            state[-w.WIDTH :] += WEIGHT_UNIT * row
        index, time_ms = map(np.array, zip(*spikes, strict=True))
    return index, time_ms


class _AtRest(Izhikevich):
    def init_state(self, n_neurons: int) -> Any:
        return jax.numpy.tile(jax.numpy.array([REST, B * REST, 0.0]), (n_neurons, 1))


def network(events: int) -> Any:
    """Return eventax's network. Its weights are pre x post, with the inputs last."""
    neurons = DEPTH * w.WIDTH
    weights = np.zeros((neurons + w.INPUTS, neurons))
    weights[neurons:, : w.WIDTH], weights[: w.WIDTH, w.WIDTH :] = (m.T for m in WEIGHTS)
    solving = {
        "solver": diffrax.Dopri8(),
        "solver_stepsize": FIRST_STEP_MS,
        "stepsize_controller": diffrax.PIDController(TOLERANCE, TOLERANCE),
        "root_finder": optimistix.Newton(ROOT_TOLERANCE, ROOT_TOLERANCE),
        "adjoint": diffrax.RecursiveCheckpointAdjoint(CHECKPOINTS),
    }
    neuron = {"a": A, "b": B, "c": C, "d": D, "v_thresh": PEAK, "tau_syn": w.TAU_S}
    neuron |= {"init_weights": jax.numpy.array(WEIGHT_UNIT * weights), "init_bias": 0.0}
    return FFEvNN(
        [w.WIDTH] * DEPTH,
        w.INPUTS,
        _AtRest,
        END_MS,
        jax.random.key(0),
        max_event_steps=events,
        dtype=jax.numpy.float64,
        reset_grad_preserve=False,
        **solving,
        **neuron,
    )


@equinox.filter_jit
def _record(net: Any, inputs: Any) -> Any:
    return net.record(inputs)[:2]


@equinox.filter_jit
@equinox.filter_grad
def _gradient(arguments: Any, step: Any) -> Any:
    net, inputs = arguments
    return net.record(inputs)[0][step]


def theirs(spikes: int) -> tuple[Callable[[], w.Spikes], Callable[[], Any]]:
    """Return eventax's run for the last layer's spikes, and for a gradient in times and weights."""
    net = network(len(TIME_MS) + spikes + 2)
    inputs = jax.numpy.array(TIME_MS.reshape(TOKENS, w.INPUTS).T)
    neuron = np.asarray(_record(net, inputs)[1])
    last = jax.numpy.array(np.flatnonzero(neuron == w.WIDTH)[-1])

    def fire() -> w.Spikes:
        time_ms, neuron = map(np.asarray, _record(net, inputs))
        output = (neuron >= w.WIDTH) & np.isfinite(time_ms)
        return neuron[output] - w.WIDTH, time_ms[output] + DEPTH * w.DELAY

    def differentiate() -> tuple[w.Array, w.Array]:
        in_net, in_times = _gradient((net, inputs), last)
        return np.asarray(in_times).T.ravel(), np.asarray(in_net.neuron_model.weights)

    return fire, differentiate


def main() -> None:
    """Print times and errors, and fail if the two disagree or the comparison is not fair."""
    circuit = w.circuit(WEIGHTS, model="izhikevich", refractory="0 ms")
    stimulus = Stimulus(CHANNEL, TIME_MS)

    def record() -> Any:
        return simulate(circuit, stimulus, duration=w.duration(TOKENS))

    fire, differentiate = theirs(len(record().spikes))
    calls = {
        ("spikes", "eventax"): fire,
        ("spikes", "ours"): lambda: w.spikes_of(record(), DEPTH),
        ("gradient", "eventax"): differentiate,
        ("gradient", "ours"): lambda: sensitivity(record(), sample=1).iloc[0],
    }
    *trains, (in_times, in_weights), norms = (call() for call in calls.values())
    reference = by_scipy(TIME_MS)
    moved = (by_scipy(TIME_MS + step * np.sign(in_times)) for step in (STEP_MS, -STEP_MS))
    later, earlier = (time_ms[neuron == 0][-1] for neuron, time_ms in moved)
    l1_times = (later - earlier) / (2 * STEP_MS)
    errors = {
        "spikes": [w.largest_difference(train, reference) for train in trains],
        "gradient": [abs(l1 / l1_times - 1) for l1 in (np.abs(in_times).sum(), norms["l1_times"])],
    }
    apart = abs(np.abs(in_weights).sum() * WEIGHT_UNIT / w.TAU_S / norms["l1_weights"] - 1)

    costs, ratios = in_turns(calls, ROUNDS), []
    print(f"{'':10}{'eventax, ms':>12}{'ours, ms':>10}{'ratio':>7}{'its error':>11}{'ours':>9}")
    for job, (its, own) in errors.items():
        slow, fast = costs[job, "eventax"], costs[job, "ours"]
        ratios.append(slow / fast)
        print(f"{job:10}{slow:12.1f}{fast:10.1f}{ratios[-1]:7.1f}{its:11.1e}{own:9.1e}")
    print(f"{len(reference[0])} output spikes, with errors in ms. l1_times is {l1_times:.6f}, with")
    print(f"relative errors. The two values of l1_weights differ by {apart:.1e} of their size.")
    if not np.max([apart, *errors["spikes"], *errors["gradient"]]) < AGREEMENT:
        sys.exit(f"The results differ by more than {AGREEMENT:g}.")
    if errors["spikes"][0] < errors["spikes"][1]:
        sys.exit("eventax is the more accurate, so its TOLERANCE should be looser.")
    if min(ratios) < LEAST_SPEEDUP:
        sys.exit(f"Less than {LEAST_SPEEDUP:g} times as fast as eventax.")


if __name__ == "__main__":
    main()
