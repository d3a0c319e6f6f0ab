"""The protocol `scaling`: its conditions, the states that it names, and what it measures."""

import math

import numpy as np
import pandas as pd
import pytest
from figure_checks import faults_of_saved

from cases import layer, neuron
from small_runs import small
from spikelemma.analysis import causal_members, sensitivity
from spikelemma.circuits import Circuit, InputError, cortex, encode_sequence
from spikelemma.protocols.harness.execution.settings import settings_for
from spikelemma.protocols.harness.execution.study import Study
from spikelemma.protocols.studies.scaling import conditions, measuring, states, tables
from spikelemma.protocols.studies.scaling.protocol import PRESETS, protocol

STUDY = Study(settings_for("quick", {}), engine="exact", options=PRESETS["quick"])


def tokens(channels, length):
    values = np.random.default_rng(0).random((length, channels))
    return encode_sequence(values, window="5 ms", interval="10 ms")


def little_patch():
    def weights(seed, total):
        return {"distribution": "uniform", "seed": seed, "row_sum": total}

    spread = {"distribution": "uniform", "seed": 0, "low": 0.6, "high": 1.4}
    layers = [{"name": kind, "cell_type": kind, "size": 3} for kind in ("PV", "SST")]
    layers.append({"name": "E", "size": 8, "normalisation": {"beta": 0.5}, "threshold": spread})
    links = [("input", "E", 2.5), ("E", "PV", 2), ("E", "SST", 1.5), ("PV", "E", -0.6)]
    projections = [
        {"source": source, "target": target, "weights": weights(seed, total)}
        for seed, (source, target, total) in enumerate([*links, ("SST", "E", -0.6)])
    ]
    keys = {"tau_m": "20 ms", "refractory": "2 ms", "delay": "1 ms"}
    return Circuit.stack(2, layers, projections=projections, **keys)


def test_each_mechanism_that_a_circuit_has_is_weakened_alone():
    circuit = cortex.patch()
    assert conditions.lesions(circuit) == [("PV",), ("SST",), ("PV", "SST"), ("normalisation",)]
    weak = conditions.weakened(circuit, ("SST",), 0.25)
    for old, new in zip(circuit.projections, weak.projections, strict=True):
        factor = 0.25 if old.source == "SST" else 1
        assert new.weights.weight.tolist() == (factor * old.weights.weight).tolist()
    assert weak.populations == circuit.populations
    weak = conditions.weakened(circuit, ("normalisation",), 0.25)
    assert (weak.projections, weak.populations[2].normalisation.beta) == (circuit.projections, 0.25)

    local = neuron(2.0, pv={"beta": 2})
    assert conditions.lesions(local) == [("PV",)]
    assert conditions.weakened(local, ("PV",), 0.25).populations[0].pv.beta == 0.5
    assert conditions.lesions(neuron(2.0)) == []


def test_a_rate_is_matched_from_either_side_or_not_at_all():
    assert conditions.steps_to(80, lambda steps: 10 * 2**-steps) == pytest.approx(-3, abs=0.03)
    assert math.isnan(conditions.steps_to(10, lambda steps: 50 if steps < 1 else 0))


@pytest.mark.parametrize(
    ("circuit", "state"),
    [
        (neuron(0.1, tau_m="10 ms"), states.SILENT),
        (neuron(9.0, spike_cap=3), states.SILENT),
        (neuron(9.0, refractory="2 ms"), states.RUNAWAY),
        (layer(np.full((20, 1), 1.2)), states.VOLLEY),
        (layer(np.linspace(0.3, 1.5, 20)[:, None], tau_s="20 ms"), states.ACTIVE),
    ],
)
def test_a_state_is_named(circuit, state):
    assert states.state_of(measuring.simulated(STUDY, (circuit, tokens(1, 16)), 16)) == state


@pytest.mark.slow
def test_a_length_within_a_run_is_measured_as_a_run_of_that_length():
    case = little_patch(), tokens(2, 32)
    rows = pd.DataFrame(measuring.rows_of(STUDY, case, (16, 32), (), 0.25, None))
    row = rows.query("population == 'E' and S == 16").iloc[0]
    recording = measuring.simulated(STUDY, case, 16)
    own = sensitivity(recording)
    recent = own[own["time_ms"] > 80]
    members = causal_members(recording, recent)
    assert row["spikes_per_neuron"] == len(own) / 8
    assert row["l1_times"] == pytest.approx(own["l1_times"].max())
    assert row["effective_inputs"] == pytest.approx(recent["effective_inputs"].mean())
    assert row["causal_spikes"] == pytest.approx(len(members) / len(recent))
    assert row["excitatory_spikes"] == pytest.approx((members["weight"] > 0).sum() / len(recent))
    assert row["excitatory_spikes"] < row["causal_spikes"]


@pytest.mark.slow
@pytest.mark.parametrize("matching", ["current", "excitation"])
def test_a_weakened_circuit_is_held_at_the_intact_rate(matching):
    def rate(lesion, how):
        rows = measuring.rows_of(STUDY, (little_patch(), tokens(2, 32)), (32,), lesion, 0.25, how)
        return rows[-1]["rate_hz"]

    intact = rate((), None)
    assert rate(("PV", "SST"), None) > 1.2 * intact
    assert rate(("PV", "SST"), matching) == pytest.approx(intact, rel=conditions.TOLERANCE)


def made_up(weakened, state=states.ACTIVE):
    """Four seeds, whose intact measures are all 100. The last has this state when weakened."""
    rows = []
    for seed in range(4):
        labels = {"seed": seed, "population": "E", "S": 8, "state": states.ACTIVE}
        rows.append(labels | {"variant": "intact", "matched": False, "value": 100})
        labels["state"] = state if seed == 3 else states.ACTIVE
        rows.append(labels | {"variant": "weak PV+SST", "matched": True, "value": weakened + seed})
    table = pd.DataFrame(rows)
    return table.assign(**{name: table["value"] for name in measuring.COLUMNS if name not in table})


@pytest.mark.parametrize("claim", ["scaling-since-reset", "scaling-effective-inputs"])
@pytest.mark.parametrize(("weakened", "verdict"), [(130, "consistent"), (100, "violated")])
def test_the_hope_can_be_answered_either_way(claim, weakened, verdict):
    assert protocol.claims[claim].function(STUDY, made_up(weakened)).judge().verdict == verdict


@pytest.mark.parametrize("claim", ["scaling-bounded", "scaling-stable"])
@pytest.mark.parametrize(
    ("power", "exponent_hz", "verdict"), [(0, -5, "consistent"), (1, 5, "violated")]
)
def test_the_intact_circuit_can_be_judged_either_way(claim, power, exponent_hz, verdict):
    runs = pd.concat([made_up(100).assign(S=length) for length in (8, 16, 32)], ignore_index=True)
    runs = runs.assign(
        effective_inputs=(10 + runs["seed"]) * runs["S"] ** power,
        exponent_hz=exponent_hz + runs["seed"] / 10,
        lost_to_rounding=0,
    )
    assert protocol.claims[claim].function(runs).judge().verdict == verdict


def test_a_condition_that_one_seed_leaves_is_named_and_not_judged():
    runs = made_up(130, states.VOLLEY)
    finding = protocol.claims["scaling-since-reset"].function(STUDY, runs).judge()
    assert finding.verdict == "inconclusive"
    assert "weak PV+SST, at the intact rate, locks into volleys on 1 of 4 seeds" in finding.note
    assert set(tables.summary(runs)["variant"]) == {"intact"}


def test_a_state_that_every_condition_shares_is_named_once():
    runs = made_up(130).assign(state=states.VOLLEY)
    assert tables.left_out(runs) == "Every condition locks into volleys on 4 of 4 seeds."


@pytest.mark.slow
def test_a_run_has_every_condition_and_cell_type_and_its_figures_are_fit_for_print(tmp_path):
    with faults_of_saved() as faults:
        settings = {"lengths": "4,8,16,32"}
        claims = small("scaling", tmp_path, settings, circuit=little_patch(), figures=True)
    assert faults == []
    assert claims["measured"].notna().all()
    growth = pd.read_csv(tmp_path / "scaling" / "growth.csv").query("quantity == 'causal_spikes'")
    assert len(growth) == 9 * 3
    assert growth["exponent"].between(0.6, 1.5).all()
    for name in ("figure", "matched", "cell_types", "activity"):
        assert (tmp_path / "scaling" / f"{name}.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("circuit", "words"),
    [
        (neuron(0.1, tau_m="10 ms", pv={}), "intact is silent"),
        (
            neuron(9.0, refractory="2 ms", sst={"beta": 0}),
            "Every condition runs away on 2 of 2 seeds",
        ),
    ],
)
def test_a_circuit_that_cannot_be_fitted_is_named_in_every_verdict(tmp_path, circuit, words):
    claims = small("scaling", tmp_path, {"lengths": "2,4,8"}, circuit=circuit)
    assert claims["measured"].isna().all()
    assert claims["note"].str.contains(words).all()
    assert pd.read_csv(tmp_path / "scaling" / "growth.csv").empty


def test_a_circuit_without_derivatives_is_refused(tmp_path):
    with pytest.raises(InputError, match="scaling measures causal sets and derivatives"):
        small("scaling", tmp_path, circuit=neuron(1.0, instantaneous={}))
