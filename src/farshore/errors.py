"""The errors that users are meant to read."""

import importlib
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class UsageError(ValueError):
    """Bad input or bad options. The message names the cause and the next step; the command exits with 2."""


class TrainingError(RuntimeError):
    """A run that could not go on, such as one whose loss turned NaN. The command exits with 1."""


def unknown(kind: str, name: str, known: Iterable[str]) -> UsageError:
    """The error for a misspelled name, with the nearest valid one."""
    names = sorted(known)
    folded = {each.casefold(): each for each in names}
    nearest = get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    hint = f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""
    return UsageError(f"Unknown {kind} '{name}'.{hint} Choose from: {listing(names, 60) or 'none'}.")


def listing(items: Iterable[object], most: int = 10) -> str:
    """The first few items, joined by commas, and a count of the rest."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def require(module: str, extra: str) -> Any:
    """Import an optional library, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UsageError(
            f"This needs {module} ({error}). Install farshore with its extra: pip install '.[{extra}]'"
        ) from None
