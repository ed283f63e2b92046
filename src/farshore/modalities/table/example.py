"""Predicts for rows. Needs onnxruntime and numpy. Argument: a CSV file with commas and decimal points."""

import csv
import json
import math
import re
import sys
import unicodedata
from datetime import datetime
from pathlib import Path

import numpy as np
import onnxruntime

from farshore.modalities.example import answer

MODEL = Path(__file__).with_name("model.onnx")


def number(cell: str) -> float:
    try:
        return float(cell) if "_" not in cell else math.nan
    except ValueError:
        return math.nan


def category(cell: str) -> str:
    """`1`, `01` and `1.0` are one, and so are `Red` and `red `."""
    if math.isfinite(number(cell)):
        return str(number(cell)).removesuffix(".0")
    return unicodedata.normalize("NFC", cell.strip()).lower()


def seconds(cell: str, pattern: str) -> float:
    """A date in ISO 8601, or as the training data wrote it. The hour is the one on the writer's clock."""
    try:
        date = datetime.fromisoformat(cell)
    except ValueError:
        date = datetime.strptime(cell, pattern or "%Y-%m-%d %H:%M:%S")
    return (date.replace(tzinfo=None, microsecond=0) - datetime(1970, 1, 1)).total_seconds()


def prepare(rows: list[dict[str, str]], about: dict) -> dict[str, np.ndarray]:
    """The graph scales, fills what is missing, makes categories one-hot and takes dates apart."""

    def cell(row: dict[str, str], name: str) -> str:
        placeholders = map(category, about.get("missing", {}).get(name, ()))
        text = row[name].strip()
        return "" if text in about.get("empty", ()) or category(text) in placeholders else text

    numbers, categories, dates, words = [], [], [], []
    for row in rows:
        texts = (cell(row, name).lower() for name in about["numbers"])
        numbers.append([number({"true": "1", "false": "0"}.get(text, text)) for text in texts])
        categories.append([category(cell(row, name)) for name in about["categories"]])
        written = ((cell(row, name), pattern) for name, pattern in about.get("dates", {}).items())
        dates.append([seconds(text, pattern) if text else math.nan for text, pattern in written])
        found = {name: re.findall(about["word"], category(cell(row, name))) for name in about.get("words", ())}
        words.append([f"{name}:{word}" for name in found for word in found[name]])
    width = max(2, *map(len, words))
    feeds = {
        "numbers": np.array(numbers, np.float64),
        "categories": np.array(categories, object),
        "dates": np.array(dates, np.float64),
        "words": np.array([each + [""] * (width - len(each)) for each in words], object),
    }
    return {name: cells for name, cells in feeds.items() if about.get(name)}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    with open(sys.argv[1], encoding="utf-8-sig", newline="") as file:
        rows = [{name.strip(): cell for name, cell in row.items()} for row in csv.DictReader(file, restval="")]
    for output in session.run(None, prepare(rows, about))[0]:
        print(json.dumps(answer(output, metadata)))
