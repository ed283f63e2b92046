import json

import huggingface_hub
import pytest

from farshore.errors import UsageError
from farshore.models.hub import ModelUnavailableError, locate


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

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    return folder, tried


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
