"""The rows of a delimited file without pandas, by the rules of any table. An export's script reads tables so."""

from collections.abc import Sequence
from pathlib import Path

from farshore.data.delimited import Delimited
from farshore.data.headers import plain_name
from farshore.data.remarks import are_units, is_total
from farshore.data.sheets import HEAD_ROWS, Rows
from farshore.errors import UsageError, listing
from farshore.spelling import fold

SUFFIXES = (".csv", ".tsv", ".tab", ".txt")


def read_rows(path: Path, names: Sequence[str], reading: dict) -> tuple[list[dict[str, str]], str]:
    """Each row's cells in the columns called `names`, and the delimiter. `reading` are the run's settings."""
    if path.suffix.lower() in (".xlsx", ".parquet", ".pq", ".json", ".jsonl", ".ndjson"):
        raise UsageError("This script reads only delimited text. Save the table as CSV.")
    marks = ("label", "domain", *(reading[f"{role}_column"] for role in ("label", "domain", "id")), *names)
    wanted = {fold(name) for name in marks if name}
    file = Delimited(path, reading["encoding"], wanted)
    found = Rows(file.records(), path, wanted, file.delimiter)
    records = list(found)
    if len(records) > 1:
        rows = [cells for _, cells in records]
        total = is_total(rows[-1], lambda place: (cells[place] for cells in rows))
        records = records[are_units(rows[:HEAD_ROWS]) : len(rows) - total]
    for line, _ in records:
        if line in found.faults:
            raise UsageError(f"Line {line}: {found.faults[line]} Mend or remove the row.")
    places = {plain_name(name): place for place, name in enumerate(found.names)}
    if absent := [name for name in names if plain_name(name) not in places]:
        raise UsageError(f"The table lacks the columns {listing(absent)}. It has {listing(found.names, 30)}.")
    chosen = {name: found.names.index(name) if name in found.names else places[plain_name(name)] for name in names}
    return [{name: cells[place] for name, place in chosen.items()} for _, cells in records], file.delimiter
