import math
import tracemalloc

import numpy as np
import pytest
import torch
from tiny_vision import save_model
from torch import nn

from farshore.modalities.image.modality import Image
from farshore.models.backbone import Backbone, Block, Readout
from farshore.models.network import Network
from farshore.models.vision import TailReadout, TokenReadout, convnet
from farshore.report.analysis import Analysis, StoredRun
from farshore.report.error_sections import classes, confusions
from farshore.report.frequency import split_frequencies
from farshore.report.gradcam import grad_cam
from farshore.report.inputs import FigureOmitted
from farshore.report.page import Page
from farshore.settings import Settings
from farshore.storage.folder import RunFolder


@pytest.mark.parametrize("shape", [(32, 32), (17, 24)])
def test_low_and_high_add_up_to_the_image(shape):
    x = torch.rand(2, 3, *shape)
    low, high = split_frequencies(x, 5)
    torch.testing.assert_close(low + high, x)
    assert high.abs().mean() > 0.1


def test_waves_fall_on_their_side_of_the_radius():
    rows, columns = torch.meshgrid(*[torch.arange(32) * 2 * math.pi / 32] * 2, indexing="ij")
    inside, outside = 0.5 + torch.sin(3 * rows - 4 * columns), torch.cos(4 * rows + 4 * columns)
    torch.testing.assert_close(split_frequencies(inside + outside, 5), (inside, outside), atol=1e-5, rtol=0)


def test_grad_cam_equals_the_class_activation_map_under_a_linear_head():
    torch.manual_seed(0)
    net, x = Network(convnet(), 3).eval(), torch.rand(1, 3, 24, 24)
    net.head.layer.weight.data += 0.02
    last, weights = net.backbone.maps(x)[-1][0], net.head.layer.weight[1]
    expected = sum(weight * channel for weight, channel in zip(weights, last, strict=True)).relu()
    torch.testing.assert_close(grad_cam(net, x, 1), expected / expected.max())


class Patches(nn.Module):
    """A class token, and each 4 x 4 patch's mean colour."""

    def forward(self, x):
        tokens = nn.functional.avg_pool2d(x, 4).flatten(2).transpose(1, 2)
        return torch.cat([tokens.mean(1, keepdim=True), tokens], 1)


@pytest.mark.parametrize("tune", ["all", "head"])
@pytest.mark.parametrize("kind", ["tokens", "tail", "whole"])
def test_grad_cam_finds_the_patch_that_decides(kind, tune):
    if kind == "tokens":
        backbone = Backbone([Block(Patches(), "tokens", 3)], TokenReadout(nn.Identity(), 1, 4), 6)
    elif kind == "whole":
        pool = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        body = nn.Sequential(nn.AvgPool2d(4), nn.BatchNorm2d(3), nn.ReLU(inplace=True), *pool)
        backbone = Backbone([Block(body, "flat", 3)], Readout(), 3)
    else:  # The last map is too small to show anything.
        blocks = [Block(nn.AvgPool2d(4), "channels", 3) for _ in range(2)]
        backbone = Backbone(blocks, TailReadout(nn.ReLU(inplace=True), nn.Flatten()), 3)
    backbone.set_tune(tune)
    net = Network(backbone, 3).eval()
    net.set_neck(nn.Identity(), backbone.width)
    net.head.layer.weight.data = torch.eye(3).repeat(1, backbone.width // 3)
    x = torch.zeros(1, 3, 16, 16)
    x[0, 0, 4:8, 12:], x[0, 2, 12:, :4] = 1, 1
    assert grad_cam(net, x, 0).nonzero().tolist() == [[1, 3]]
    assert grad_cam(net, x, 2).nonzero().tolist() == [[3, 0]]


@pytest.mark.parametrize("kind", ["timm-resnet", "timm-vit", "timm-convnext", "timm-swin"])
def test_grad_cam_on_frozen_library_models(kind, tmp_path):
    save_model(kind, tmp_path / kind)
    backbone = Image(Settings(backbone=tmp_path / kind, image_size=56, tune="head")).encoder()
    backbone.set_tune("head")
    heat = grad_cam(Network(backbone, 2).eval(), torch.rand(1, 3, 56, 56), 0)
    assert heat.shape[0] == heat.shape[1] >= 3 and (heat.min(), heat.max()) == (0, 1)


def test_grad_cam_needs_a_map():
    net = Network(Backbone([Block(nn.Flatten(), "flat", 48)], Readout(), 48), 2)
    with pytest.raises(FigureOmitted):
        grad_cam(net, torch.rand(1, 3, 4, 4), 0)


def test_of_ten_thousand_classes_the_weakest_are_shown_in_little_memory(tmp_path):
    names = [f"c{number}" for number in range(10_000)]
    counts = np.array([*((number, number, 9) for number in range(10_000)), (700, 900, 27)]).T
    details = {"recall": dict.fromkeys(names, 1.0) | {"c700": 0.25}}
    metrics = {"metric": "accuracy", "test": {}, "test_details": {}, "validation_details": details}
    run, page = StoredRun(RunFolder(tmp_path), metrics), Page(tmp_path, "", "")
    run.classes = names
    Analysis(run.folder).write_confusions([counts])
    classes(page, [run])
    confusions(page, [run])
    page.chart = lambda *_: None
    tracemalloc.start()
    confusions(page, [run])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000
    rows = page.sections[0].blocks[-1]["rows"]
    assert len(rows) == 30 and rows[0] == ["c700", 0.25]
    assert len((tmp_path / "figures" / "classes.csv").read_text().splitlines()) == 10_001
    drawn = (tmp_path / "figures" / "confusion-validation.svg").read_text()
    assert ">c900<" in drawn and ">75<" in drawn and ">c500<" not in drawn
