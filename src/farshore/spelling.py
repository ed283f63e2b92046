"""One spelling for names that users wrote in several ways."""

import re
import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd

_INVISIBLE = re.compile("[\u200b\u200e\u200f\u2060\ufeff\xad]")
_WHOLE_NUMBER = re.compile(r"\+?(-?)(0*)([0-9]+?)(?:[.,]0+)?")


def tidy(name: str) -> str:
    """A name without stray spaces, and a whole number without its decimals."""
    name = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", name)).split())
    number = _WHOLE_NUMBER.fullmatch(name)
    return "".join(number.groups()) if number else name


def fold(name: str) -> str:
    """What all spellings of a name share."""
    name = tidy(unicodedata.normalize("NFKC", name)).casefold()
    name = name.rstrip(".") or name
    number = _WHOLE_NUMBER.fullmatch(name)
    return number[1] + number[3] if number else name


def spellings(names: pd.Series, rank: np.ndarray | int = 0, preferred: Collection[str] = ()) -> dict[str, str]:
    """Each name's one spelling: a preferred one, or else the commonest among the rows of the lowest rank."""
    counts = pd.DataFrame({"rank": rank, "name": names}).value_counts()
    ordered = sorted((level, -count, len(name), name) for (level, name), count in counts.items())
    best = {tidy(name) for level, *_, name in ordered if level == ordered[0][0]}
    letters = {name for name in best if len(name) == 1 and name.swapcase() in best}  # `A` and `a` of an alphabet
    chosen: dict[str, str] = {}
    for name in [*preferred, *(name for *_, name in ordered)]:
        chosen.setdefault(fold(name), tidy(name))
    return {name: tidy(name) if tidy(name) in letters else chosen[fold(name)] for *_, name in ordered}


def respell(names: pd.Series, spelled: dict[str, str]) -> pd.Series:
    changes = {old: new for old, new in spelled.items() if old != new}
    return names.mask(names.isin(list(changes)), names.map(changes)).astype("str") if changes else names
