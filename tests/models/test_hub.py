import json
import os
from types import SimpleNamespace
from unittest import mock

import huggingface_hub
import pytest

from farshore.console import log
from farshore.errors import UsageError
from farshore.models.hub import ModelUnavailableError, locate, silence
from farshore.models.pretrained import find


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """An empty cache entry of `some/model`, and the downloads that are tried; each of them fails."""
    repository, tried = tmp_path / "models--some--model", []
    folder = repository / "snapshots" / ("a" * 40)
    folder.mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(folder.name)

    def offline(name, **_):
        tried.append(name)
        raise OSError("no network")

    monkeypatch.setenv("FARSHORE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "model_info", offline)
    return folder, tried


def listing(*files):
    return SimpleNamespace(siblings=[SimpleNamespace(rfilename=file) for file in files])


def test_a_cached_model_touches_no_network(snapshot):
    folder, tried = snapshot
    for name in "config.json", "model.safetensors", "tokenizer.json":
        (folder / name).touch()
    assert locate("some/model") == folder == locate(str(folder)) and not tried


def test_a_half_fetched_model_is_fetched_again_or_named(snapshot):
    folder, tried = snapshot
    (folder / "config.json").touch()
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"w": "model-1.safetensors"}}))
    with pytest.raises(ModelUnavailableError, match=r"'some/model'.*no network.*--backbone PATH"):
        locate("some/model")
    assert tried == ["some/model"]


def test_a_folder_with_only_pickled_weights_is_refused(tmp_path):
    (tmp_path / "config.json").touch()
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(UsageError, match="safetensors"):
        locate(str(tmp_path))


def test_a_revision_is_pinned_and_recorded(snapshot):
    main, tried = snapshot
    pinned = main.with_name("b" * 40)
    pinned.mkdir()
    (main.parents[1] / "refs" / "v1").write_text(pinned.name)
    for folder in main, pinned:
        (folder / "config.json").write_text("{}")
        (folder / "preprocessor_config.json").write_text("{}")
        (folder / "model.safetensors").touch()
    assert locate("some/model@v1") == locate(f"some/model@{pinned.name}") == pinned and not tried
    assert find("some/model@v1")[0].revision == pinned.name and find("some/model")[0].revision == main.name


def test_a_cached_model_is_asked_for_its_pipeline_and_works_without_an_answer(snapshot, monkeypatch):
    folder, tried = snapshot
    for name in "config.json", "model.safetensors", "tokenizer.json":
        (folder / name).touch()
    with mock.patch.object(log, "info") as note:
        assert locate("some/model", optional=["modules.json"]) == folder and len(tried) == note.call_count == 1

    def online(name, **_):
        tried.append(name)
        return listing("config.json", "model.safetensors")

    monkeypatch.setattr(huggingface_hub, "model_info", online)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file, **_: str(folder / file))
    for _ in range(2):  # It has no such file, and the hub is asked only the first time.
        assert locate("some/model", optional=["modules.json"]) == folder and len(tried) == 2


def test_a_download_says_its_size_first_and_a_gated_one_says_to_log_in(snapshot, monkeypatch):
    def gated(name, file, dry_run=False, **_):
        if dry_run:
            return SimpleNamespace(file_size=1_500_000_000, will_download=file != "config.json")
        raise huggingface_hub.errors.GatedRepoError("401 Client Error.\nPlease log in.", response=mock.MagicMock())

    files = listing("config.json", "model.safetensors", "pytorch_model.bin", "onnx/model.safetensors")
    monkeypatch.setattr(huggingface_hub, "model_info", lambda name, **_: files)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", gated)
    with mock.patch.object(log, "info") as note, pytest.raises(ModelUnavailableError, match=r"gated.*hf auth login"):
        locate("some/model")
    assert note.call_args.args[1:] == ("some/model", "1,500")


@pytest.mark.parametrize("bars", [False, True])
def test_silence_ends(bars):
    from transformers.utils import logging

    def state():
        hub_bars = not huggingface_hub.utils.are_progress_bars_disabled()
        return logging.get_verbosity(), logging.is_progress_bar_enabled(), hub_bars, dict(os.environ)

    (logging.enable_progress_bar if bars else logging.disable_progress_bar)()
    before = state()
    with silence():
        assert state()[:3] == (logging.ERROR, False, False)
    assert state() == before
