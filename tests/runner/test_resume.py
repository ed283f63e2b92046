import errno
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest
from runs import COMMAND, same_weights

import farshore
from farshore.runner.claim import locked
from farshore.storage.folder import RunFolder


class Killed(BaseException):
    pass


def die_at_write(monkeypatch, number, error=Killed):
    """End the run just before its nth file would appear."""
    replace, writes = Path.replace, iter(range(1, 10_000))

    def dying(source, target):
        if next(writes) == number:
            raise error
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", dying)


def test_a_death_before_a_write_resumes_to_the_same_weights(toy, tmp_path, monkeypatch):
    settings = toy("table") | {"method": "mad+dsbf", "unlabeled": "u", "epochs": 2, "set": {"dsbf.bottleneck": 8}}
    whole = farshore.train(**settings, out=tmp_path / "whole")
    for number in range(1, 100, 2):
        out = tmp_path / str(number)
        with monkeypatch.context() as patch:
            die_at_write(patch, number)
            try:
                farshore.train(**settings, out=out)
                break
            except Killed:
                pass
        assert farshore.train(**settings, out=out, resume=True).metrics["test"] == whole.metrics["test"]
        assert same_weights(whole.path, out) and RunFolder(out).read_log() == RunFolder(whole.path).read_log()
    assert 10 < number < 99


@pytest.fixture(scope="module")
def undisturbed(toy, tmp_path_factory):
    settings = toy("table") | {"method": "erm", "epochs": 60}
    return settings, farshore.train(**settings, out=tmp_path_factory.mktemp("whole")).path


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_real_signal(undisturbed, tmp_path, number):
    settings, whole = undisturbed
    words = ["train", settings["data"], "--labeled", "a", "--method", "erm", "--epochs", "60", "--batch-size", "8"]
    process = subprocess.Popen([*COMMAND, *words, "--out", tmp_path / "run"], stderr=subprocess.PIPE, text=True)
    while not RunFolder(tmp_path / "run").checkpoint.exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)
    process.send_signal(number)
    message = process.communicate()[1]
    assert process.returncode and not RunFolder(tmp_path / "run").finished and "Traceback" not in message
    if number != signal.SIGKILL:
        assert f"--out {tmp_path / 'run'} --resume" in message
    with pytest.raises(farshore.UsageError, match="Add --resume"):
        farshore.train(**settings, out=tmp_path / "run")
    farshore.train(**settings, out=tmp_path / "run", resume=True)
    assert same_weights(tmp_path / "run", whole)


@pytest.fixture
def stopped(toy, tmp_path, monkeypatch):
    """The settings of a run that a full disk ended."""
    settings = toy("table") | {"method": "mad", "out": tmp_path / "run"}
    settings["data"] = Path(shutil.copy(settings["data"], tmp_path))
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        die_at_write(patch, 4, OSError(errno.ENOSPC, "No space left on device"))
        farshore.train(**settings)
    return settings


def test_changed_settings_and_data_are_refused_with_the_difference(stopped, tmp_path):
    with pytest.raises(farshore.UsageError, match=r"epochs was 3 and is now 4\n  mad.heads was 5 and is now 2"):
        farshore.train(**stopped | {"epochs": 4}, set={"mad.heads": 2}, resume=True)
    elsewhere, table = shutil.copy(stopped["data"], tmp_path / "moved.csv"), pd.read_csv(stopped["data"])
    table.assign(x=table.x + 1).to_csv(stopped["data"], index=False)
    with pytest.raises(farshore.UsageError, match="the training data changed"):
        farshore.train(**stopped, resume=True)
    with pytest.raises(farshore.UsageError, match="has not finished"):
        farshore.load(stopped["out"])
    assert farshore.train(**stopped | {"data": elsewhere}, resume=True).metrics["method"] == "mad"


def test_an_interrupted_auto_run_is_not_cleared(stopped):
    checkpoint = RunFolder(stopped["out"]).checkpoint
    (member := checkpoint.parent / "candidate").mkdir(parents=True)
    checkpoint.unlink(missing_ok=True)
    with pytest.raises(farshore.UsageError, match="Add --resume"):
        farshore.train(**stopped)
    assert member.is_dir()


def test_an_unfinished_run_of_an_earlier_release_is_refused(stopped):
    config = RunFolder(stopped["out"]).config
    config.write_text("format: 1\n" + config.read_text().partition("\n")[2])
    with pytest.raises(farshore.UsageError, match="earlier release"):
        farshore.train(**stopped, resume=True)
    assert farshore.train(**stopped, overwrite=True).metrics["method"] == "mad"


def test_a_finished_run_is_replaced_only_on_request_and_other_files_stay(toy, tmp_path):
    settings = toy("table") | {"out": tmp_path}
    first = farshore.train(**settings)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(farshore.UsageError, match="--overwrite"):
        farshore.train(**settings, seed=1)
    with pytest.raises(farshore.UsageError, match="Unknown domain"):
        farshore.train(**settings, test="nowhere", overwrite=True)
    assert farshore.train(**settings, resume=True).metrics == first.metrics
    assert farshore.train(**settings, seed=1, overwrite=True).metrics["seed"] == 1
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_folders_that_are_not_free(toy, tmp_path):
    (tmp_path / "theirs" / "figures").mkdir(parents=True)
    with pytest.raises(farshore.UsageError, match="holds figures"):
        farshore.train(**toy("table"), out=tmp_path / "theirs", overwrite=True)
    with pytest.raises(farshore.UsageError, match="inside the data"):
        farshore.train(**toy("points"), out=toy("points")["data"] / "run")
    with locked(tmp_path / "busy"), pytest.raises(farshore.UsageError, match="Another process"):
        farshore.train(**toy("table"), out=tmp_path / "busy")
