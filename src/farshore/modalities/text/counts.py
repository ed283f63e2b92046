"""Texts as weighted counts of words or of runs of characters."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import Tensor, nn

from farshore.data.privacy import FEWEST_SAMPLES, NO_COLLISIONS, hashed
from farshore.errors import UsageError
from farshore.files import read_json, write_json
from farshore.modalities.sparse import bag
from farshore.modalities.text.readability import UNSPACED, WORD
from farshore.modalities.text.reading import TextOptions, TextReader
from farshore.modalities.text.terms import COUNTED_CHARACTERS, UNSPACED_CHARACTER, Terms
from farshore.models import own
from farshore.models.backbone import Backbone
from farshore.nn.tensors import Samples

_VOCABULARY_TEXTS = 50_000
_UNMARKED_WORD = rf"[{UNSPACED}]|[^\W{UNSPACED}]+"
"""The pattern of runs of format 1. It ends a word at a vowel sign."""
_RUN_LENGTHS = (2, 3, 4)
_BUCKETS_PER_RARE_TERM = 32
"""So one unknown term in 32 is taken for a rare one, and a hash fits many words besides its own."""


def _counter(analyzer: Callable[[str], list[str]], **arguments: Any) -> Any:
    from sklearn.feature_extraction.text import CountVectorizer

    return CountVectorizer(analyzer=analyzer, **arguments)


def _unspaced(terms: list[str]) -> list[str]:
    return sorted(set(UNSPACED_CHARACTER.findall("".join(terms))))


def hash_stored_terms(saved: dict[str, Any]) -> dict[str, Any]:
    """An older run's `text.json` with the same answers. It does not say which terms are rare, so all are hashed."""
    if "buckets" in saved:
        return saved
    terms, unspaced = (
        [hashed(each, NO_COLLISIONS) for each in part] for part in (saved["terms"], _unspaced(saved["terms"]))
    )
    return saved | {"terms": terms, "unspaced": sorted(unspaced), "buckets": NO_COLLISIONS}


class Counts(TextReader):
    def __init__(self, backbone: str | None, module: nn.Module | None, options: TextOptions) -> None:
        self.backbone, self.module, self.options = backbone, module, options

    def _plain_terms(self, word: str) -> Terms:
        kind = self.options.terms
        return Terms(None if kind == "characters" else word, () if kind == "words" else _RUN_LENGTHS)

    def _use(self, terms: Terms) -> None:
        self.terms, self.counter = terms, _counter(terms.find, vocabulary=terms.vocabulary)

    def _entries(self, texts: list[str]) -> bag.Entries:
        counts = self.counter.transform(texts)
        return bag.Entries(np.diff(counts.indptr), counts.indices, counts.data)

    def fit(self, texts: list[str], classes: pd.Series | None) -> Backbone:
        """Of the commonest terms, those that fewer than five texts have are kept only as hashes."""
        plain = self._plain_terms(WORD)
        counter = _counter(plain.find, max_features=self.options.max_features)
        try:
            counts = counter.fit_transform(texts[:: len(texts) // _VOCABULARY_TEXTS + 1])
        except ValueError:
            raise UsageError("The training texts hold no words. Name their column with --text-column.") from None
        names = counter.get_feature_names_out()
        rare = np.bincount(counts.indices, minlength=len(names)) < FEWEST_SAMPLES
        common = replace(plain, vocabulary=names[~rare].tolist(), buckets=_BUCKETS_PER_RARE_TERM * int(rare.sum()))
        vocabulary, unspaced = (sorted(set(common.as_stored(each))) for each in (names.tolist(), _unspaced([*names])))
        self._use(replace(common, vocabulary=vocabulary, unspaced=unspaced if plain.runs else ()))
        self.bag = bag.Bag.fit(self._entries(texts), classes, self.options.max_features, self.options)
        return self.bag.backbone(self.backbone, self.module)

    def save(self, folder: Path) -> None:
        own.save(self.module, folder)
        write_json(folder / "text.json", self.identity())

    def restore(self, folder: Path) -> Backbone:
        saved, self.module = read_json(folder / "text.json"), own.restore(self.module, folder)
        plain, unspaced = self._plain_terms(saved.get("word", _UNMARKED_WORD)), _unspaced(saved["terms"])
        stored = {"vocabulary": saved["terms"], "buckets": saved.get("buckets", 0)}
        self._use(replace(plain, **stored, unspaced=saved.get("unspaced", unspaced) if plain.runs else ()))
        self.bag = bag.Bag.restore(saved, self.options)
        return self.bag.backbone(self.backbone, self.module)

    def identity(self) -> Any:
        terms = self.terms
        stored = {"terms": terms.vocabulary, "word": terms.word, "buckets": terms.buckets, "unspaced": terms.unspaced}
        return stored | self.bag.describe()

    def decode(self, texts: list[str]) -> list[Tensor]:
        return self.bag.decode(self._entries(texts))

    def inputs(self, samples: Samples, training: bool) -> Tensor:
        return self.bag.inputs(samples, self.options.blank if training else 0)

    def truncated(self, texts: list[str]) -> tuple[int, str]:
        return sum(len(text) > COUNTED_CHARACTERS for text in texts), f"{COUNTED_CHARACTERS:,} characters"

    def readable(self, texts: list[str]) -> np.ndarray:
        return np.array([*map(self.terms.readable, texts)], bool)
