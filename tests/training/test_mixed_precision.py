import copy

import pytest
import torch
from runs import same_weights
from torch import nn

import farshore
from farshore.models.backbone import Backbone, Block, Readout
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tree
from farshore.testing.contract import _stopped_after, toy_loop
from farshore.training import precision


def pretend_bfloat16(monkeypatch, present):
    monkeypatch.setattr(precision, "has_bfloat16", lambda *_: present)
    monkeypatch.setattr(precision.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(precision, "_FEWEST_WEIGHTS", 0)


@pytest.mark.parametrize(
    ("layer", "layout", "tune", "gains"),
    [
        (nn.Conv2d(600, 600, 3, device="meta"), "channels", "all", True),
        (nn.Conv2d(600, 600, 3, device="meta"), "channels", "last", False),
        (nn.Conv2d(60, 60, 3, device="meta"), "channels", "all", False),
        (nn.Linear(2000, 2000, device="meta"), "tokens", "all", True),
        (nn.Linear(2000, 2000, device="meta"), "flat", "all", False),
    ],
)
def test_large_convolutional_networks_and_transformers_gain_when_trained_whole(layer, layout, tune, gains):
    backbone = Backbone([Block(copy.deepcopy(layer), layout, 1) for _ in range(2)], Readout(), 1)
    backbone.set_tune(tune)
    assert precision.gains_from_bfloat16(backbone) == gains


def test_auto_follows_the_processor(monkeypatch):
    job, chosen = toy_loop("erm", "segmentation").job, []
    for present in True, False:
        pretend_bfloat16(monkeypatch, present)
        chosen.append([precision.choose_precision(job, torch.device(name)) for name in ("cpu", "cuda")])
    assert chosen == [["bf16", "bf16"], ["32", "16"]]


@pytest.mark.parametrize("started_in", ["bf16", "32"])
def test_a_resumed_run_keeps_its_precision_on_another_processor(toy, tmp_path, monkeypatch, started_in):
    settings = toy("image") | {"method": "erm", "backbone": "convnet", "epochs": 1, "keep": "nothing"}
    pretend_bfloat16(monkeypatch, started_in == "bf16")
    farshore.train(**settings, out=tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt), _stopped_after(1):
        farshore.train(**settings, out=tmp_path / "resumed")
    saved = load_tree(RunFolder(tmp_path / "resumed").checkpoint)
    assert saved["precision"] == started_in
    pretend_bfloat16(monkeypatch, started_in != "bf16")
    farshore.train(**settings, resume=True, out=tmp_path / "resumed")
    assert same_weights(tmp_path / "whole", tmp_path / "resumed")


def test_a_pass_without_gradients_does_not_stop_the_weights_from_training():
    loop = toy_loop("fixmatch", "table", precision="bf16")
    with loop.precision.autocast():
        assert not torch.is_autocast_cache_enabled()
        update = next(loop.objective.updates(loop.run))
    assert all(gradient.any() for gradient in torch.autograd.grad(update.loss, list(loop.run.net.parameters())))


def test_inputs_are_augmented_in_32_bits():
    loop, batches = toy_loop("erm", "points", precision="bf16"), []
    for region in loop.precision.autocast(), torch.no_grad():
        torch.manual_seed(0)
        with region:
            batches.append(loop.run.labeled.fetch(torch.arange(4)).x)
    assert torch.equal(*batches)
