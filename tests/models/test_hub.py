import json
import os
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import huggingface_hub
import pytest

from farshore.console import log
from farshore.data.registry import layouts
from farshore.errors import UsageError
from farshore.models.hub import ModelUnavailableError, locate, silence, write_origin
from farshore.models.pins import PINS, Pin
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


ENCODER = {
    "config.json": {"vocab_size": 9},
    "model.safetensors": {},
    "tokenizer.json": {},
    "tokenizer_config.json": {},
    "modules.json": [{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Normalize"}],
    "sentence_bert_config.json": {},
    "1_Pooling/config.json": {},
}
VISION = {"config.json": {"image_size": 8}, "model.safetensors": {}, "preprocessor_config.json": {}}


@pytest.mark.parametrize("downloaded", [False, True])
@pytest.mark.parametrize(("files", "lost"), [(files, name) for files in (ENCODER, VISION) for name in files])
def test_a_model_that_lost_one_file_is_completed_or_refused(files, lost, downloaded, snapshot, monkeypatch):
    folder, tried = snapshot

    def download(name, file, dry_run=False, **_):
        (folder / file).parent.mkdir(exist_ok=True)
        (folder / file).write_text(json.dumps(files[file]))
        return SimpleNamespace(file_size=1, will_download=True) if dry_run else str(folder / file)

    def online():
        with mock.patch.object(huggingface_hub, "model_info", return_value=listing(*files)):
            return locate("some/model")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    for file in [] if downloaded else files:  # As another program leaves it.
        download("some/model", file)
    assert online() == locate("some/model") == folder and not tried
    (folder / lost).unlink()
    with pytest.raises(ModelUnavailableError, match="cannot be downloaded"):
        locate("some/model")
    assert online() == folder and (folder / lost).is_file()


def test_every_model_that_farshore_chooses_is_pinned_and_has_its_licence_in_the_docs():
    kinds = [layout.modality() for layout in layouts().values()]
    names = {candidate.settings.get("backbone", "") for kind in kinds for candidate in kind.candidates}
    names |= {kind.default_backbone(frozenset(needs)) for kind in kinds for needs in ([], ["features"], ["batchnorm"])}
    on_the_hub = {name if "/" in name else f"timm/{name}" for name in names if "/" in name or "_in1k" in name}
    assert on_the_hub and on_the_hub <= PINS.keys()
    docs = (Path(__file__).parents[2] / "docs" / "backbones.md").read_text()
    assert all(f"| `{name}` | `{pin.revision[:7]}` | {pin.licence} |" in docs for name, pin in PINS.items())


def test_a_default_model_is_read_at_its_pin_and_a_run_names_its_licence(snapshot, monkeypatch, tmp_path):
    main, _ = snapshot
    pinned = main.with_name("c" * 40)
    for folder in main, pinned:
        folder.mkdir(exist_ok=True)
        (folder / "config.json").touch(), (folder / "model.safetensors").touch()
    monkeypatch.setitem(PINS, "some/model", Pin(pinned.name, "mit"))
    assert (locate("some/model"), locate("some/model@main")) == (pinned, main)
    write_origin(tmp_path, pinned.name)
    origin = json.loads((tmp_path / "pretrained.json").read_text())
    assert origin == {"name": "some/model", "revision": pinned.name, "licence": "mit"}
