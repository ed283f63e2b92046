"""How each column is read, in a line for `check`."""

import pandas as pd

from farshore.data.index import Index
from farshore.data.schema import Format
from farshore.errors import listing
from farshore.modalities.table.reading import format_of
from farshore.settings import Settings


def _content(form: Format, known: pd.Series) -> str:
    if form.kind == "text":
        return f"free text, read as a bag of words; {known.nunique():,} different cells"
    if form.kind == "category":
        counts = known.astype("str").str[:30].value_counts()
        return f"category, {len(counts):,} different: {listing(counts.index, 5)}"
    if form.kind == "date":
        written = f", written {form.pattern}" if form.pattern else ""
        parts = (
            "weekday, month and trend" if (known == known.dt.normalize()).all() else "hour, weekday, month and trend"
        )
        return f"date from {known.min():%Y-%m-%d} to {known.max():%Y-%m-%d}{written}; gives {parts}"
    details = [f"number from {known.min():g} to {known.max():g} {form.unit}".strip()]
    details += ["decimal comma"] if form.mark == "," else []
    if far := form.is_far(known.to_numpy()).sum():
        details.append(f"{far:,} values far outside the labeled range of {form.low:g} to {form.high:g}")
    return ", ".join(details)


def describe_columns(index: Index, settings: Settings) -> dict[str, str]:
    lines = {}
    for name in index.inputs:
        form = format_of(index, name, settings)
        known = form.read(index.inputs[name]).dropna()
        missing = f"; {len(index) - len(known):,} missing" if len(known) < len(index) else ""
        lines[name] = _content(form, known) + missing if len(known) else "empty, and not used"
    return lines | dict.fromkeys(settings.ignore_columns, "ignored")
