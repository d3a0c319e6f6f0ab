"""A run is perturbed on the cheaper engine, and compared with that engine's own spikes."""

import pytest

from spikelemma.protocols.harness.execution import study as study_module
from spikelemma.protocols.harness.execution.settings import settings_for
from spikelemma.protocols.harness.execution.study import Study
from spikelemma.protocols.harness.sweeps import measurement
from spikelemma.protocols.harness.sweeps.inputs import ordinary
from spikelemma.protocols.harness.sweeps.measurement import Depth, measure


@pytest.mark.parametrize(
    ("agreement_ms", "on_brian2", "on_exact"), [(1e-6, 1, 4), (-1, 4, 4)], ids=["agree", "differ"]
)
def test_brian2_perturbs_its_own_run_only_if_the_engines_differ(
    agreement_ms, on_brian2, on_exact, monkeypatch
):
    simulate_many, trials = study_module.simulate_many, {"brian2": 0, "exact": 0}

    def counted(cases, *, engine, **keys):
        trials[engine] += len(cases)
        return simulate_many(cases, engine=engine, **keys)

    monkeypatch.setattr(study_module, "simulate_many", counted)
    monkeypatch.setattr(measurement, "AGREEMENT_MS", agreement_ms)
    study = Study(settings_for("quick", {}))
    ((found,),) = measure(study, [ordinary.example(study, "LIF", 0, 4)], Depth.PERTURBATIONS)
    assert trials == {"brian2": on_brian2, "exact": on_exact}
    assert found.run.paired_times == pytest.approx(found.run.l1_times, rel=1e-3)
    assert found.run.paired_weights == pytest.approx(found.run.l1_weights, rel=1e-3)
