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


def readable(texts: list[str], about: dict) -> list[bool]:
    """Whether enough of each text's terms are known. If not, an ensemble gives this model's weight to the others."""
    known, verdicts = set(about["known"]), []
    for text in texts:
        text = text[: about["judged_characters"]].lower()
        terms = re.findall(about["unspaced"] if about["runs"] else about["word"], text)
        for n in about["runs"][-1:]:
            padded = [f" {word} " for word in re.sub(about["unspaced"], " ", text).split()]
            terms += [f"#{word[at : at + n]}" for word in padded for at in range(len(word) - n + 1)]
        verdicts.append(sum(term in known for term in terms) >= about["least_known"] * len(terms))
    return verdicts


def prepare(texts: list[str], about: dict) -> dict[str, np.ndarray]:
    """Each text's words, word pairs and runs of characters. The graph looks them up, counts and weighs them."""
    rows = []
    for text in texts:
        text = text[: about["characters"]].lower()
        words = re.findall(about["word"], text) if about["word"] else []
        padded = [f" {word} " for word in text.split()]
        runs = [f"#{word[at : at + n]}" for word in padded for n in about["runs"] for at in range(len(word) - n + 1)]
        rows.append(words + [" ".join(pair) for pair in pairwise(words)] + runs)
    width = max(1, *map(len, rows))
    return {"terms": np.array([row + [""] * (width - len(row)) for row in rows], object)}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    for output in session.run(None, prepare(sys.argv[1:], about))[0]:
        print(json.dumps(answer(output, metadata)))
