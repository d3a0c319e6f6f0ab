"""Before the long work: build what is not cached, and refuse a circuit that cannot be measured."""

from spikelemma.analysis.measures.replay import compile_kernels
from spikelemma.circuits import InputError, Recording
from spikelemma.circuits.description.circuit import instantaneous_synapses, user_equations
from spikelemma.protocols.harness.execution.progress import announce
from spikelemma.protocols.harness.execution.study import Case, Study
from spikelemma.protocols.harness.sweeps.inputs import ordinary
from spikelemma.protocols.harness.sweeps.labels import NLIF


def _try_out(study: Study, case: Case | None, length: int) -> None:
    if case:
        refuse_silence(study.simulate([case], study.duration(length))[0])
    else:
        compile_kernels()


def preflight(study: Study) -> None:
    """Simulate the longest ordinary sequence on both engines, while the analysis compiles."""
    if study.circuit and (reason := user_equations(study.circuit)):
        raise InputError(
            f"circuit: {reason}, and claims are judged on margins, bounds and derivatives, which "
            "need the built-in neuron. Use `simulate`, `analyse` or `sweep` for its spike counts, "
            "causal sets, reach and pieces."
        )
    if study.circuit and (reason := instantaneous_synapses(study.circuit)):
        raise InputError(
            f"circuit: {reason}, and claims are judged on causal sets and derivatives, which they "
            "lack. Use `simulate` and `analyse` for its spike counts and firing rates."
        )
    length, light = max(study.lengths), study.measuring
    if length < max(study.settings.lengths):
        announce(f"The tokens have {length} rows, so no sequence is longer than that.")
    case = ordinary.make(study, NLIF, 0, length)
    calls = [(light, case, length), (light, None, length), (light.exact, case, length)]
    study.compute("compiling, unless it is cached", _try_out, calls)


def refuse_silence(recording: Recording) -> None:
    """Raise an error that names the first silent layer, if the output never fired."""
    layers, active = (
        range(1, len(recording.circuit.populations) + 1),
        set(recording.spikes["layer"]),
    )
    if layers[-1] not in active:
        raise InputError(
            f"The network is silent: layer {min(set(layers) - active)} never fired in "
            f"{recording.duration}, so the output has nothing to measure. Raise the weights, so "
            "that each neuron's sum to more than its threshold, or lower the threshold."
        )
