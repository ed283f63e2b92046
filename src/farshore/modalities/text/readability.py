"""Whether an encoder can read a text, judged by what its tokenizer makes of the text's words.

A tokenizer's vocabulary reflects the encoder's training data. It has no token for a script that it never saw, spells
out a script that it hardly saw, and breaks up the short words of a language that it hardly saw.
"""

import re
from functools import lru_cache
from typing import Any

_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0981-\u0dff\u0e31-\u0e4e"
"""Accents and vowel signs, which `\\w` does not match."""
UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
"""Japanese and Chinese characters: each counts as a word."""
WORD = rf"[{UNSPACED}]|(?:[^\W{UNSPACED}]|[{_MARKS}])+"
_SYLLABLES = re.compile(f"[{UNSPACED}\uac00-\ud7a3\u1200-\u137f]")
"""Scripts in which a token for each character is normal."""
_OTHER_LANGUAGES = ("nicht", "avec", "también", "który", "если", "который", "التي", "लिए", "είναι", "için")
"""Common words. A vocabulary that holds most of them whole is multilingual."""
JUDGED_CHARACTERS = 1000
_SMALLEST_VOCABULARY = 5000
"""A smaller one breaks up the words of every language."""
_SHORT_WORD = 6
_MOST_BROKEN = 0.15


class Readability:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self.unknown = {tokenizer.token_to_id(name) for name in ("[UNK]", "<unk>")}
        self.judge = lru_cache(maxsize=200_000)(self._judge)
        self.has_words = tokenizer.get_vocab_size() >= _SMALLEST_VOCABULARY
        self.multilingual = sum(self._pieces(word) == 1 for word in _OTHER_LANGUAGES) > len(_OTHER_LANGUAGES) / 2

    def _pieces(self, word: str) -> int:
        """The tokens of a word inside a sentence, or 0 if one of them is the unknown token."""
        encoding = self.tokenizer.encode(f" {word}", add_special_tokens=False)
        if self.unknown.intersection(encoding.ids):
            return 0
        return sum(token not in ("▁", "Ġ") for token in encoding.tokens)

    def __call__(self, text: str) -> bool:
        words = re.findall(WORD, text[:JUDGED_CHARACTERS])
        letters, illegible, short, broken = map(sum, zip((0, 0, 0, 0), *map(self.judge, words), strict=True))
        return 3 * illegible <= letters and broken < max(2, 1 + _MOST_BROKEN * short)

    def _judge(self, word: str) -> tuple[int, int, int, int]:
        """Its letters, those that are illegible, whether it is a short word, and whether it is a broken one."""
        if re.search(r"[\d_]", word):
            return 0, 0, 0, 0
        pieces = self._pieces(word)
        most = len(word) if _SYLLABLES.match(word) else max(2, 0.6 * len(word))
        illegible = not pieces or (self.has_words and not word.isascii() and pieces > most)
        # Names and long technical terms are broken up in any language, so only short words in lower case count.
        short = self.has_words and not self.multilingual and word.islower() and len(word) <= _SHORT_WORD
        return len(word), len(word) * illegible, short, short and pieces != 1
