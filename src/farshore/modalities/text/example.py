"""Answers for texts. Needs onnxruntime and numpy, and tokenizers for an encoder.

Arguments: the texts themselves, .txt files of one text each, or CSV or TSV files with the run's text columns.
"""

import os
from functools import lru_cache, reduce
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from farshore.data.encoding import read_text
from farshore.data.plain_rows import SUFFIXES, read_rows
from farshore.modalities.example import MODEL, main
from farshore.modalities.text.readability import Readability
from farshore.modalities.text.terms import Terms


def read(argument: str, about: dict) -> list[str]:
    path, reading = Path(argument), about["reading"]
    if path.suffix.lower() not in SUFFIXES or not os.path.isfile(argument):
        return [argument.strip()]
    if path.suffix.lower() == ".txt":
        return [read_text(path, encoding=reading["encoding"]).strip()]
    rows, _ = read_rows(path, reading["text_column"] or ["text"], reading)
    return [reduce(lambda text, more: f"{text}\n{more}".strip(), row.values()) for row in rows]


def _tokenizer(about: dict) -> Tokenizer:
    return _load(str(MODEL.with_suffix(f".tokenizer{about.get('suffix', '')}.json")))


@lru_cache
def _load(path: str) -> Tokenizer:
    return Tokenizer.from_file(path)


def readable(texts: list[str], about: dict, tokenizer: Tokenizer | None = None) -> list[bool]:
    """In an ensemble, the weight of a model that cannot read a text goes to the others."""
    if "terms" in about:
        return list(map(Terms(**about["terms"]).readable, texts))
    return list(map(Readability(tokenizer or _tokenizer(about)), texts))


def prepare(texts: list[str], about: dict, tokenizer: Tokenizer | None = None) -> dict[str, np.ndarray]:
    """Terms, which the graph looks up, counts and weighs; or the tokens of as much as the encoder reads."""
    if "terms" in about:
        found = list(map(Terms(**about["terms"]).find, texts))
        width = max(1, *map(len, found))
        return {"terms": np.array([row + [""] * (width - len(row)) for row in found], object)}
    tokenizer = tokenizer or _tokenizer(about)
    tokenizer.encode_special_tokens = True  # `[SEP]` in a text is text.
    rows = [tokenizer.encode(about["prefix"] + text.strip()[: about["characters"]]).ids or [0] for text in texts]
    ids, mask = np.zeros((2, len(rows), max(map(len, rows))), np.int64)
    for number, row in enumerate(rows):
        ids[number, : len(row)], mask[number, : len(row)] = row, 1
    return {"input_ids": ids, "attention_mask": mask}


if __name__ == "__main__":
    main(__doc__, read, prepare, size=16, readable=readable)
