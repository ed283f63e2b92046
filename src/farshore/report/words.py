"""Numbers and names as the page says them."""

import re

PLAIN = "erm"
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def percent(value: float | None) -> str:
    return "" if value is None else f"{100 * value:.1f}%"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def short(name: object, most: int = 18) -> str:
    """A label for a chart: one line, without its middle if it is long."""
    text = " ".join(printable(str(name)).split())
    return text if len(text) <= most else f"{text[: most - most // 3 - 1]}…{text[-(most // 3) :]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def row_name(variant: str) -> str:
    return f"{variant} (plain training)" if variant.split()[0] == PLAIN else variant


def markdown(text: str) -> str:
    """Users' text on one line, with nothing that Markdown would interpret."""
    return re.sub(r"([\\`*_\[\]<>|&~$#])", r"\\\1", " ".join(printable(text).split()))
