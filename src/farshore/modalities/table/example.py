"""Classifies rows. Needs onnxruntime and numpy. Argument: a CSV file with commas and decimal points."""

import csv
import json
import math
import sys
import unicodedata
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


def prepare(rows: list[dict[str, str]], about: dict) -> dict[str, np.ndarray]:
    """The graph scales, fills what is missing and makes categories one-hot."""
    feeds = {
        "numbers": np.array([[number(row[name]) for name in about["numbers"]] for row in rows], np.float64),
        "categories": np.array([[category(row[name]) for name in about["categories"]] for row in rows], object),
    }
    return {name: cells for name, cells in feeds.items() if about[name]}


if __name__ == "__main__":
    session = onnxruntime.InferenceSession(MODEL, providers=["CPUExecutionProvider"])
    metadata = session.get_modelmeta().custom_metadata_map
    about = json.loads(metadata["preprocessing"])
    with open(sys.argv[1], encoding="utf-8-sig", newline="") as file:
        rows = [{name.strip(): cell for name, cell in row.items()} for row in csv.DictReader(file, restval="")]
    for output in session.run(None, prepare(rows, about))[0]:
        print(json.dumps(answer(output, metadata)))
