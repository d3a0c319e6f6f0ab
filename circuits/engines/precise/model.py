"""The Brian2 network, and the generation of its C++ project.

One NeuronGroup holds every input channel and neuron of every trial in a launch, and parameters
and synapses are read when the binary starts. So a build depends on nothing but its capacity.

Brian2 takes over the exception hook and Ctrl-C, and its device is global. This module therefore
runs only as a process of its own: `python -m ...model FOLDER CAPACITY`.
"""

import sys
from typing import Any

import brian2 as b2

from spikelemma.circuits.engines.precise.variables import (
    GENERAL_COLUMNS,
    NEURON_COLUMNS,
    SIMPLE_COLUMNS,
    SOLVER_VARIABLES,
)

DYNAMICS = """
dv/dt = I - leak*v : 1                      # leak is 1/tau_m, and 0 for the nLIF
dI/dt = -rate*I : hertz                     # rate is 1/tau_s
dpv_boost/dt = -pv_rate*pv_boost : 1        # the kernel K of Lemma 3.3, for PV spikes
dsst_boost/dt = -sst_rate*sst_boost : 1     # and for SST spikes
theta = theta_0 + pv_boost + sst_boost : 1
leak : hertz (constant)
rate : hertz (constant)
pv_rate : hertz (constant)
sst_rate : hertz (constant)
theta_0 : 1 (constant)
"""

BOOKKEEPING = """
t_end = (t_in_timesteps + 1)*dt : second (shared)
keep_v : 1 (constant)                       # the propagator of DYNAMICS over one step
keep_I : 1 (constant)
keep_pv : 1 (constant)
keep_sst : 1 (constant)
I_to_v : second (constant)
v_start : 1                                 # the state when the step began
I_start : hertz
pv_start : 1
sst_start : 1
release : second                            # when the refractory period ends, off the grid
reset_due : second                          # a hair before the next reset between tokens
awake : 1                                   # 0 if the step began in a refractory period
least_divisor : 1 (constant)                # sqrt(epsilon) under gain control, otherwise 1
v_safe : 1                                  # no spike is possible below this potential
slack : 1                                   # v stays this far below threshold, all this step
inbox : integer                             # this step's arrivals, as a list in instep.h
fired : integer
t_spike : second                            # the exact time of the next spike, once it is known
probed : boolean (constant)
simple_first : integer (constant)            # where this neuron's synapses start, and how many
simple_count : integer (constant)
general_first : integer (constant)
general_count : integer (constant)
"""

# Brian2's `exact` refuses the nLIF and divides by zero at tau_m = tau_s, so this steps DYNAMICS.
# A refractory neuron is far from firing, except in the step that releases it.
PROPAGATOR = """
v_start = v
I_start = I
awake = at_most(release, t)
v = awake*(keep_v*v_start + I_to_v*I_start)
I = keep_I*I_start
room = v_safe - positive(v_start) - positive(dt*I_start)
slack = awake*room + (1 - awake)*1e200*(1 - 2*at_most(release, t_end))
inbox = 0
"""

# Skipped by launches with neither boosts nor resets between tokens. `solve_step` does those resets.
BOOST_PROPAGATOR = """
pv_start = pv_boost
sst_start = sst_boost
pv_boost = keep_pv*pv_start
sst_boost = keep_sst*sst_start
slack = (slack + least_divisor*(pv_boost + sst_boost))*(1 - at_most(reset_due, t_end))
"""

SYNAPSE = """
w : 1 (constant)
latency : second (constant)                 # the exact delay; Brian2's `delay` counts whole steps
delivered : integer
"""

# A synapse acts after the step's integration, and adds what its spike did since it arrived.
ON_SIMPLE_SPIKE = """
arrival = spike_time(i, delivered) + latency
delivered += 1
age = t_end_post - arrival
jump = w*rate_post
I_post += jump*current_left(age, rate_post, leak_post)
v_post += awake_post*jump*potential_gained(age, rate_post, leak_post)
slack_post -= positive(jump*age)
inbox_post = post(inbox_post, arrival, 0, w)
"""

GENERAL_SYNAPSE = """
slot : integer (constant)                   # 0: the current; 1: the PV boost; 2: the SST boost
part : integer (constant)                   # see layout.EARLY and layout.LATE
plastic : 1 (constant)
U : 1 (constant)                            # Tsodyks-Markram: release, 1/D and 1/F
recovery : hertz (constant)
forgetting : hertz (constant)
u : 1
spent : 1                                   # 1 - resources, just after the last spike
last_sent : second
"""

ON_GENERAL_SPIKE = """
sent = spike_time(i, delivered)
delivered += 1
resources = 1 - spent*exp(-recovery*(sent - last_sent))
u = U + u*(1 - U)*exp(-forgetting*(sent - last_sent))
spent = 1 - resources*(1 - u)
last_sent = sent
arrival = sent + latency
age = t_end_post - arrival
due = int(part == 0 or (part == 1 and arrival <= t_end_post) or (part == 2 and arrival > t))
amount = due*w*(1 - plastic + plastic*u*resources/U)
jump = int(slot == 0)*amount*rate_post
I_post += jump*current_left(age, rate_post, leak_post)
v_post += awake_post*jump*potential_gained(age, rate_post, leak_post)
pv_boost_post += int(slot == 1)*amount*exp(-pv_rate_post*age)
sst_boost_post += int(slot == 2)*amount*exp(-sst_rate_post*age)
slack_post -= positive(jump*age)
inbox_post = post(inbox_post, arrival, slot, amount)
"""

# Stands in for Network::run, which has the duration compiled in and reads the system clock at
# every step. It leaves out what a launch does not use, as `active = False` would.
_RUN = """
spikelemma::check_input_ended();
std::vector<codeobj_func> schedule;
for (const auto &[clock, code] : network.objects) {
    const bool unused =
        (!spikelemma::launch.boosts && code == _run_boosts_codeobject) ||
        (!spikelemma::launch.record && code == _run_neurons_probe_thresholder_codeobject);
    if (code && !unused) schedule.push_back(code);
}
for (; defaultclock.timestep[0] < spikelemma::launch.steps; defaultclock.tick()) {
    for (const codeobj_func code : schedule) code();
    spikelemma::clear_mail();
}
"""

_INTEGER = "integer"

#: The functions of instep.h and launch_io.h that the code above calls: arguments and result.
_FUNCTIONS: dict[str, tuple[list[Any], Any]] = {
    "positive": ([1], 1),
    "at_most": ([b2.second, b2.second], 1),
    "spike_time": ([_INTEGER, _INTEGER], b2.second),
    "current_left": ([b2.second, b2.hertz, b2.hertz], 1),
    "potential_gained": ([b2.second, b2.hertz, b2.hertz], b2.second),
    "post": ([_INTEGER, b2.second, _INTEGER, 1], _INTEGER),
    "solve_step": ([_INTEGER, b2.second, b2.second], _INTEGER),
    "target_of": ([_INTEGER], _INTEGER),
}


def _function(name: str, arguments: list[Any], result: Any) -> Any:
    def unit(kind: Any) -> Any:
        return 1 if kind is _INTEGER else kind

    def dtype(kind: Any) -> str:
        return _INTEGER if kind is _INTEGER else "float"

    function = b2.Function(
        None,
        arg_units=[unit(kind) for kind in arguments],
        arg_types=[_INTEGER if kind is _INTEGER else "any" for kind in arguments],
        return_unit=unit(result),
        return_type=dtype(result),
        stateless=name not in ("post", "solve_step"),
    )
    function.implementations.add_implementation("cpp", code=f"using spikelemma::{name};", name=name)
    return function


def _array(owner: Any, name: str) -> str:
    variable = getattr(owner, name).variable if name == "delay" else owner.variables[name]
    return "brian::" + str(b2.device.get_array_name(variable, access_data=False))


def _main(*lines: str) -> None:
    b2.device.insert_code("main", "\n".join(lines))


def _neurons(capacity: int, namespace: dict[str, Any]) -> Any:
    neurons = b2.NeuronGroup(
        capacity,
        DYNAMICS + BOOKKEEPING,
        method=lambda equations, variables=None, method_options=None: PROPAGATOR,
        events={"near": "slack <= 0", "probe": "probed"},
        threshold="t_spike <= t_end",
        reset="fired += 1\nt_spike = spike_time(i, fired)",
        namespace=namespace,
        name="neurons",
    )
    neurons.run_regularly(BOOST_PROPAGATOR, when="after_groups", name="boosts")
    # Before the threshold, find where in the step the candidates cross, in order. `solve_step` sets
    # t_spike, v and release, and applies the cap, gain control, WTA and resets between tokens.
    neurons.set_event_schedule("near", when="before_thresholds", order=0)
    neurons.run_on_event(
        "near", "inbox = solve_step(i, t, t_end)", when="before_thresholds", order=1
    )
    neurons.set_event_schedule("probe", when="end", order=0)
    _main(*(f"spikelemma::read({_array(neurons, n)}, {capacity});" for n in NEURON_COLUMNS))
    _main(*(f"spikelemma::neurons.{n} = {_array(neurons, n)};" for n in SOLVER_VARIABLES))
    _main(f"spikelemma::read_groups({capacity});")
    return neurons


def _synapses(neurons: Any, name: str, model: str, on_pre: str, columns: dict[str, Any]) -> Any:
    synapses = b2.Synapses(neurons, neurons, model, on_pre, namespace=neurons.namespace, name=name)
    _main("spikelemma::read_sized(spikelemma::targets);")
    synapses.connect(j=f"target_of({name}_first_pre + k) for k in range({name}_count_pre)")
    _main(*(f"spikelemma::read({_array(synapses, column)});" for column in columns))
    return synapses


def generate(folder: str, capacity: int) -> None:
    """Write the C++ project for `capacity` units into `folder`, without compiling it."""
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.codegen.cpp.headers = ['"instep.h"', '"launch_io.h"']
    b2.prefs.codegen.cpp.extra_compile_args = []
    b2.prefs.codegen.loop_invariant_optimisations = False  # it reorders floating-point sums
    b2.prefs.core.default_float_dtype = b2.float64
    b2.prefs.core.stop_on_keyboard_interrupt = False  # Ctrl-C must not pass for a finished run
    b2.prefs.devices.cpp_standalone.openmp_threads = 0
    namespace = {name: _function(name, *signature) for name, signature in _FUNCTIONS.items()}
    b2.device.insert_code("before_start", "spikelemma::open_input();")

    neurons = _neurons(capacity, namespace)
    simple = _synapses(neurons, "simple", SYNAPSE, ON_SIMPLE_SPIKE, SIMPLE_COLUMNS)
    general = _synapses(
        neurons, "general", SYNAPSE + GENERAL_SYNAPSE, ON_GENERAL_SPIKE, GENERAL_COLUMNS
    )
    spikes = b2.SpikeMonitor(neurons, variables=["t_spike"], name="spikes")
    traces = b2.EventMonitor(neurons, "probe", variables=["v", "theta"], name="traces")
    network = b2.Network(neurons, simple, general, spikes, traces, name="network")
    network.schedule = ["start", "groups", "synapses", "thresholds", "resets", "end"]

    _main(f"{_array(b2.defaultclock, 'dt')}[0] = spikelemma::launch.dt;")
    b2.device.insert_code("after_network_run", _RUN)
    network.run(0 * b2.second, namespace={})  # sets up the schedule and the spike queues
    monitored = [(spikes, "i"), (spikes, "t_spike"), (traces, "v"), (traces, "theta")]
    arrays = ", ".join(_array(monitor, name) for monitor, name in monitored)
    b2.device.insert_code("before_end", f"return spikelemma::write_output({arrays});")
    b2.device.build(directory=folder, compile=False, run=False)


if __name__ == "__main__":
    generate(sys.argv[1], int(sys.argv[2]))
