import errno
import os
import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image
from runs import same_weights

import farshore
from farshore.features.cache import FeatureCache
from farshore.models.backbone import Backbone


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FARSHORE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def computed(monkeypatch):
    """The sizes of the batches that went through a frozen prefix."""
    sizes, prefix = [], Backbone.prefix
    monkeypatch.setattr(Backbone, "prefix", lambda self, x, **how: sizes.append(len(x)) or prefix(self, x, **how))
    return sizes


def entries(cache):
    return sorted(path for path in cache.rglob("*") if path.is_file())


@pytest.mark.parametrize("modality", ["image", "text"])
@pytest.mark.parametrize("tune", ["head", "last"])
def test_a_second_run_computes_nothing(toy, tmp_path, computed, modality, tune):
    first = farshore.train(**toy(modality), method="mad", tune=tune, out=tmp_path / "a")
    assert sum(computed) == sum(first.metrics["samples"].values())
    computed.clear()
    farshore.train(**toy(modality), method="mad", tune=tune, out=tmp_path / "b")
    assert not computed and same_weights(tmp_path / "a", tmp_path / "b")


def test_damaged_entries_changed_files_and_other_sizes_are_computed_again(toy, tmp_path, cache, computed):
    settings = toy("image") | {"overwrite": True, "out": tmp_path / "run"}
    settings["data"] = shutil.copytree(settings["data"], tmp_path / "data")
    total = sum(farshore.train(**settings).metrics["samples"].values())
    first, second, third, fourth, *_ = entries(cache)
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-4] + b"oops")
    third.write_bytes(fourth.read_bytes())
    computed.clear()
    farshore.train(**settings)
    assert sum(computed) == 3
    Image.new("RGB", (24, 24), "red").save(next(settings["data"].glob("t/*/*.png")))
    farshore.train(**settings)
    assert sum(computed) == 4
    farshore.train(**settings | {"image_size": 32})
    assert sum(computed) == 4 + total


def test_a_full_cache_drops_the_oldest_model_and_then_stops_growing(cache, monkeypatch):
    monkeypatch.setenv("FARSHORE_CACHE_GB", str(3.5 * 4096 / 1e9))
    for age, name in enumerate(("old", "recent")):
        FeatureCache(name).put("key", torch.ones(3))
        os.utime(FeatureCache(name).folder, (age, age))
    new = FeatureCache("new")
    for number in range(2):
        new.put(f"key{number}", torch.ones(2, 3))
    assert FeatureCache("old").get("key") is None and FeatureCache("recent").get("key").tolist() == [1, 1, 1]
    for number in range(2, 9):
        new.put(f"key{number}", torch.ones(2, 3))
    assert len(entries(cache)) == 3 and new.get("key0").shape == (2, 3)


def test_a_full_disk_under_the_cache_costs_no_run(toy, tmp_path, cache, monkeypatch, said):
    write = Path.write_bytes

    def full(path, content):
        if path.is_relative_to(cache):
            write(path, content[:5])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", full)
    assert farshore.train(**toy("image"), out=tmp_path / "run").metrics["test"]
    assert not entries(cache) and sum("No space left" in line for line in said) >= 1


@pytest.mark.parametrize(
    ("modality", "tune"), [("image", "all"), ("image", "last"), ("table", "all"), ("text", "head")]
)
def test_streaming_gives_the_same_weights(toy, tmp_path, monkeypatch, said, modality, tune):
    settings = toy(modality) | {"tune": tune, "method": "dann", "unlabeled": "u"}
    farshore.train(**settings, out=tmp_path / "memory")
    monkeypatch.setenv("FARSHORE_MEMORY_GB", "0")
    farshore.train(**settings, out=tmp_path / "streamed")
    assert any("streaming" in line for line in said) and same_weights(tmp_path / "memory", tmp_path / "streamed")


@pytest.mark.parametrize("modality", ["text", "sparse"])
def test_a_backbone_without_weights_caches_nothing(toy, tmp_path, cache, computed, modality):
    run = farshore.train(**toy(modality) | {"backbone": "counts"}, method="linear", out=tmp_path / "run")
    assert run.metrics["tune"] == "head" and run.metrics["test_mean"] > 0.8 and computed and not entries(cache)
