import numpy as np
import pytest
import torch
from torch import nn

import farshore
from farshore.features.reader import in_32_bits
from farshore.models.backbone import Backbone, Block, Readout
from farshore.settings import Settings


@pytest.mark.parametrize(
    ("asked", "instructions", "width", "expected"),
    [
        ("auto", True, 2500, "bf16"),
        ("auto", False, 2500, "32"),
        ("auto", True, 20, "32"),
        ("32", True, 2500, "32"),
        ("bf16", False, 20, "bf16"),
    ],
)
def test_bfloat16_is_chosen_where_it_pays_or_is_asked_for(monkeypatch, asked, instructions, width, expected):
    monkeypatch.setattr("farshore.models.backbone.has_bfloat16", lambda _: instructions)
    backbone = Backbone([Block(nn.Linear(width, width, device="meta"), "flat", width)], Readout(), width)
    assert backbone.choose_precision(Settings(precision=asked)) == expected


@pytest.mark.parametrize("modality", ["image", "text"])
def test_a_run_and_the_cache_record_the_precision(toy, tmp_path, monkeypatch, modality):
    monkeypatch.setenv("FARSHORE_CACHE", str(tmp_path / "cache"))
    used, prefix = [], Backbone.prefix

    def watched(backbone, x, bfloat16=False):
        used.append(bfloat16)
        features, exact = prefix(backbone, x, bfloat16), prefix(backbone, x)
        assert features.dtype == torch.float32 and torch.equal(features, exact) != bfloat16
        assert torch.cosine_similarity(features, exact).min() > 0.99
        return features

    monkeypatch.setattr(Backbone, "prefix", watched)
    for precision in "32", "bf16":
        used.clear()
        run = farshore.train(**toy(modality), method="erm", precision=precision, out=tmp_path / precision)
        assert set(used) == {precision == "bf16"}
    used.clear()
    inputs = ["w1 w2 w9"] if modality == "text" else [np.full((24, 24, 3), 99, np.uint8)]
    monkeypatch.setenv("FARSHORE_CACHE", str(tmp_path / "empty"))
    np.testing.assert_allclose(farshore.load(run.path).predict(inputs).probabilities, run.predict(inputs).probabilities)
    with in_32_bits():
        run.predict(inputs)
    assert used == [True, True, False]
