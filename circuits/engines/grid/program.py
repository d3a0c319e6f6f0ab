"""Generate a structure's C++ project, whose binary reads all of its numbers when it starts.

Brian2's device is global, so this runs only as a process of its own:
`python -m ...program FOLDER`, where FOLDER holds `structure.json`.
"""

import json
import sys
from pathlib import Path
from typing import Any

import brian2 as b2
import numpy as np

from spikelemma.circuits.engines.grid.blueprint import INPUTS, Group, Link, Structure
from spikelemma.circuits.engines.grid.network import assemble

# Stands in for Network::run, which has the duration compiled in.
_RUN = """
{io}::check_input_ended();
for (; defaultclock.timestep[0] < {io}::launch.steps; defaultclock.tick()) {{
    if ({io}::launch.record) {{ {trace} }}
    for (const auto &[clock, code] : {network}.objects) if (code) code();
    if ({events} > {io}::launch.event_budget) {io}::fail("spikelemma-stop budget");
}}
"""
_IO = "spikelemma_grid"


def _array(variable: Any) -> str:
    return "brian::" + str(b2.device.get_array_name(variable, access_data=False))


def _connect(synapses: Any) -> list[str]:
    """Stand in for `connect`, which would compile the number of synapses in."""
    synapses.connect(False)
    read = [synapses.variables[name] for name in ("_synaptic_pre", "_synaptic_post", "weight")]
    read.append(synapses.pre.variables["delay"])
    count = f"{_array(read[0])}.size()"
    return [
        *(f"{_IO}::read({_array(variable)});" for variable in read),
        *sorted(f"{_array(array)}.resize({count});" for array in synapses._registered_variables),
        f"{_array(synapses.variables['N'])}[0] = {count};",
    ]


def generate(folder: Path) -> None:
    """Write the project into `folder`, without compiling it."""
    (channels, groups, links), constants = json.loads((folder / "structure.json").read_bytes())
    structure = Structure(channels, [Group(*g) for g in groups], [Link(*k) for k in links])
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.codegen.cpp.headers = ['"grid_io.h"']
    b2.prefs.codegen.cpp.extra_compile_args = []
    b2.prefs.core.default_float_dtype = b2.float64
    b2.prefs.core.stop_on_keyboard_interrupt = False  # Ctrl-C must not pass for a finished run
    b2.prefs.devices.cpp_standalone.openmp_threads = 0
    insert = b2.device.insert_code
    insert("before_start", f"{_IO}::read(&{_IO}::launch, 1);")

    def fill(owner: Any) -> None:
        lines = [f"{_IO}::read({_array(owner.variables[n])}, 1);" for n in constants[owner.name]]
        insert(
            "main", "\n".join(lines + (_connect(owner) if isinstance(owner, b2.Synapses) else []))
        )

    inputs = b2.SpikeGeneratorGroup(channels, np.zeros(0, int), [] * b2.second, name=INPUTS)
    set_dt = f"{_array(inputs.clock.variables['dt'])}[0] = {_IO}::launch.dt;"
    insert("main", set_dt)
    network = assemble(structure, inputs, fill)

    written, traced, counts = [], [], []
    for group in structure.groups:
        neurons = network[group.name]
        for event in ["spike", *{"loss"} & set(group.events)]:
            monitor = b2.EventMonitor(neurons, event, name=f"{group.name}_{event}_log")
            network.add(monitor)
            written += [_array(monitor.variables[name]) for name in ("i", "t")]
            counts.append(f"{written[-1]}.size()")
        written += [f"{_array(neurons.variables[name])}, {group.size}" for name in group.changing]
        traced += [f"{_array(neurons.variables[name])}, {group.size}" for name in group.traced]

    for name in ("neuron_index", "_timebins"):
        insert("before_network_run", f"{_IO}::read({_array(inputs.variables[name])});")
    trace = " ".join(f"{_IO}::trace({array});" for array in traced)
    loop = _RUN.format(io=_IO, network=network.name, trace=trace, events=" + ".join(counts))
    insert("after_network_run", loop)
    network.run(0 * b2.second, namespace={})  # sets up the schedule and the spike queues
    output = [f"{_IO}::write({array});" for array in [*written, f"{_IO}::traces"]]
    insert("before_end", "\n".join([*output, "return 0;"]))
    b2.device.build(directory=str(folder), compile=False, run=False)


def _cause(error: BaseException) -> str:
    """Return the first cause of an error, which Brian2 wraps in a traceback of its own."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    b2.BrianLogger.log_level_error()
    try:
        generate(Path(sys.argv[1]))
    except Exception as error:  # whatever Brian2 or SymPy makes of the user's equations
        sys.exit(_cause(error))
