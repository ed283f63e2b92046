"""The ONNX input: this data type's preprocessing, as layers that a graph can hold."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.files import read_json
from farshore.modalities.export_input import ExportInput, Input
from farshore.modalities.sparse.export import Bag
from farshore.modalities.text import example_tokens as tokens
from farshore.modalities.text import example_words as words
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
        about, judging = modality.reader.about(), modality.reader.about_readable()
        terms = ({term: number for number, term in enumerate(saved["terms"])}, len(saved["weights"]))
        meaning = "Each text's terms in lower case, as the example finds them, padded with empty strings."
        return ExportInput(
            Bag(saved["weights"], modality.options.weighting == "raw"),
            [Input("terms", ("length",), meaning, (terms,))],
            words,
            about,
            lambda index: words.prepare(_texts(index), about),
            _sentences([term.lstrip("#") for term in saved["terms"]]),
            readable=lambda index: words.readable(_texts(index), about | judging),
            about_readable=judging,
        )
    tokenizer = tokens.Tokenizer.from_file(str(folder / "tokenizer.json"))
    about = {"prefix": saved["prefix"], "characters": saved["limit"] * CHARACTERS_PER_TOKEN}
    return ExportInput(
        Tokens(),
        [
            Input("input_ids", ("length",), f"Up to {saved['limit']} ids from the tokenizer beside this file."),
            Input("attention_mask", ("length",), "1 for a token, and 0 for the padding after a text."),
        ],
        tokens,
        about,
        lambda index: tokens.prepare(_texts(index), about, tokenizer),
        _sentences(sorted(tokenizer.get_vocab())),
        beside={".tokenizer.json": folder / "tokenizer.json"},
        readable=lambda index: tokens.readable(_texts(index), about, tokenizer),
    )
