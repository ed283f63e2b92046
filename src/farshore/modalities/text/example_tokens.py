"""Classifies texts. Needs onnxruntime, numpy and tokenizers. Arguments: the texts."""

import json
import sys
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def prepare(texts: list[str], about: dict, tokenizer: Tokenizer) -> dict[str, np.ndarray]:
    """The tokenizer cuts long texts."""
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
    tokenizer = Tokenizer.from_file(str(MODEL.with_suffix(".tokenizer.json")))
    for output in session.run(None, prepare(sys.argv[1:], about, tokenizer))[0]:
        print(json.dumps(answer(output, metadata)))
