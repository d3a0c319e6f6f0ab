"""Simulate some cases of one length, and reduce each to a row for the run and one per layer."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from spikelemma.analysis.measures import perturbation
from spikelemma.analysis.measures.assumptions import broken_parts, unmet_assumptions
from spikelemma.analysis.measures.causal import last_token_heard
from spikelemma.analysis.measures.comparison import largest_shift
from spikelemma.analysis.measures.layers import LayerRow, largest, layer_table
from spikelemma.analysis.measures.perturbation import Perturbation
from spikelemma.analysis.measures.replay import Replay, replays
from spikelemma.analysis.measures.sensitivity import Norms, norms, sample_outputs
from spikelemma.circuits.recording import Recording, fired
from spikelemma.protocols.harness.execution.content import storable
from spikelemma.protocols.harness.execution.study import Case, Study

#: The size of the random perturbation, which is large enough to change spike counts at times.
JITTER_MS = 0.01

#: The most output spikes of one run that are differentiated, which is the main cost of a long run.
_SAMPLE = 1024

#: Two engines agree on a run if they fire the same spikes, none further apart than this.
AGREEMENT_MS = 1e-6

storable(LayerRow)


@storable
class RunRow(NamedTuple):
    """The columns of `runs.csv` that one trial gives. Those left as None were not measured."""

    dt_ms: float
    premises_held: bool
    unmet: tuple[str, ...]
    output_spikes: int
    differentiated: int
    reach: float
    l1_times: float
    l1_weights: float
    l1_total: float
    paired_times: float | None = None
    paired_weights: float | None = None
    paired_jitter: float | None = None
    engine_gap_ms: float | None = None


@storable
class Measurement(NamedTuple):
    """One run's row and its layers' rows, and those of the exact engine if it disagrees."""

    run: RunRow
    layers: list[LayerRow]
    on_exact: "Measurement | None" = None

    def adding(self, **columns: Any) -> "Measurement":
        """Fill in some columns of the run."""
        return self._replace(run=self.run._replace(**columns))


def cells(row: NamedTuple) -> dict[str, object]:
    """Return a row as a table shows it: without what was not measured, and with lists as text."""
    given = {key: value for key, value in row._asdict().items() if value is not None}
    return {key: "; ".join(v) if isinstance(v, tuple) else v for key, v in given.items()}


def run_row(replay: Replay, found: Norms, interval: float) -> RunRow:
    """Sum up one trial, of which the spikes in `found` were differentiated."""
    return RunRow(
        float(replay.recording.dt),
        not unmet_assumptions(replay.recording.circuit),
        tuple(broken_parts(replay)),
        len(replay.outputs),
        len(found.spikes),
        last_token_heard(replay, interval),
        *map(largest, [found.l1_times, found.l1_weights, found.l1_times + found.l1_weights]),
    )


def _perturbations(study: Study, replay: Replay, found: Norms) -> dict[str, Perturbation | None]:
    signs = study.rng("jitter").choice([-1.0, 1.0], len(replay.trial.inputs.unit))
    return {
        "paired_times": perturbation.steepest(replay, found, in_weights=False),
        "paired_weights": perturbation.steepest(replay, found, in_weights=True),
        "paired_jitter": perturbation.shift_inputs(replay, signs, JITTER_MS),
    }


def measure_recordings(
    study: Study, recordings: Sequence[Recording], length: int, paired: bool
) -> list[Measurement]:
    """Measure single-trial recordings. `paired` adds the ratios of three paired perturbations."""
    results, pairs, interval = [], [], study.settings.interval
    for number, recording in enumerate(recordings):
        replay = next(replays(recording))
        found = norms(replay, sample_outputs(replay, _SAMPLE))
        changes = _perturbations(study, replay, found) if paired else {}
        run = run_row(replay, found, interval)
        results.append(Measurement(run, layer_table(replay, length * interval)))
        results[-1] = results[-1].adding(**dict.fromkeys(changes, math.nan))
        pairs += [(number, column, replay, change) for column, change in changes.items() if change]
    perturbed = study.simulate(
        [(change.circuit, change.stimulus) for *_, change in pairs], study.duration(length)
    )
    for (number, column, replay, change), recording in zip(pairs, perturbed, strict=True):
        ratio = perturbation.paired_ratio(replay, change, recording)
        results[number] = results[number].adding(**{column: ratio})
    return results


def measure(study: Study, cases: Sequence[Case], length: int, paired: bool) -> list[Measurement]:
    """Simulate and measure single-trial cases, and check Brian2's spikes on the exact engine."""
    recordings = study.simulate(cases, study.duration(length))
    results = measure_recordings(study, recordings, length, paired)
    if study.engine == "exact":
        return results
    for k, exact in enumerate(study.exact.simulate(cases, study.duration(length))):
        gap = largest_shift(fired(recordings[k]), fired(exact))
        results[k] = results[k].adding(engine_gap_ms=gap)
        if gap > AGREEMENT_MS:
            (again,) = measure_recordings(study.exact, [exact], length, paired)
            results[k] = results[k]._replace(on_exact=again)
    return results
