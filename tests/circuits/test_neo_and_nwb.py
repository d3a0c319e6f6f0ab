"""Spikes to and from Neo and NWB, with the real libraries and Elephant."""

import sys
from datetime import UTC, datetime
from pathlib import Path

import neo
import numpy as np
import pandas as pd
import pynwb
import pytest
import quantities as pq
from elephant import conversion, statistics

from spikelemma.analysis import spike_counts
from spikelemma.circuits import (
    Circuit,
    InputError,
    SpikelemmaError,
    Stimulus,
    from_neo,
    import_recording,
    load_recording,
    load_stimulus,
    save_circuit,
    save_nwb,
    save_stimulus,
    simulate,
    to_neo,
)
from spikelemma.protocols.harness.cli.commands import main

# Channel 1, the last neuron and trial 5 are silent.
STIMULUS = Stimulus([0, 2, 0, 2], [0.0, 1 / 3, 2.5, 7.1], [2, 2, 9, 9], trials=[2, 5, 9])
CIRCUIT = Circuit.stack(
    3, [{"size": 3, "weights": [[2, 0, 1.5], [0.3, 0, 1.2], [0, 1, 0]], "pv": {"size": 1}}]
)


@pytest.fixture(scope="module")
def recording():
    return simulate(CIRCUIT, STIMULUS, duration="40 ms", engine="exact")


def assert_same(got, wanted, atol=0.0):
    pd.testing.assert_frame_equal(got.spikes, wanted.spikes, rtol=0, atol=atol)
    trials = [getattr(one, "stimulus", one).trials.tolist() for one in (got, wanted)]
    assert trials[0] == trials[1]


def test_elephant_counts_what_we_count(recording):
    segments = to_neo(recording).segments
    assert [segment.annotations["trial"] for segment in segments] == [2, 5, 9]
    for row, train in zip(
        spike_counts(recording).to_dict("records"),
        [train for segment in segments for train in segment.spiketrains],
        strict=True,
    ):
        assert train.annotations == {key: row[key] for key in ("layer", "population", "neuron")}
        binned = conversion.BinnedSpikeTrain(train, bin_size=5 * pq.ms)
        assert binned.to_array().sum() == row["spikes"]
        if row["spikes"]:
            rate = statistics.mean_firing_rate(train).rescale("Hz")
            assert float(rate) == pytest.approx(row["spikes"] / 0.04)
    histogram = statistics.time_histogram(list(segments[0].spiketrains), 10 * pq.ms)
    wanted = np.histogram(recording.spikes.query("trial == 2")["time_ms"], range(0, 50, 10))[0]
    assert histogram.magnitude.ravel().tolist() == wanted.tolist()
    assert wanted.sum() > 3


def test_round_trips_through_neo_keep_every_bit(recording):
    assert_same(from_neo(to_neo(STIMULUS)), STIMULUS)
    back = import_recording(to_neo(recording))
    assert_same(back, recording)
    assert back.duration == 40
    pd.testing.assert_frame_equal(spike_counts(back), spike_counts(recording))


def test_units_and_starts_are_converted():
    seconds = neo.SpikeTrain(np.float32([10.5, 10.25]), units="s", t_start=10, t_stop=11)
    micro = neo.SpikeTrain([10_002_000], units="us", t_start=10_001_000, t_stop=11e6)
    silent = neo.SpikeTrain([], units="s", t_start=10, t_stop=11)
    early = neo.SpikeTrain([-1], units="ms", t_start=-4, t_stop=1)
    assert_same(from_neo([seconds, silent, micro]), Stimulus([0, 0, 2], [500, 250, 2]), 1e-9)
    assert_same(from_neo(early), Stimulus([0], [3]))
    assert_same(from_neo([[early], [silent], [micro]]), Stimulus([0, 0], [3, 1], [0, 2], [1]), 1e-9)


def test_what_is_not_spike_trains_is_refused():
    train = neo.SpikeTrain([1], units="s", t_stop=2)
    for bad, message in [
        ([[train], [train, train]], "1 or 2 spike trains"),
        (neo.Block(), "0 spike trains"),
        ([np.ones(3)], "got a ndarray"),
        ("spikes.csv", "got a str"),
    ]:
        with pytest.raises(InputError, match=message):
            from_neo(bad)
    with pytest.raises(InputError, match="from_neo"):
        Stimulus([0], train)
    with pytest.raises(InputError, match=r"a spike is at 7\.1 ms"):
        to_neo(STIMULUS, duration="5 ms")


def test_round_trips_through_nwb(recording, tmp_path):
    save_nwb(recording, tmp_path / "out.nwb")
    assert pynwb.validate(path=tmp_path / "out.nwb") == []
    back = import_recording(tmp_path / "out.nwb", circuit=CIRCUIT, stimulus=STIMULUS)
    assert_same(back, recording, 1e-11)  # the rounding of a clock that reads 4 s
    assert back.unavailable == {}
    for stimulus in (STIMULUS, Stimulus([], [])):
        save_stimulus(stimulus, tmp_path / "in.nwb")
        assert_same(load_stimulus(tmp_path / "in.nwb"), stimulus, 1e-11)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.nwb", "out.nwb"]


def written(path: Path, units, trials=()):
    file = pynwb.NWBFile("test", "test", datetime(2020, 1, 1, tzinfo=UTC))
    for number, times in enumerate(units):
        file.add_unit(spike_times=times, id=100 - number)
    for start, stop in trials:
        file.add_trial(start_time=start, stop_time=stop)
    with pynwb.NWBHDF5IO(path, "w") as io:
        io.write(file)
    return path


def test_a_session_is_cut_into_trials_and_simulated(tmp_path):
    units = [[0.5, 1.0, 1.25, 1.5], [], [1.001, 2.0]]
    path = written(tmp_path / "lab.NWB", units, [(1.0, 1.25), (1.25, 1.5), (3.0, 3.25)])
    wanted = Stimulus([0, 2, 0, 0], [0, 1, 0, 250], [0, 0, 1, 1], [2])
    assert_same(load_stimulus(path), wanted, 1e-9)
    save_circuit(CIRCUIT, tmp_path / "c.toml")
    options = ["--duration", "300 ms", "--engine", "exact", "--out", str(tmp_path / "out")]
    main(["simulate", str(tmp_path / "c.toml"), str(path), *options])
    direct = simulate(CIRCUIT, wanted, duration="300 ms", engine="exact")
    assert_same(load_recording(tmp_path / "out"), direct, 1e-9)
    whole = load_stimulus(written(tmp_path / "whole.nwb", units))
    assert_same(whole, Stimulus([0, 0, 0, 0, 2, 2], [500, 1000, 1250, 1500, 1001, 2000]), 1e-9)


def test_bad_nwb_files_give_messages(tmp_path, monkeypatch):
    (tmp_path / "text.nwb").write_text("channel,time_ms\n0,1\n")
    for path, message in [
        (tmp_path / "text.nwb", "cannot be read as NWB"),
        (tmp_path / "absent.nwb", "no such file"),
        (written(tmp_path / "none.nwb", []), "no units table"),
        (written(tmp_path / "early.nwb", [[-1.0]]), "a spike at -1 s"),
        (written(tmp_path / "nan.nwb", [[np.nan]]), "not finite"),
    ]:
        with pytest.raises(InputError, match=message):
            load_stimulus(path)
    monkeypatch.setitem(sys.modules, "pynwb", None)
    with pytest.raises(SpikelemmaError, match=r"pip install .*\[neo\]"):
        load_stimulus(tmp_path / "none.nwb")
