"""Classifies texts. Needs onnxruntime, numpy and tokenizers. Arguments: the texts."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from farshore.modalities.example import answer
from farshore.modalities.text.readability import Readability

MODEL = Path(__file__).with_name("model.onnx")


def load_tokenizer(about: dict) -> Tokenizer:
    return Tokenizer.from_file(str(MODEL.with_suffix(f".tokenizer{about.get('suffix', '')}.json")))


def readable(texts: list[str], about: dict, tokenizer: Tokenizer | None = None) -> list[bool]:
    """In an ensemble, the weight of a model that cannot read a text goes to the others."""
    return list(map(Readability(tokenizer or load_tokenizer(about)), texts))


def prepare(texts: list[str], about: dict, tokenizer: Tokenizer | None = None) -> dict[str, np.ndarray]:
    """The tokenizer cuts long texts."""
    tokenizer = tokenizer or load_tokenizer(about)
    tokenizer.encode_special_tokens = True  # `[SEP]` in a text is text.
    rows = [tokenizer.encode(about["prefix"] + text.strip()[: about["characters"]]).ids or [0] for text in texts]
    ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
    for number, row in enumerate(rows):
        ids[number, : len(row)], mask[number, : len(row)] = row, 1
    return {"input_ids": ids, "attention_mask": mask}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    for output in session.run(None, prepare(sys.argv[1:], about))[0]:
        print(json.dumps(answer(output, metadata)))
