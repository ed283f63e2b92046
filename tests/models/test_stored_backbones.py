"""Runs of format 1 keep the features that they were trained on: the old pooling, and 32 bits."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from small_modalities import index_of
from tiny_text import save_encoder
from tiny_vision import save_model

import farshore
from farshore.modalities.image.modality import Image
from farshore.modalities.text.modality import Text
from farshore.storage.folder import RunFolder

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize("kind", ["hf-siglip", "hf-convnext", "hf-dinov2", "timm-clip", "text"])
def test_a_stored_run_gives_the_same_answers(kind):
    folder = FORMATS / "1" / "backbones" / kind
    expected = json.loads((folder / "expected.json").read_text())
    found = farshore.load(folder).predict(expected.get("texts", [FORMATS / "inputs" / "image.png"]))
    np.testing.assert_allclose(found.probabilities, expected["probabilities"], atol=1e-4)


@pytest.mark.parametrize("kind", ["hf-siglip", "text"])
def test_a_resumed_run_builds_the_backbone_that_it_began_with(kind, tmp_path):
    folder = RunFolder(FORMATS / "1" / "backbones" / kind)
    if kind == "text":
        (save_encoder(tmp_path / "model") / "1_Pooling").mkdir()
        (tmp_path / "model" / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
        data_type, x = Text, torch.tensor([[1, 7, 8, 3]])
    else:
        save_model(kind, tmp_path / "model")
        data_type, x = Image, torch.rand(1, 3, 32, 32)
    settings = folder.read_config().settings.model_copy(update={"backbone": str(tmp_path / "model")})
    modality, stored = data_type(settings), data_type(settings).restore(folder.preprocess).eval()
    modality.resumes_format_1 = True
    built = (modality.fit(index_of(text=["a"])) if kind == "text" else modality.encoder()).eval()
    stored.load_state_dict(built.state_dict())
    assert torch.equal(built(x), stored(x)) and built.precision == "32" != settings.precision
