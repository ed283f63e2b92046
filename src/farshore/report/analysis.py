"""A run's `analysis/`: plain data for the report, as JSON, PNG and one array file."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from farshore.files import atomic, read_json, write_text
from farshore.report.page import Page
from farshore.report.scoring import Scoring, count_members
from farshore.storage.folder import RunFolder

VALIDATION = "(validation)"
"""Stands beside the names of test domains."""


class Analysis:
    def __init__(self, folder: RunFolder) -> None:
        self.path = folder.analysis
        self.confusions = self.path / "confusion.npz"
        self.suspects = self.path / "label_suspects.csv"

    def write(self, name: str, value: Any) -> None:
        write_text(self.path / f"{name}.json", json.dumps(value, allow_nan=False))

    def read(self, name: str) -> Any:
        """None if it was not collected."""
        path = self.path / f"{name}.json"
        return read_json(path) if path.is_file() else None

    def write_image(self, name: str, image: Image.Image) -> str:
        with atomic(self.path / "images" / f"{name}.png", sync=False) as temporary:
            image.save(temporary, "PNG", compress_level=1)
        return name

    def read_image(self, name: str) -> Image.Image:
        with Image.open(self.path / "images" / f"{Path(name).name}.png", formats=["PNG"]) as image:
            return image.convert("RGB")

    def write_confusions(self, cells: list[np.ndarray]) -> None:
        """Validation's, then each test domain's; each as three rows: true class, predicted class and count."""
        with atomic(self.confusions) as temporary, temporary.open("wb") as file:
            np.savez(file, *cells)

    def read_confusion(self, number: int) -> np.ndarray:
        """Those three rows: only the cells that occur, so that no memory goes with the square of the classes."""
        with np.load(self.confusions, allow_pickle=False) as file:
            return file[f"arr_{number}"]


@dataclass
class StoredRun:
    """A run as its folder describes it."""

    folder: RunFolder
    metrics: dict[str, Any]
    label: str = ""
    """Tells it from the other runs on a page."""
    elsewhere: Analysis | None = None
    """In place of the run's own analysis."""

    @property
    def analysis(self) -> Analysis:
        return self.elsewhere or Analysis(self.folder)

    @cached_property
    def classes(self) -> list[str]:
        return self.folder.read_classes()

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring.of(self.metrics)

    @property
    def members(self) -> int:
        return count_members(self.metrics)

    def shown_domains(self, most: int) -> list[str]:
        """The test domains, the worst first, and validation if there is room."""
        return [*self.scoring.worst_first(self.metrics["test"]), VALIDATION][:most]

    @property
    def details(self) -> dict[str, dict[str, Any]]:
        """The scores of validation, then of each test domain."""
        return {VALIDATION: self.metrics["validation_details"], **self.metrics["test_details"]}

    def events(self, *kinds: str) -> list[dict[str, Any]]:
        return [record for record in self._log if record["event"] in kinds]

    def titled(self, *parts: str) -> str:
        return ", ".join(filter(None, (self.label, *parts)))

    @cached_property
    def _log(self) -> list[dict[str, Any]]:
        return self.folder.read_log() if self.folder.log.is_file() else []


def collected(page: Page, runs: Sequence[StoredRun], name: str) -> list[tuple[StoredRun, dict]]:
    """The runs that have this part of the analysis, with it. The page is told why others lack it."""
    for note in dict.fromkeys(filter(None, ((run.analysis.read("notes") or {}).get(name) for run in runs))):
        page.text(note, "note")
    return [(run, found) for run in runs if (found := run.analysis.read(name)) is not None]
