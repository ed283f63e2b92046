"""The models that `auto` tries on texts, and the made-up shifts that it judges them under."""

import re
from collections.abc import Callable

import numpy as np

from farshore.data.index import Index
from farshore.modalities.portfolio import FROZEN_HEADS, Candidate, Shift

_TERMS = {
    "method": "linear",
    "backbone": "counts",
    "linear.kind": "ridge",
    "text.terms": "both",
    "text.max_features": 20_000,
}
CANDIDATES: tuple[Candidate, ...] = (
    Candidate("words-and-characters", _TERMS, cost=2),
    Candidate("e5-small", {"method": FROZEN_HEADS, "backbone": "intfloat/e5-small-v2"}, cost=5, races=True),
    Candidate(
        "multilingual-minilm",
        {"method": FROZEN_HEADS, "backbone": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"},
        cost=4,
        fallback=True,
    ),
    Candidate(
        "mpnet-base",
        {"method": FROZEN_HEADS, "backbone": "sentence-transformers/all-mpnet-base-v2"},
        "thorough",
        cost=15,
        races=True,
        gigabytes=2,
    ),
)
_MOST_CHARACTERS = 3000


def _shift(change: Callable[[list[str], np.random.Generator], list[str]]) -> Shift:
    def shift(index: Index, generator: np.random.Generator) -> Index:
        texts = [re.findall(r"\S+\s*", text[:_MOST_CHARACTERS]) for text in index.inputs["text"].fillna("")]
        return index.with_inputs({"text": ["".join(change(words, generator) if words else []) for words in texts]})

    return shift


def _fewer_words(words: list[str], generator: np.random.Generator) -> list[str]:
    return [word for word in words if generator.random() > 0.2] or words


def _typing_errors(words: list[str], generator: np.random.Generator) -> list[str]:
    def swapped(word: str) -> str:
        at = generator.integers(len(word) - 2)
        return word[:at] + word[at + 1] + word[at] + word[at + 2 :]

    return [swapped(word) if len(word) > 3 and generator.random() < 0.2 else word for word in words]


SHIFTS: dict[str, Shift] = {"fewer words": _shift(_fewer_words), "typing errors": _shift(_typing_errors)}
