"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.data.plain_rows import SUFFIXES
from farshore.files import read_json
from farshore.modalities.export_input import ExportInput, Input
from farshore.modalities.sparse.export import Bag
from farshore.modalities.text import example
from farshore.modalities.text.tokens import CHARACTERS_PER_TOKEN


class Tokens(nn.Module):
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return (input_ids + 1) * attention_mask


def _texts(index: Index) -> list[str]:
    return index.inputs["text"].fillna("").tolist()


def _sentences(vocabulary: list[str]) -> Callable[[np.random.Generator, int, int], Any]:
    return lambda generator, count, size: {
        "text": [" ".join(generator.choice(vocabulary, 4 * size + row % 5)) for row in range(count)]
    }


def export_input(modality: Any, folder: Path) -> ExportInput:
    saved = read_json(folder / "text.json")
    if "terms" in saved:
        about: dict[str, Any] = {"terms": asdict(modality.reader.terms)}
        terms = ({term: number for number, term in enumerate(saved["terms"])}, len(saved["weights"]))
        meaning = "Each text's terms as the example finds them, in lower case or hashed, padded with empty strings."
        return ExportInput(
            Bag(saved["weights"], modality.options.weighting == "raw"),
            [Input("terms", ("length",), meaning, (terms,))],
            example,
            about,
            lambda index: example.prepare(_texts(index), about),
            _sentences([term.lstrip("#") for term in saved["terms"]]),
            readable=lambda index: example.readable(_texts(index), about),
            suffixes=SUFFIXES,
            batched=True,
        )
    tokenizer = example.Tokenizer.from_file(str(folder / "tokenizer.json"))
    about = {"prefix": saved["prefix"], "characters": saved["limit"] * CHARACTERS_PER_TOKEN}
    return ExportInput(
        Tokens(),
        [
            Input("input_ids", ("length",), f"Up to {saved['limit']} ids from the tokenizer beside this file."),
            Input("attention_mask", ("length",), "1 for a token, and 0 for the padding after a text."),
        ],
        example,
        about,
        lambda index: example.prepare(_texts(index), about, tokenizer),
        _sentences(sorted(tokenizer.get_vocab())),
        beside={".tokenizer.json": folder / "tokenizer.json"},
        readable=lambda index: example.readable(_texts(index), about, tokenizer),
        suffixes=SUFFIXES,
        batched=True,
    )
