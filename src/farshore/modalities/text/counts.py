"""Texts as weighted counts of words or of runs of characters."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from farshore.errors import UsageError
from farshore.files import read_json, write_json
from farshore.modalities.sparse import bag
from farshore.modalities.text.readability import JUDGED_CHARACTERS, UNSPACED, WORD
from farshore.modalities.text.reading import TextOptions, TextReader
from farshore.models import own
from farshore.models.backbone import Backbone
from farshore.nn.tensors import Samples

COUNTED_CHARACTERS = 100_000
_VOCABULARY_TEXTS = 50_000
_UNMARKED_WORD = rf"[{UNSPACED}]|[^\W{UNSPACED}]+"
"""The pattern of runs of format 1. It ends a word at a vowel sign."""
_UNSPACED = re.compile(f"[{UNSPACED}]")
_RUN_LENGTHS = (2, 3, 4)
_LEAST_KNOWN = 1 / 3


def _runs(text: str, lengths: tuple[int, ...]) -> list[str]:
    """Runs of characters within each word and the spaces around it. `#` sets them apart from words."""
    padded = [f" {word} " for word in text.split()]
    return [f"#{word[at : at + n]}" for word in padded for n in lengths for at in range(len(word) - n + 1)]


class Counts(TextReader):
    def __init__(self, backbone: str | None, module: nn.Module | None, options: TextOptions, format_1: bool) -> None:
        self.backbone, self.module, self.options = backbone, module, options
        self.word = _UNMARKED_WORD if format_1 else WORD
        self.run_lengths = () if options.terms == "words" else _RUN_LENGTHS

    def _terms(self, text: str) -> list[str]:
        text = text[:COUNTED_CHARACTERS].lower()
        words = [] if self.options.terms == "characters" else re.findall(self.word, text)
        return words + [" ".join(pair) for pair in pairwise(words)] + _runs(text, self.run_lengths)

    def _counter(self, **arguments: Any) -> Any:
        from sklearn.feature_extraction.text import CountVectorizer

        return CountVectorizer(analyzer=self._terms, **arguments)

    def _entries(self, texts: list[str]) -> bag.Entries:
        counts = self.counter.transform(texts)
        return bag.Entries(np.diff(counts.indptr), counts.indices, counts.data)

    def fit(self, texts: list[str], classes: pd.Series | None) -> Backbone:
        self.counter = self._counter(max_features=self.options.max_features)
        try:
            self.counter.fit(texts[:: len(texts) // _VOCABULARY_TEXTS + 1])
        except ValueError:
            raise UsageError("The training texts hold no words. Name their column with --text-column.") from None
        self.bag = bag.Bag.fit(self._entries(texts), classes, self.options.max_features, self.options)
        return self.bag.backbone(self.backbone, self.module)

    def save(self, folder: Path) -> None:
        own.save(self.module, folder)
        write_json(folder / "text.json", self.identity())

    def restore(self, folder: Path) -> Backbone:
        saved, self.module = read_json(folder / "text.json"), own.restore(self.module, folder)
        self.word = saved.get("word", _UNMARKED_WORD)
        self.counter, self.bag = self._counter(vocabulary=saved["terms"]), bag.Bag.restore(saved, self.options)
        self.counter.fit([])
        return self.bag.backbone(self.backbone, self.module)

    def identity(self) -> Any:
        return {"terms": self.counter.get_feature_names_out().tolist(), "word": self.word, **self.bag.describe()}

    def about(self) -> dict[str, Any]:
        """What an exported model's example needs in order to find the same terms."""
        word = None if self.options.terms == "characters" else self.word
        return {"word": word, "runs": self.run_lengths, "characters": COUNTED_CHARACTERS}

    def decode(self, texts: list[str]) -> list[Tensor]:
        return self.bag.decode(self._entries(texts))

    def inputs(self, samples: Samples, training: bool) -> Tensor:
        return self.bag.inputs(samples, self.options.blank if training else 0)

    def truncated(self, texts: list[str]) -> tuple[int, str]:
        return sum(len(text) > COUNTED_CHARACTERS for text in texts), f"{COUNTED_CHARACTERS:,} characters"

    def about_readable(self) -> dict[str, Any]:
        """What an export's example needs to repeat `readable`."""
        terms = list(self.counter.vocabulary_)
        known = [term for term in terms if " " not in term]
        if self.run_lengths:
            known = [term for term in terms if len(term) == self.run_lengths[-1] + 1 and term.startswith("#")]
            known += sorted(set(_UNSPACED.findall("".join(terms))))
        limits = {"judged_characters": JUDGED_CHARACTERS, "least_known": _LEAST_KNOWN}
        return {"known": known, "unspaced": _UNSPACED.pattern, **limits}

    def readable(self, texts: list[str]) -> np.ndarray:
        """Whether the vocabulary holds enough of a text's words or, if it has them, of its longest runs."""
        known, verdicts = set(self.counter.vocabulary_), []
        if self.run_lengths:
            known.update(_UNSPACED.findall("".join(known)))
        for text in texts:
            text = text[:JUDGED_CHARACTERS].lower()
            if self.run_lengths:
                terms = _UNSPACED.findall(text) + _runs(_UNSPACED.sub(" ", text), self.run_lengths[-1:])
            else:
                terms = re.findall(self.word, text)
            verdicts.append(sum(term in known for term in terms) >= _LEAST_KNOWN * len(terms))
        return np.array(verdicts, bool)
