"""A folder of results changes all at once or not at all, and the user's files stay."""

import errno
import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest

from on_disk import edit, snapshot
from spikelemma.circuits import InputError
from spikelemma.circuits.files.folders import publishing, write_manifest, written_files


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def publish(folder, text, case="first", then=lambda staging: None):
    """Write a folder that is laid out as a run's is."""
    with publishing(folder, "results") as staging:
        for name in ("claims.csv", "lemma/runs.csv", f"lemma/cases/{case}/input.csv"):
            put(staging / name, text)
        then(staging)
        write_manifest(staging / "lemma" / "cases" / case, "counterexample")
        write_manifest(staging / "lemma", "protocol")
        write_manifest(staging, "results", text=text)


@pytest.fixture
def folder(tmp_path):
    publish(tmp_path / "out", "old")
    return tmp_path / "out"


def test_what_is_replaced_moves_to_previous(folder):
    assert not (folder / ".previous").exists()
    publish(folder, "newer")
    before = snapshot(folder / "lemma")
    publish(folder, "newest", case="second")
    assert (folder / "claims.csv").read_text() == "newest"
    assert (folder / ".previous" / "claims.csv").read_text() == "newer"
    assert snapshot(folder / ".previous" / "lemma") == before
    assert not (folder / "lemma" / "cases" / "first").exists()
    assert {entry.name for entry in folder.glob(".*")} == {".previous", ".lock"}


@pytest.mark.parametrize("error", [InputError, KeyboardInterrupt, MemoryError])
def test_an_error_leaves_earlier_results_whole_and_makes_no_new_folder(folder, error):
    def fail(staging):
        raise error

    before = snapshot(folder.parent)
    for target in (folder, folder.with_name("new")):
        with pytest.raises(error):
            publish(target, "new", then=fail)
    assert snapshot(folder.parent) == before


def test_a_failure_at_any_move_undoes_the_others(folder, monkeypatch):
    publish(folder, "newer")
    put(folder / "lemma" / "notes.txt", "mine")
    before, rename = snapshot(folder), Path.rename
    for failing in itertools.count():
        calls = itertools.count()

        def flaky(source, target, calls=calls, failing=failing):
            if next(calls) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            return rename(source, target)

        monkeypatch.setattr(Path, "rename", flaky)
        try:
            publish(folder, "newest")
            break
        except OSError:
            assert snapshot(folder) == before
    assert failing > 6


def test_ctrl_c_does_not_cut_the_moves_in_two(folder, monkeypatch):
    rename = Path.rename

    def interrupted(source, target):
        signal.raise_signal(signal.SIGINT)
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", interrupted)
    try:
        publish(folder, "new")
    except KeyboardInterrupt:
        pytest.fail("the moves were interrupted")
    assert (folder / "lemma" / "runs.csv").read_text() == "new"


def test_files_that_the_user_added_stay_through_any_number_of_runs(folder):
    mine = ["notes.txt", "lemma/plot.R", "lemma/cases/a.txt", "lemma/cases/first/replay/spikes.csv"]
    for name in mine:
        put(folder / name, "mine")
    shutil.copytree(folder / "lemma/cases/first", folder / "lemma/cases/copy")
    copy = snapshot(folder / "lemma/cases/copy")
    for case in ("first", "second", "second", "first"):
        publish(folder, "new", case)
        assert [(folder / name).read_text() for name in mine] == ["mine"] * 4
        assert snapshot(folder / "lemma/cases/copy") == copy
    assert written_files(folder, "results") == ["claims.csv", "lemma"]


@pytest.mark.parametrize("name", ["extra.csv", "lemma/extra.csv"])
def test_a_users_file_is_never_replaced(folder, name):
    put(folder / name, "mine")
    before = snapshot(folder)
    with pytest.raises(InputError, match=r"extra\.csv: exists, and spikelemma did not write it"):
        publish(folder, "new", then=lambda staging: put(staging / name, "ours"))
    assert snapshot(folder) == before


def test_a_folder_without_a_manifest_is_all_the_users(tmp_path):
    (tmp_path / "claims.csv").symlink_to("on a disk that is not mounted")
    with pytest.raises(InputError, match="did not write it"):
        publish(tmp_path, "new")
    assert (tmp_path / "claims.csv").is_symlink()


@pytest.mark.parametrize("where", [".", "lemma", "lemma/cases/first"])
@pytest.mark.parametrize(
    "text", ["", "[]", '{"name": "my app"}', '{"format_version": 1, "kind": "results", "files": 3}']
)
def test_a_damaged_manifest_stops_everything(folder, where, text):
    put(folder / where / "manifest.json", text)
    before = snapshot(folder)
    with pytest.raises(InputError, match=r"manifest\.json: is damaged or not spikelemma's"):
        publish(folder, "new")
    assert snapshot(folder) == before


def test_a_sub_folder_that_lost_its_manifest_is_not_replaced(folder):
    (folder / "lemma" / "manifest.json").unlink()
    with pytest.raises(InputError, match="lemma: has lost its manifest"):
        publish(folder, "new")


def test_a_later_format_is_not_written_over(folder):
    edit(folder / "manifest.json", '"format_version": 1', '"format_version": 2')
    before = snapshot(folder)
    with pytest.raises(InputError, match=r"format version 2, .* reads 1\. Upgrade spikelemma"):
        publish(folder, "new")
    assert snapshot(folder) == before


def test_a_manifest_cannot_claim_files_outside_its_folder(folder):
    put(folder.parent / "thesis.tex", "mine")
    edit(folder / "manifest.json", '"claims.csv"', '"../thesis.tex"')
    assert written_files(folder, "results") == ["lemma"]


def test_read_only_files_are_replaced_like_any_other(folder):
    for name in ("manifest.json", "claims.csv", "lemma/manifest.json"):
        (folder / name).chmod(0o444)
    publish(folder, "new")
    assert '"new"' in (folder / "manifest.json").read_text()
    assert (folder / ".previous" / "claims.csv").read_text() == "old"


def test_a_read_only_folder_is_refused_before_the_work(folder, monkeypatch):
    def denied(*args, **kwargs):  # permissions themselves would not stop root
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))

    monkeypatch.setattr(Path, "mkdir", denied)
    monkeypatch.setattr(os, "access", lambda *args: False)
    with pytest.raises(InputError, match=r"out: cannot be written to \(Permission denied\)"):
        publish(folder, "new", then=lambda staging: pytest.fail("the work began"))


def test_a_file_is_no_folder_for_results(folder):
    with pytest.raises(InputError, match="is a file"):
        publish(folder / "claims.csv", "new")


@pytest.mark.parametrize("moves", range(5))
def test_a_kill_between_any_two_moves_leaves_a_folder_that_can_be_written(
    tmp_path, monkeypatch, moves
):
    class Killed(BaseException):
        pass

    def write(text):
        with publishing(tmp_path, "sweep") as staging:
            (staging / "table.csv").write_text(text)
            write_manifest(staging, "sweep")

    def dying(source, target, rename=Path.rename, left=iter(range(moves))):  # noqa: B008
        if next(left, None) is None:
            raise Killed
        return rename(source, target)

    write("first")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", dying)
        with pytest.raises(Killed):
            write("second")
    write("third")
    assert (tmp_path / "table.csv").read_text() == "third"
