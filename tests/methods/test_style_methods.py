"""Where the feature-statistics layers go. Their formulas are tested with the layers."""

from unittest import mock

import pytest
from torch import nn

from farshore.errors import UsageError
from farshore.models.backbone import Backbone, Block, Readout
from farshore.models.network import Network
from farshore.testing import toy_context


@pytest.mark.parametrize(
    ("method", "modality", "tune", "blocks"),
    [
        ("mixstyle", "image", "all", [1, 2, 3]),
        ("mixstyle", "image", "last", [3]),
        ("mixstyle", "table", "all", [0]),
        ("efdmix", "points", "all", [0, 1]),
        ("dsu", "image", "all", [0, 1, 2, 3, 4]),
        ("dsu", "image", "last", [3, 4]),
        ("padain", "table", "all", [0, 1]),
        ("padain", "image", "all", []),
    ],
)
def test_layers_follow_the_right_blocks(method, modality, tune, blocks):
    after = toy_context(method, modality, tune=tune).net.backbone.after
    assert [number for number, layers in enumerate(after) if len(layers)] == blocks


@pytest.mark.parametrize(("method", "tune"), [("padain", "all"), ("padain", "last"), ("padain+dson", "all")])
def test_padain_fires_before_each_batch_norm_that_trains(method, tune):
    run = toy_context(method, "image", tune=tune, **{"padain.p": 1})
    blocks = toy_context("erm", "image", tune=tune).net.backbone.blocks[run.net.backbone.cut :]
    run.supervised(run.labeled.draw())
    fired = [layer.fired for layer in run.methods[0].layers]
    assert fired == [True for module in blocks.modules() if isinstance(module, nn.BatchNorm2d)]


def test_a_backbone_of_one_block_is_refused():
    run = toy_context("mixstyle", "table")
    run.net = Network(Backbone([Block(nn.Linear(2, 2), "flat", 2)], Readout(), 2), 2)
    method = run.methods[0]
    with pytest.raises(UsageError, match="--backbone"):
        type(method)(method.options).edit(run)


@pytest.mark.parametrize(("p", "warnings"), [(0, 1), (1, 0)])
def test_a_method_that_never_fired_says_so(p, warnings):
    run = toy_context("dsu", "table", **{"dsu.p": p})
    run.methods[0].on_step_start(run)
    run.supervised(run.labeled.draw())
    with mock.patch("farshore.methods._style.log") as log:
        run.methods[0].on_stage_end(run)
    assert log.warning.call_count == warnings
