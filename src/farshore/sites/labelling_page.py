"""The page on which suggested samples are labeled."""

import base64
import re
from importlib import resources
from pathlib import Path

import pandas as pd

from farshore.data.columns import as_text as cells_as_text
from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.files import digest, write_text
from farshore.predictors import Predictor
from farshore.sites.columns import HasColumns
from farshore.sites.previews import previews
from farshore.sites.suggesting import as_rows

_PAGE_SIDE = 448
_OWN_TITLE = re.compile(r"<title>Label \d+ samples · farshore</title>".encode())


def check_page_replaceable(page: Path) -> None:
    if page.is_file() and page.stat().st_size:
        with page.open("rb") as file:
            if not _OWN_TITLE.search(file.read(2000)):
                raise UsageError(f"{page} is no labelling page, and would be lost. Choose another --out.")


def write_page(model: Predictor, ranked: Index, table: pd.DataFrame, out: Path, limit: float, command: str) -> None:
    import jinja2

    rows, target = as_rows(table), model.target
    task = {
        "id": digest([rows, str(out.absolute())]),
        "file": out.name,
        "header": list(table.columns),
        "rows": rows,
        "samples": _shown(model, ranked.take(slice(len(table)))),
        "kind": "class" if target.has_classes else "number" if target.link == "identity" else "tags",
        "names": [] if target.link == "identity" else target.names,
        "hints": table["purpose"].iloc[0] == "learning",  # Whoever sees the model's answer tends to agree with it.
    }
    template = resources.files(__package__).joinpath("labelling.html").read_text("utf-8")
    write_text(out.with_suffix(".html"), jinja2.Environment(autoescape=True).from_string(template).render(task=task))


def _shown(model: Predictor, index: Index) -> list[dict[str, object]]:
    """Whole rows and whole texts, since a label may depend on any part of them."""
    modality = model.modality
    if isinstance(modality, HasColumns):
        cells = pd.DataFrame({name: cells_as_text(each).array for name, each in index.inputs.items()})
        return [{"row": list(zip(map(str, cells.columns), row, strict=True))} for row in cells.to_numpy().tolist()]
    if "text" in index.inputs:
        return [{"text": text} for text in index.inputs["text"]]
    shown: list[dict[str, object]] = [dict(each) for each in previews(modality, index, _PAGE_SIDE)]
    if playable := getattr(modality, "playable", None):
        for each, sound in zip(shown, playable(index), strict=True):
            each["sound"] = base64.b64encode(sound).decode()
    return shown
