"""Runs of format 1 keep the features that they were trained on: the old pooling, and 32 bits."""

import json
from pathlib import Path

import numpy as np
import pytest

import farshore

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize("kind", ["hf-siglip", "hf-convnext", "hf-dinov2", "timm-clip", "text"])
def test_a_stored_run_gives_the_same_answers(kind):
    folder = FORMATS / "1" / "backbones" / kind
    expected = json.loads((folder / "expected.json").read_text())
    found = farshore.load(folder).predict(expected.get("texts", [FORMATS / "inputs" / "image.png"]))
    np.testing.assert_allclose(found.probabilities, expected["probabilities"], atol=1e-4)
