"""The tables behind the corrected rows: their verdicts, and that each verdict can go otherwise."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from spikelemma.analysis.inference.verdicts import (
    CONSISTENT,
    VIOLATED,
    at_least,
    at_most,
    with_slack,
)
from spikelemma.analysis.measures import corrected
from spikelemma.circuits import Circuit, counterexamples
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.execution.settings import settings_for
from spikelemma.protocols.harness.execution.study import Study
from spikelemma.protocols.parts import corrections


def study(seed=0):
    return Study(settings_for("quick", {"lengths": "1,2,8,32"}), seed, engine="exact")


def spoil_constants(monkeypatch, change):
    true = corrected.log10_constants
    monkeypatch.setattr(corrected, "log10_constants", lambda *a, **k: change(true(*a, **k)))


def without_mechanism(monkeypatch, family, change):
    true = getattr(counterexamples, family)
    monkeypatch.setattr(
        counterexamples, family, lambda *a: replace(true(*a), circuit=change(true(*a).circuit))
    )


quadratic_need, cap_required = (partial(corrections.samples_enough, bound=b) for b in (2.0, 1.0))


@pytest.mark.parametrize("seed", range(10))
def test_the_verdicts_do_not_depend_on_the_seed(seed):
    for rows, judge, verdict in [
        (corrections.within_class, at_most, CONSISTENT),
        (corrections.refractory_bound, at_most, CONSISTENT),
        (quadratic_need, at_least, VIOLATED),
        (quadratic_need, at_most, CONSISTENT),
        (cap_required, at_least, VIOLATED),
    ]:
        table = rows(study(seed))
        assert table["premises_held"].all()
        assert judge(table).verdict == verdict


@pytest.mark.parametrize(("field", "factor"), [("inputs", 0.999), ("weights", 0.01)])
def test_a_weaker_constant_is_violated(monkeypatch, field, factor):
    spoil_constants(
        monkeypatch, lambda c: c._replace(**{field: getattr(c, field) + math.log10(factor)})
    )
    rows = corrections.within_class(study())
    assert at_most(rows[rows["part"].str.startswith(field)]).verdict == VIOLATED


def test_refractory_neurons_violate_the_constant_of_one(monkeypatch):
    spoil_constants(monkeypatch, lambda c: c._replace(inputs=0.0))
    assert at_most(corrections.refractory_bound(study())).verdict == VIOLATED


def test_a_given_circuit_is_used_or_is_outside_the_premises():
    def neuron(weights):
        return Circuit.stack(2, [{"size": 1, "weights": [weights]}])

    rows = with_slack(corrections.within_class(replace(study(), circuit=neuron([1.0, 0.5]))))
    near = rows[rows["part"] == "weights, near"]
    # c = 5 ms * 2 inputs * e^3, and each weight moves by 1e-4.
    assert near["bound"].to_numpy() == pytest.approx(1e-3 * math.exp(3) * near["S"], rel=1e-6)
    signed = replace(study(), circuit=neuron([2.0, -0.5]))
    assert not corrections.within_class(signed)["premises_held"].any()
    assert "positive weights" in corrections.unmet(signed)


def test_a_quadratic_sample_bound_would_refute_nothing(monkeypatch):
    monkeypatch.setattr(corrected, "samples_enough", lambda layers, length, **_: length**2)
    assert at_least(quadratic_need(study())).verdict == CONSISTENT
    assert at_least(cap_required(study())).verdict == CONSISTENT


def test_with_a_refractory_period_the_samples_grow_about_linearly():
    rows = corrections.samples_enough(study(), 1.0, refractory=Milliseconds(3))
    assert rows.loc[rows["S"] == 32, "measured"].between(0.8, 1.05).all()


@pytest.mark.parametrize("capped", [False, True])
def test_the_covering_bound_fails_for_several_outputs_and_holds_for_one(capped):
    rows = corrections.covering(study(), capped=capped)
    assert rows["premises_held"].all()
    assert rows["measured"].tolist() == [4**5, 203**2, 2028**2]
    assert (rows["measured"] > rows["bound"]).all()
    assert at_most(corrections.covering(study(), capped=capped, outputs=1)).verdict == CONSISTENT


def test_the_refractory_orbit_is_made_of_tokens_and_outgrows_the_papers_base(monkeypatch):
    phases = counterexamples.refractory_orbit(40).stimulus.time_ms - 30 * np.arange(40)
    assert 0 <= phases.min() <= phases.max() <= 21
    rows = corrections.refractory_growth(study())
    assert rows["measured"].iloc[-1] == pytest.approx(math.exp(23 / 5), rel=1e-4)
    assert rows["bound"].to_numpy() == pytest.approx(6)
    assert at_most(rows).verdict == VIOLATED
    without_mechanism(monkeypatch, "refractory_orbit", lambda c: c.with_layers(refractory="0 ms"))
    assert corrections.refractory_growth(study())["measured"].to_numpy() == pytest.approx(1)


def test_the_constant_in_the_weights_grows_as_one_over_h_and_not_under_a_cap(monkeypatch):
    rows = corrections.steep_weights(study())
    assert rows["measured"].to_numpy() == pytest.approx(1, abs=0.02)  # 1/h - 1/w, at h <= 0.01
    assert at_most(rows).verdict == VIOLATED
    without_mechanism(monkeypatch, "steep_in_the_weight", lambda c: c.with_layers(spike_cap=2))
    assert corrections.steep_weights(study())["measured"].max() < 0.1
