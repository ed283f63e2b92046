"""The page on which suggested samples are labeled. Its markup, style and scripts are in `page/`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from farshore.data.index import Index
from farshore.errors import UsageError
from farshore.files import digest, write_text
from farshore.predictors import Predictor
from farshore.sites.drawing import as_frame
from farshore.sites.sample_views import views
from farshore.sites.suggesting import as_rows
from farshore.spelling import fold
from farshore.wrapping.columns import AnswerColumns

_OWN_TITLE = re.compile(r"<title>Label \d+ samples · farshore</title>".encode())


def check_page_replaceable(page: Path) -> None:
    if page.is_file() and page.stat().st_size:
        with page.open("rb") as file:
            if not _OWN_TITLE.search(file.read(2000)):
                raise UsageError(f"{page} is no labelling page, and would be lost. Choose another --out.")


def write_page(model: Predictor, ranked: Index, table: pd.DataFrame, out: Path, limit: float, command: str) -> None:
    """`table` has the first of the `ranked` samples, and is written to `out`."""
    import jinja2

    target, measuring = model.target, table["purpose"].iloc[0] == "measuring"
    chosen = ranked.take(slice(len(table)))
    kind = "mask" if target.dense else {"softmax": "class", "sigmoid": "tags", "identity": "number"}[target.link]
    task = {
        "id": digest(str(out)),
        # An update adds classes after the first, so an updated run asks the same question.
        "question": digest([kind, model.settings.label_column, target.names[0]]),
        "file": out.name,
        "header": list(table.columns),
        "rows": as_rows(table),
        "given": table["label"].tolist(),
        "samples": views(model.modality, _without_answers(model, chosen) if measuring else chosen),
        "kind": kind,
        "names": target.names if kind in ("class", "tags") else [],
        "hints": not measuring,  # Whoever sees the model's answer tends to agree with it.
        "plan": _plan(model, ranked, len(table), limit) if measuring else None,
        "command": command,
    }
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "page"), autoescape=True)
    write_text(out.with_suffix(".html"), pages.get_template("labelling.html").render(task=task))


def _without_answers(model: Predictor, index: Index) -> Index:
    """A wrapped model's answers may be columns of the table."""
    if not isinstance(source := getattr(model, "model", None), AnswerColumns):
        return index
    answers = set(map(fold, source.columns))
    return replace(index, inputs=index.inputs[[name for name in index.inputs if fold(str(name)) not in answers]])


def _plan(model: Predictor, ranked: Index, count: int, limit: float) -> dict[str, Any] | None:
    if (test := model.target.sequential_test()) is None:
        return None
    metric, site = model.target.metric, as_frame(model, ranked, np.arange(len(ranked)) < count)
    return test.plan(site, count) | {
        "limit": limit,
        "sign": metric.sign,
        "share": metric.is_share,
        "title": metric.title,
    }
