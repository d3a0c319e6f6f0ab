"""The tables behind the corrected rows: their verdicts, and that each verdict can go otherwise."""

import math

import numpy as np
import pytest

from spikelemma.analysis import causal_sets
from spikelemma.analysis.inference.verdicts import CONSISTENT, VIOLATED, at_least, at_most
from spikelemma.analysis.measures import corrected
from spikelemma.analysis.measures.comparison import output_spikes
from spikelemma.circuits import Circuit, InputError
from spikelemma.circuits.units import Milliseconds
from spikelemma.protocols.harness.execution.settings import settings_for
from spikelemma.protocols.harness.execution.study import Study
from spikelemma.protocols.parts import corrections, families


def study(seed=0):
    return Study(settings_for("quick", {"lengths": "1,2,8,32"}), seed, engine="exact")


def spoil_constants(monkeypatch, change):
    true = corrected.log10_constants
    monkeypatch.setattr(corrected, "log10_constants", lambda *a, **k: change(true(*a, **k)))


def without_mechanism(monkeypatch, family, **changes):
    true = getattr(families, family)
    monkeypatch.setattr(families, family, lambda x: (true(x)[0].with_layers(**changes), true(x)[1]))


@pytest.mark.parametrize("seed", range(10))
def test_the_verdicts_do_not_depend_on_the_seed(seed):
    for rows, judge, verdict in [
        (corrections.corrected_bound, at_most, CONSISTENT),
        (corrections.refractory_bound, at_most, CONSISTENT),
        (corrections.quadratic_need, at_least, VIOLATED),
        (corrections.quadratic_need, at_most, CONSISTENT),
        (corrections.cap_required, at_least, VIOLATED),
    ]:
        table = rows(study(seed))
        assert table["premises_held"].all()
        assert judge(table).verdict == verdict


@pytest.mark.parametrize(("field", "factor"), [("inputs", 0.999), ("weights", 0.01)])
def test_a_weaker_constant_is_violated(monkeypatch, field, factor):
    spoil_constants(
        monkeypatch, lambda c: c._replace(**{field: getattr(c, field) + math.log10(factor)})
    )
    rows = corrections.corrected_bound(study())
    assert at_most(rows[rows["part"].str.startswith(field)]).verdict == VIOLATED


def test_refractory_neurons_violate_the_constant_of_one(monkeypatch):
    spoil_constants(monkeypatch, lambda c: c._replace(inputs=0.0))
    assert at_most(corrections.refractory_bound(study())).verdict == VIOLATED


def test_a_given_circuit_is_used_or_refused():
    def neuron(weights):
        return Circuit.stack(2, [{"size": 1, "weights": [weights]}])

    rows = corrections.corrected_bound(study(), neuron([1.0, 0.5]))
    near = rows[rows["part"] == "weights, near"]
    # c = 5 ms * 2 inputs * e^3, and each weight moves by 1e-4.
    assert near["bound"].to_numpy() == pytest.approx(1e-3 * math.exp(3) * near["S"], rel=1e-6)
    with pytest.raises(InputError, match="positive weights"):
        corrections.corrected_bound(study(), neuron([2.0, -0.5]))


def test_a_quadratic_sample_bound_would_refute_nothing(monkeypatch):
    monkeypatch.setattr(corrected, "samples_enough", lambda layers, length, **_: length**2)
    assert at_least(corrections.quadratic_need(study())).verdict == CONSISTENT
    assert at_least(corrections.cap_required(study())).verdict == CONSISTENT


def test_with_a_refractory_period_the_samples_grow_about_linearly():
    rows = corrections.sample_exponents(study(), refractory=Milliseconds(3))
    assert rows.loc[rows["S"] == 32, "measured"].between(0.8, 1.05).all()


@pytest.mark.parametrize("capped", [False, True])
def test_the_covering_bound_fails_for_several_outputs_and_holds_for_one(capped):
    rows = corrections.covering(study(), capped=capped)
    assert rows["premises_held"].all()
    assert rows["measured"].tolist() == [4**5, 203**2, 2028**2]
    assert (rows["measured"] > rows["bound"]).all()
    assert at_most(corrections.covering(study(), capped=capped, outputs=1)).verdict == CONSISTENT


def test_the_refractory_orbit_is_made_of_tokens_and_outgrows_the_papers_base(monkeypatch):
    phases = families.refractory_orbit(40)[1].time_ms - families.ORBIT_INTERVAL * np.arange(40)
    assert 0 <= phases.min() <= phases.max() <= families.ORBIT_WINDOW
    rows = families.refractory_growth(study())
    assert rows["measured"].iloc[-1] == pytest.approx(math.exp(23 / 5), rel=1e-4)
    assert rows["bound"].to_numpy() == pytest.approx(6)
    assert at_most(rows).verdict == VIOLATED
    without_mechanism(monkeypatch, "refractory_orbit", refractory="0 ms")
    assert families.refractory_growth(study())["measured"].to_numpy() == pytest.approx(1)


def test_gain_control_jumps_as_its_closed_form_says(monkeypatch):
    share = (math.sqrt(0.85**2 + 9.6) - 0.85) / 2.4
    cases = [families.gain_control_race(h) for h in (1e-9, -1e-9)]
    for recording, delay in zip(
        study().simulate(cases, families.DURATION), (0, -5 * math.log(1 - share)), strict=True
    ):
        spikes = recording.spikes.sort_values("neuron")
        assert spikes["neuron"].tolist() == [0, 1]
        assert spikes["time_ms"].iloc[0] == pytest.approx(5 * math.log(6) + delay, abs=1e-6)
    assert at_most(families.gain_control_jump(study())).verdict == VIOLATED
    without_mechanism(monkeypatch, "gain_control_race", gain_control=None)
    assert at_most(families.gain_control_jump(study())).verdict == CONSISTENT


def test_a_held_losers_margin_is_h(monkeypatch):
    (recording,) = study().simulate([families.held_loser(1e-4)], families.DURATION)
    assert causal_sets(recording)["margin"].iloc[-1] == pytest.approx(1e-4)
    assert output_spikes(recording).time_ms[-1] == pytest.approx(10 + 5 * math.log(1 + 1e4))
    assert at_most(families.vanishing_margin(study())).verdict == VIOLATED
    without_mechanism(monkeypatch, "held_loser", wta=None)
    assert families.vanishing_margin(study())["measured"].abs().max() < 1e-6
