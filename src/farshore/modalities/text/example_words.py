"""Classifies texts. Needs onnxruntime and numpy. Arguments: the texts."""

import json
import re
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnxruntime

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def prepare(texts: list[str], about: dict) -> dict[str, np.ndarray]:
    """Each text's words and word pairs. The graph holds the vocabulary, and counts and weighs them."""
    rows = []
    for text in texts:
        words = re.findall(about["word"], text[: about["characters"]].lower())
        rows.append(words + [" ".join(pair) for pair in pairwise(words)])
    width = max(1, *map(len, rows))
    return {"terms": np.array([row + [""] * (width - len(row)) for row in rows], object)}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    for output in session.run(None, prepare(sys.argv[1:], about))[0]:
        print(json.dumps(answer(output, metadata)))
