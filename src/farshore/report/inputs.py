"""What the collectors look at: a trained model, its data and the weights that it had on the way."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from farshore.data.index import Index, Roles
from farshore.inference.evaluation import Evaluation
from farshore.predictors import Predictor
from farshore.predictors.network import NetworkPredictor
from farshore.report.analysis import VALIDATION, Analysis
from farshore.report.privacy import NOTE, shows_samples
from farshore.settings import Settings
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tensors

_SNAPSHOTS = 24


class FigureOmitted(Exception):
    """Why a figure that users may expect is missing, in a sentence for the page."""


class FigureNotApplicable(FigureOmitted):
    """The figure does not suit this run, which the page says only if users asked for it by name."""


@dataclass
class ReportInputs:
    folder: RunFolder
    predictor: Predictor
    roles: Roles
    validation: Evaluation
    tests: dict[str, Evaluation]
    index: Index
    """All the data. Only `curves` reads it, for the labels that unlabeled domains may have."""
    elsewhere: Analysis | None = None
    """A place outside the run to collect into. It may hold samples, whatever the run keeps."""

    @property
    def model(self) -> NetworkPredictor:
        """The network to look inside: the predictor, or an ensemble's lead."""
        if not isinstance(lead := self.predictor.lead, NetworkPredictor):
            raise FigureNotApplicable("This figure needs a network, and the model is none.")
        return lead

    @property
    def records(self) -> list[dict[str, Any]]:
        """The log of that network's training. A plugin's learner may write none."""
        return self.folder.read_log() if self.folder.log.is_file() else []

    @property
    def settings(self) -> Settings:
        return self.predictor.lead.settings

    @property
    def analysis(self) -> Analysis:
        return self.elsewhere or Analysis(self.folder)

    @property
    def shows_samples(self) -> bool:
        return self.elsewhere is not None or shows_samples(self.settings)

    @property
    def example_domains(self) -> dict[str, Evaluation]:
        """Where examples come from."""
        return self.tests or {VALIDATION: self.validation}

    def require_samples(self) -> None:
        """For a figure that consists of samples."""
        if not self.shows_samples:
            raise FigureOmitted(NOTE)

    def requested(self, figure: str) -> bool:
        return bool({figure, "all"} & set(self.settings.figures))

    def snapshots(self) -> dict[int, Path]:
        """By step: some evenly spread validations, and those that end a stage or were kept."""
        records = self.records
        steps = sorted({each["step"] for each in records if self.folder.snapshot(each["step"]).is_file()})
        chosen = {steps[place] for place in evenly_spaced(len(steps), _SNAPSHOTS)}
        chosen |= {each[key] for each in records if each["event"] == "kept" for key in ("step", "kept_step")}
        return {step: self.folder.snapshot(step) for step in steps if step in chosen}


@contextmanager
def using_snapshot(model: Predictor, snapshot: Path | None) -> Iterator[None]:
    """Give a network earlier weights for a while."""
    if snapshot is None:
        yield
        return
    assert isinstance(model, NetworkPredictor)
    final = {name: value.clone() for name, value in model.net.changing_state().items()}
    try:
        model.net.load_state_dict(load_tensors(snapshot), strict=False)
        yield
    finally:
        model.net.load_state_dict(final, strict=False)


def metric_only(model: Predictor, index: Index, title: str) -> float:
    """The run's metric alone, without the details and the warnings of an evaluation."""
    scores = model.target.scores()
    for batch in model.stream(index, title):
        scores.add(batch.outputs, model.modality.targets(index.take(batch.rows)))
    return scores.score()


def evenly_spaced(total: int, most: int) -> np.ndarray:
    """Evenly spaced positions, with the first and the last."""
    return np.linspace(0, total - 1, min(total, most)).round().astype(np.int64)


def shuffled_rows(total: int, most: int) -> np.ndarray:
    """Random positions, the same in every run, so that a study's methods are shown on the same samples."""
    return np.random.default_rng(0).choice(total, min(total, most), replace=False)


def interleave(lists: Sequence[Sequence], most: int) -> list:
    """The first of each list, then the second of each, and so on."""
    return [each[place] for place in range(most) for each in lists if place < len(each)][:most]
