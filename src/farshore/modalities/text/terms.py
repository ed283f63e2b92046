"""The terms that are counted in a text. An export's script holds this class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from farshore.data.privacy import hashed
from farshore.modalities.text.readability import JUDGED_CHARACTERS, UNSPACED

COUNTED_CHARACTERS = 100_000
UNSPACED_CHARACTER = re.compile(f"[{UNSPACED}]")
_LEAST_KNOWN = 1 / 3


def _runs(text: str, lengths: Sequence[int]) -> list[str]:
    """Runs of characters within each word and the spaces around it. `#` sets them apart from words."""
    padded = [f" {word} " for word in text.split()]
    return [f"#{word[at : at + n]}" for word in padded for n in lengths for at in range(len(word) - n + 1)]


@dataclass(frozen=True)
class Terms:
    word: str | None
    """The pattern of a word, unless only runs of characters are counted."""
    runs: Sequence[int]
    """Their lengths."""
    vocabulary: Sequence[str] = ()
    buckets: int = 0
    """A term that the vocabulary does not hold in clear is looked up by its hash among so many."""
    unspaced: Sequence[str] = ()
    """The Chinese and Japanese characters in the vocabulary's runs, stored as terms are."""

    @cached_property
    def _in_clear(self) -> frozenset[str]:
        return frozenset(self.vocabulary)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset((*self.vocabulary, *self.unspaced))

    def as_stored(self, terms: list[str]) -> list[str]:
        if not self.buckets:
            return terms
        return [term if term in self._in_clear else hashed(term, self.buckets) for term in terms]

    def find(self, text: str) -> list[str]:
        """Words, pairs of words and runs of characters, in lower case."""
        text = text[:COUNTED_CHARACTERS].lower()
        words = re.findall(self.word, text) if self.word else []
        return self.as_stored(words + [" ".join(pair) for pair in pairwise(words)] + _runs(text, self.runs))

    def readable(self, text: str) -> bool:
        """Whether the vocabulary holds enough of a text's words or, if it has them, of its longest runs."""
        text = text[:JUDGED_CHARACTERS].lower()
        if self.runs:
            terms = UNSPACED_CHARACTER.findall(text) + _runs(UNSPACED_CHARACTER.sub(" ", text), self.runs[-1:])
        else:
            terms = re.findall(self.word or "", text)
        return sum(term in self._known for term in self.as_stored(terms)) >= _LEAST_KNOWN * len(terms)
