"""Generate a `Program`'s C++ project, whose binary reads all of its numbers when it starts.

Brian2 takes over the exception hook and Ctrl-C, and its device is global. So this runs only as a
process of its own: `python -m ...program`, in a folder that holds `program.json`.
"""

import re
import sys
from pathlib import Path
from typing import Any

import brian2 as b2
import numpy as np
from pydantic import TypeAdapter

from spikelemma.circuits.description.cells import GIVEN
from spikelemma.circuits.engines.brian.network import assemble
from spikelemma.circuits.engines.brian.structure import INPUTS, Program
from spikelemma.circuits.models import cpp

# Stands in for Network::run, which has the duration compiled in and reads the system clock at
# every step.
_STEP = """
std::vector<codeobj_func> schedule;
for (const auto &[clock, code] : {network}.objects) if (code) schedule.push_back(code);
const auto skip = [&](codeobj_func code) {{
    schedule.erase(std::find(schedule.begin(), schedule.end(), code));
}};
const auto step = [&] {{
    for (const codeobj_func code : schedule) code();
    defaultclock.tick();
}};
auto &now = defaultclock.timestep[0];
"""

_STEPPER = """
inline Stepper<Model{k}> stepper{k};
inline int32_t advance{k}(int64_t step) {{ return stepper{k}.advance(step); }}
"""


def _array(variable: Any) -> str:
    return "brian::" + str(b2.device.get_array_name(variable, access_data=False))


def _read(variable: Any) -> str:
    room = "" if variable.dynamic else f", {variable.size}"
    return f"spikelemma::read({_array(variable)}{room});"


def _connect(synapses: Any) -> list[str]:
    """Stand in for `connect`, which would compile the number of synapses in."""
    synapses.connect(False)
    read = [synapses.variables[name] for name in ("_synaptic_pre", "_synaptic_post", "weight")]
    read.append(synapses.pre.variables["delay"])
    others = {_array(array) for array in synapses._registered_variables} - set(map(_array, read))
    count, queue = f"{_array(read[0])}.size()", f"{synapses.pre.name}.queue[0]"
    return [
        *map(_read, read),
        *sorted(f"{array}.assign({count}, 0);" for array in others),
        f"{_array(synapses.variables['N'])}[0] = {count};",
        f"delete {queue}, {queue} = new CSpikeQueue(0, {len(synapses.source)});",
    ]


def _set_preferences(headers: list[str]) -> None:
    """A user's preference files are for their own scripts, and must not change a build."""
    b2.prefs.reset_to_defaults()
    b2.set_device("cpp_standalone", build_on_run=False)
    b2.prefs.codegen.cpp.headers = [f'"{header}"' for header in headers]
    b2.prefs.codegen.cpp.extra_compile_args = []
    b2.prefs.core.stop_on_keyboard_interrupt = False  # Ctrl-C must not pass for a finished run


def _write_models(program: Program, path: Path) -> None:
    lines = ['#pragma once\n#include "precise.h"\nnamespace spikelemma {']
    for k, dynamics in enumerate(program.models):
        lines += [cpp.model_struct(f"Model{k}", dynamics, GIVEN, False), _STEPPER.format(k=k)]
    path.write_text("\n".join([*lines, "}"]), encoding="utf-8")


def _skip_unused(name: str, folder: Path) -> None:
    """End a group's loops at the last neuron in use, and tell GCC that it may vectorise them."""
    for kind, loop, shorter in [
        ("stateupdater", r"for\(int _idx=0; _idx<_N;", '_Pragma("GCC ivdep") for(int _idx=0, {};'),
        ("spike_thresholder", r"for\(size_t _idx=0; _idx<N;", "for(size_t _idx=0, {};"),
    ]:
        source = folder / "code_objects" / f"{name}_{kind}_codeobject.cpp"
        bound = shorter.format(f"_used=_array_{name}_sl_used[0]; _idx<_used")
        source.write_text(re.sub(loop, bound, source.read_text(encoding="utf-8")), encoding="utf-8")


def _fetch_ahead(name: str, folder: Path) -> None:
    """Let a link's loop over the synapses that are due ask for the numbers of later ones."""
    source = folder / "code_objects" / f"{name}_pre_codeobject.cpp"
    code = source.read_text(encoding="utf-8")
    arrays = sorted(set(re.findall(rf"(_ptr_array_{name}_\w+)\[_idx\]", code)))
    arguments = ", ".join(["*_spiking_synapses", "_spiking_synapse_idx", *arrays])
    turn = "const size_t _idx = (*_spiking_synapses)[_spiking_synapse_idx];"
    code = code.replace(turn, f"{turn}\nspikelemma::fetch({arguments});")
    source.write_text(code, encoding="utf-8")


def generate(program: Program, folder: Path) -> None:
    """Write the project into `folder`, without compiling it."""
    structure = program.structure
    _set_preferences(["launch.h", "models.h"] if program.models else ["launch.h"])
    if program.models:
        _write_models(program, folder / "models.h")
    insert, clock = b2.device.insert_code, b2.defaultclock
    insert("main", "while (spikelemma::more_input()) {")
    insert("main", "defaultclock.timestep[0] = 0, defaultclock.t[0] = 0;")
    insert("main", _read(clock.variables["dt"]))

    def fill(owner: Any) -> None:
        lines = _connect(owner) if isinstance(owner, b2.Synapses) else []
        lines += [_read(owner.variables[name]) for name in program.given.get(owner.name, [])]
        insert("main", "\n".join(lines))

    inputs = []
    if structure.inputs:
        none = np.zeros(0, int)
        inputs = [b2.SpikeGeneratorGroup(structure.inputs, none, none * b2.second, name=INPUTS)]
        for name in ("neuron_index", "_timebins"):
            insert("before_network_run", _read(inputs[0].variables[name]))
    network = assemble(structure, clock, inputs, fill)
    for name, event in program.monitored:
        network.add(b2.EventMonitor(network[name], event, name=f"{name}_{event}_log"))

    run = re.sub(r"@(\w+)\.(\w+)", lambda at: _array(network[at[1]].variables[at[2]]), program.run)
    step = _STEP.format(network=network.name)
    insert("after_network_run", f"{{ using namespace spikelemma;\n{step}\n{run}\n}}")
    b2.get_device().run_args_applied = True  # so that the compiler can drop their parser
    network.run(0 * b2.second, namespace={})  # sets up the schedule and the spike queues
    insert("main", "}\nreturn 0;")
    b2.device.build(directory=str(folder), compile=False, run=False)
    for group in structure.groups:
        if "sl_used" in network[group.name].variables:
            _skip_unused(group.name, folder)
    if program.models:
        for link in structure.links:
            _fetch_ahead(link.name, folder)


def _cause(error: BaseException) -> str:
    """Return the first cause of an error, which Brian2 wraps in a traceback of its own."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"{type(error).__name__}: {error}"


if __name__ == "__main__":
    b2.BrianLogger.log_level_error()
    try:
        generate(TypeAdapter(Program).validate_json(Path("program.json").read_bytes()), Path.cwd())
    except Exception as error:  # whatever Brian2 or SymPy makes of the user's equations
        sys.exit(_cause(error))
