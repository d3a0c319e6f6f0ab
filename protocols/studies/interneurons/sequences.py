"""The paper's quantities in a recurrent circuit as the sequence grows, intact and with lesions.

The circuit starts from rest, and its E cells are the output. The control has no synapses between
its cells, and its E cells get a current that matches the intact rate on the longest sequence.
Causal sets count the spikes of interneurons too. A token counts as remembered if it moves a spike
at all, which does not show that it can be read out.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from spikelemma.analysis.inference.growth import asymptotic, fit_growth
from spikelemma.analysis.measures import perturbation
from spikelemma.analysis.measures.layers import largest
from spikelemma.analysis.measures.memory import Hearing, hearing
from spikelemma.analysis.measures.norms import all_norms, largest_norms
from spikelemma.analysis.measures.replay import Replay, replays
from spikelemma.circuits import Circuit
from spikelemma.circuits.description.wiring import INPUT
from spikelemma.protocols.harness.execution.effort import BRIEF_WORK
from spikelemma.protocols.harness.execution.study import Case, Study
from spikelemma.protocols.harness.sweeps.drive import token_stimulus
from spikelemma.protocols.harness.sweeps.labels import CONTROL
from spikelemma.protocols.studies.interneurons.changes import kinds
from spikelemma.protocols.studies.interneurons.experiments import active_share, rate

INTACT, LESIONS = "intact", ("PV", "SST", "VIP")

_RUN = "variant", "seed", "S"
_MEASURES = (
    *("spikes", "rate_hz", "active_share", "min_margin", "median_margin", "max_causal_spikes"),
    *("max_since_reset", "l1_times", "l1_weights", "paired_times", *Hearing._fields),
)

#: What `growth` fits.
_GROWING = (
    *("max_causal_spikes", "max_since_reset", "l1_times", "l1_weights"),
    *("min_margin", "reach", "memory"),
)

#: The control's current is found by halving this range, in thresholds per second, so many times.
_CURRENTS_HZ, _HALVINGS = (-512.0, 512.0), 11


def _uncoupled(study: Study, case: Case, length: int) -> Circuit:
    """Cut every synapse between cells, and give the E cells the current that keeps their rate."""
    (circuit, stimulus), (low, high) = case, _CURRENTS_HZ

    def e_rate(one: Circuit) -> float:
        return rate(study.simulate([(one, stimulus)], study.duration(length))[0], "E", 0.0)

    target = e_rate(circuit)
    cut = circuit.replace(projections=[p for p in circuit.projections if p.source == INPUT])
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        slow = e_rate(cut.drive("E", f"{middle} Hz")) < target
        low, high = (middle, high) if slow else (low, middle)
    return cut.drive("E", f"{high} Hz")


def _sensitivity(study: Study, replay: Replay) -> dict[str, float]:
    """Return the Lipschitz constants, and the ratio of a paired run in the steepest direction."""
    replay.prepare_gradients()
    found = all_norms(replay, replay.outputs, BRIEF_WORK)
    known = largest_norms(replay, found)
    row = {"l1_times": known.l1_times, "l1_weights": known.l1_weights}
    if step := perturbation.steepest(replay, found).in_times:
        (moved,) = study.simulate([(step.circuit, step.stimulus)], replay.recording.duration)
        row["paired_times"] = perturbation.paired_ratio(replay.recording, step, moved)
    return row


def _run(study: Study, case: Case, length: int, most_spikes: int) -> dict[str, float]:
    (recording,), interval = study.simulate([case], study.duration(length)), study.settings.interval
    replay = next(replays(recording))
    row = {
        "spikes": len(recording.spikes),
        "rate_hz": rate(recording, "E", 0.0),
        "active_share": active_share(recording, interval),
        "max_causal_spikes": largest(replay.causal_spikes[replay.outputs]),
        "max_since_reset": largest(replay.since_reset[replay.outputs]),
    }
    if row["spikes"] > most_spikes:
        return row
    row |= _sensitivity(study, replay)
    margins = replay.margin[replay.outputs]
    return row | {
        "min_margin": -largest(-margins),
        "median_margin": float(np.median(margins)) if len(margins) else math.nan,
    }


def _heard(study: Study, case: Case, length: int, seed: int) -> dict[str, float]:
    settings, simulate = study.settings, partial(study.simulate, duration=study.duration(length))
    window, rng = min(float(settings.window), 0.999 * settings.interval), study.rng("values", seed)
    return hearing(*case, simulate, interval=settings.interval, window=window, rng=rng)._asdict()


def runs(study: Study, bench: Study, circuits: list[Circuit]) -> pd.DataFrame:
    """Measure each seed's circuit at every length: intact, with each lesion, and uncoupled.

    The circuit fires by itself, so a run ends one interval after its last token, not a long tail.
    A run with more than `most_spikes` has only its rates and causal sets measured.
    """
    bench, longest = bench.with_settings(tail=bench.settings.interval), max(study.lengths)
    options = study.options
    stimuli = {
        (seed, length): token_stimulus(replace(study, circuit=circuit), seed, length)
        for seed, circuit in enumerate(circuits)
        for length in study.lengths
    }
    wholes = [(bench, (one, stimuli[k, longest]), longest) for k, one in enumerate(circuits)]
    controls = study.compute("controls", _uncoupled, wholes)
    cases: dict[tuple[str, int, int], Case] = {}
    for seed, circuit in enumerate(circuits):
        present = [kind for kind in LESIONS if kind in kinds(circuit).values()]
        silenced = {f"{kind} silenced": circuit.silence(kind) for kind in present}
        for variant, one in {INTACT: circuit, **silenced, CONTROL: controls[seed]}.items():
            cases |= {(variant, seed, n): (one, stimuli[seed, n]) for n in study.lengths}
    calls = [(bench, case, n, options.most_spikes) for (*_, n), case in cases.items()]
    rows = dict(zip(cases, study.compute("sequences", _run, calls), strict=True))
    asked = [
        key
        for key, row in rows.items()
        if key[2] <= options.memory_length and row["spikes"] <= options.most_spikes
    ]
    by_value = [(bench, cases[key], key[2], key[1]) for key in asked]
    for key, heard in zip(asked, study.compute("reach and memory", _heard, by_value), strict=True):
        rows[key] |= heard
    table = pd.DataFrame(dict(zip(_RUN, key, strict=True)) | row for key, row in rows.items())
    return table.reindex(columns=[*_RUN, *_MEASURES])


def growth(rows: pd.DataFrame) -> pd.DataFrame:
    """Fit each quantity's growth with S, in each variant."""
    return pd.DataFrame(
        {"quantity": name, "variant": variant, "largest_S": kept["S"].max()}
        | fit_growth(asymptotic(kept), name)
        for name in _GROWING
        for variant, own in rows.groupby("variant", sort=False)
        if len(kept := own.dropna(subset=name))
    )


def lesions(rows: pd.DataFrame) -> pd.DataFrame:
    """Return medians over seeds. A quantity that some seed lacks at a length is left out there."""
    each = rows.drop(columns="seed").groupby(["variant", "S"], sort=False)
    return each.median().where(each.count().eq(each.size(), axis=0)).reset_index()
