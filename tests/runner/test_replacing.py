"""A finished thing is replaced only by a finished thing, and damage to a stored run is named."""

import contextlib
import errno
import itertools
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from runs import cli, same_weights

import farshore
from farshore.console import quiet
from farshore.inference.masks import write_masks
from farshore.predictors.network import NetworkPredictor
from farshore.replacement import RESUMABLE, recover, replacing
from farshore.storage.tensor_file import load_tree, save_tree

FORMATS = Path(__file__).parents[1] / "formats"
FULL_DISK = OSError(errno.ENOSPC, "No space left on device")


class Killed(BaseException):
    pass


def fail_at_rename(patch, number, error):
    """Returns the count of renames, of which `next` is one more than were tried."""
    replace, calls = Path.replace, itertools.count(1)

    def failing(source, target):
        if next(calls) == number:
            raise error
        return replace(source, target)

    patch.setattr(Path, "replace", failing)
    return calls


def files(folder):
    paths = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {str(name): path.read_bytes() for name, path in paths.items() if not name.parts[0].startswith(".")}


@pytest.fixture(scope="module")
def runs(toy, tmp_path_factory):
    """The settings of a replacement, an old run, and the run that these settings give."""
    root, settings = tmp_path_factory.mktemp("runs"), toy("table") | {"method": "erm", "epochs": 1}
    farshore.train(**settings, out=root / "old")
    farshore.train(**settings, seed=1, out=root / "new")
    (root / "old" / "notes.txt").write_text("mine")
    return settings | {"seed": 1}, root / "old", root / "new"


def test_a_failure_at_any_stage_leaves_one_whole_run_and_resumes(runs, tmp_path, monkeypatch):
    settings, old, new = runs
    errors, kept = itertools.cycle([FULL_DISK, KeyboardInterrupt, Killed]), []
    for number in itertools.count(1, 2):
        out, finished = shutil.copytree(old, tmp_path / str(number)), None
        with monkeypatch.context() as patch:
            calls = fail_at_rename(patch, number, next(errors))
            with contextlib.suppress(OSError, KeyboardInterrupt, Killed):  # A run goes on without a report's file.
                finished = farshore.train(**settings, out=out, overwrite=True)
        if next(calls) <= number:
            break
        seed = farshore.load(out).metrics["seed"]
        kept += [] if finished else [seed]
        assert files(out) == files(old) if seed == 0 else same_weights(out, new)
        if number % 8 == 3:
            assert farshore.train(**settings, out=out, resume=True).metrics["seed"] == 1
            assert same_weights(out, new) and (out / "notes.txt").read_text() == "mine"
            assert [path.name for path in out.glob(".*") if path.name != ".lock"] == []
    assert kept == sorted(kept) and kept.count(0) > 3 and kept.count(1) > 1


def test_a_nan_leaves_the_old_run_and_the_old_predictions(runs, tmp_path, monkeypatch):
    settings, old, _ = runs
    out = shutil.copytree(old, tmp_path / "run")
    with pytest.raises(farshore.TrainingError):
        farshore.train(**settings | {"lr": 1e30, "epochs": 5}, out=out, overwrite=True)
    with pytest.raises(farshore.UsageError, match="unfinished replacement"):
        farshore.train(**settings, out=out)
    assert farshore.train(**settings | {"seed": 0}, out=out, resume=True).metrics["seed"] == 0

    forward = NetworkPredictor._forward
    monkeypatch.setattr(NetworkPredictor, "_forward", lambda *both: (forward(*both)[0] * torch.nan, forward(*both)[1]))
    with pytest.raises(farshore.TrainingError, match="NaN"):
        farshore.train(**settings, out=out, overwrite=True)
    assert files(out) == files(old)
    with pytest.raises(farshore.UsageError, match="no number"):
        farshore.load(out).predict(settings["data"], out=out / "notes.txt")
    assert (out / "notes.txt").read_text() == "mine"


def test_a_full_disk_leaves_the_old_predictions(runs, tmp_path):
    resource = pytest.importorskip("resource")
    settings, old, new = runs
    farshore.load(old).predict(settings["data"], out=tmp_path / "p.csv")
    before, run, limits = files(tmp_path), farshore.load(new), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with quiet(), pytest.raises(OSError, match="too large"):
            run.predict(settings["data"], out=tmp_path / "p.csv")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert files(tmp_path) == before and not list(tmp_path.glob(".*"))


def test_a_stop_says_whether_there_is_work_to_resume(runs, tmp_path, monkeypatch):
    settings, old, _ = runs
    for stage, notes in ("prepare.make_job", []), ("execute.collect", [RESUMABLE]):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
            patch.setattr(f"farshore.runner.{stage}", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
            farshore.train(**settings, out=shutil.copytree(old, tmp_path / stage), overwrite=True)
        assert getattr(stop.value, "__notes__", []) == notes and files(tmp_path / stage) == files(old)


def test_masks_are_replaced_all_or_none(tmp_path):
    def masks(value, error=None):
        yield tmp_path / "a" / "1.png", np.full((2, 2), value, np.uint8)
        if error:
            raise error
        yield tmp_path / "2.png", np.full((2, 2), value, np.uint8)

    write_masks(masks(0), ["x"], tmp_path, "tent")
    before = files(tmp_path)
    with pytest.raises(OSError, match="No space"):
        write_masks(masks(1, FULL_DISK), ["x", "y"], tmp_path, None)
    assert files(tmp_path) == before and not list(tmp_path.glob(".*"))
    write_masks(masks(1), ["x", "y"], tmp_path, None)
    assert files(tmp_path).keys() == before.keys() - {"adapt.txt"} and not files(tmp_path).items() & before.items()


def test_a_swap_touches_nothing_outside_its_folder(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside" / "mine").write_text("mine")
    (ready := tmp_path / "run" / ".x.farshore-ready").mkdir(parents=True)
    (ready / ".outdated.json").write_text(json.dumps(["../outside", str(tmp_path / "outside")]))
    recover(tmp_path / "run")
    (tmp_path / "run" / "part").symlink_to(tmp_path / "outside")
    with replacing(tmp_path / "run") as new:
        (new / "part").mkdir()
        (new / "part" / "mine").write_text("new")
    assert files(tmp_path) == {"outside/mine": b"mine", "run/part/mine": b"new"}


def test_damage_to_each_file_is_named(runs, tmp_path, capsys):
    settings, old, _ = runs
    out = shutil.copytree(old, tmp_path / "run")
    for path in [out / "model.safetensors", *out.glob("*.json"), *out.glob("preprocess/*")]:
        whole = path.read_bytes()
        for broken in b"{}", whole[: len(whole) // 2].ljust(len(whole), b"\0"):
            path.write_bytes(broken)
            with pytest.raises(farshore.UsageError, match=re.escape(str(path))):
                farshore.load(out)
        path.write_bytes(whole)
    config = (out / "config.yaml").read_text()
    (out / "config.yaml").write_text(config.replace(str(settings["data"]), "/moved.csv"))
    farshore.load(out)
    (out / "config.yaml").write_text(config[: config.index("fingerprints")])
    result = cli(capsys, "predict", out, settings["data"], "--out", tmp_path / "p.csv")
    assert result.code == 2 and "config.yaml is damaged" in result.err


@pytest.mark.parametrize("stored", sorted(FORMATS.glob("1/run-*")), ids=lambda path: path.name)
def test_a_missing_key_is_named_in_format_1(tmp_path, stored):
    out = shutil.copytree(stored, tmp_path / "run")
    for path in [out / "metrics.json", *out.glob("preprocess/*.json")]:
        whole = path.read_bytes()
        path.write_text("{}")
        with pytest.raises(farshore.UsageError, match=re.escape(f"{path} is damaged: it lacks")):
            farshore.load(out)
        path.write_bytes(whole)


def test_a_tree_of_tensors_is_always_stored_as_the_same_bytes(tmp_path):
    for number in range(12):
        save_tree(tmp_path / str(number), {"w": torch.ones(3)})
    assert len(set(files(tmp_path).values())) == 1


def test_a_damaged_checkpoint_is_refused(tmp_path):
    path = tmp_path / "last.safetensors"
    save_tree(path, {"w": torch.ones(99, dtype=torch.bfloat16), "n": torch.tensor(3), "none": torch.empty(0, 2)})
    assert load_tree(path)["n"] == 3
    path.write_bytes(path.read_bytes()[:-20] + bytes(20))
    with pytest.raises(farshore.UsageError, match="checksum"):
        load_tree(path)
