"""Counterexamples as folders that `spikelemma simulate` replays."""

from pathlib import Path
from typing import Any

from spikelemma.analysis.tables.text import short
from spikelemma.circuits import Circuit, save_circuit, save_stimulus
from spikelemma.circuits.files.folders import write_manifest
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.claims.claim import Claim
from spikelemma.protocols.harness.claims.judging import Judgement
from spikelemma.protocols.harness.execution.study import Case, Study
from spikelemma.protocols.harness.sweeps.labels import CONTROL
from spikelemma.protocols.harness.sweeps.sweep import Sweep

KIND = "counterexample"


def _step_used(study: Study, case: Case, duration: float) -> float:
    return study.simulate([case], Milliseconds(duration))[0].dt


def write_counterexample(
    folder: Path,
    study: Study,
    case: Case,
    duration: Milliseconds,
    account: str,
    control: Circuit | None = None,
    **facts: Any,
) -> None:
    """Write a run's circuit and input, what they show, and the commands that repeat it."""
    dt = Milliseconds(study.compute("replay", _step_used, [(study.measuring, case, duration)])[0])
    save_circuit(case[0], folder / "circuit.toml")
    save_stimulus(case[1], folder / "input.csv")
    engine = "--engine exact" if study.engine == "exact" else f'--dt "{dt}"'
    options = f'input.csv --duration "{duration}" {engine}'
    commands = [
        f"spikelemma simulate circuit.toml {options} --out replay",
        "spikelemma analyse replay",
    ]
    if control:
        save_circuit(control, folder / "control.toml")
        commands += [
            f"spikelemma simulate control.toml {options} --out control",
            "spikelemma analyse control",
        ]
    text = "\n".join([account, "", "To replay it, in this folder:", "", *commands, ""])
    (folder / "README.txt").write_text(text, encoding="utf-8")
    configuration = {"duration": str(duration), "dt": str(dt)}
    write_manifest(
        folder, KIND, configuration=configuration, seed=study.seed, engine=study.engine, **facts
    )


def write_run(claim: Claim, swept: Sweep, judged: Judgement, folder: Path) -> None:
    """Save the run of a sweep that violates a claim, beside its control."""
    study, finding, run = swept.design.study, judged.finding, judged.run
    labels = {key: value for key, value in judged.labels.items() if key != "part"}
    condition, control = swept.condition(**labels), swept.condition(**labels | {"variant": CONTROL})
    if condition is None or run is None:
        raise LookupError(f"{claim.name} has rows for {labels}, which was not swept")
    where = run._asdict() | judged.labels
    account = (
        f"Claim {claim.name}: {claim.statement}.\nMeasured ({claim.quantity}): "
        f"{short(finding.measured)}, against {short(finding.bound)}.\nThis run: "
        f"{', '.join(f'{key} {value}' for key, value in where.items() if value != '')}."
    )
    without = control.case(run.seed, run.S)[0] if control and control is not condition else None
    case, facts = (
        condition.case(run.seed, run.S),
        {"claim": claim.name, "measured": finding.measured},
    )
    write_counterexample(folder, study, case, study.duration(run.S), account, without, **facts)
