"""A finished run, as users hold it."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from farshore.console import log
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.data.read import read_index, read_inputs
from farshore.data.roles import test_samples
from farshore.errors import UsageError, unknown
from farshore.files import read_json
from farshore.inference.evaluation import check_scorable, evaluate, summarize
from farshore.inference.masks import Masks, mask_paths, write_masks
from farshore.inference.model import Model
from farshore.inference.predictions import Predictions, classify, segment
from farshore.inference.screening import find_problems, screen
from farshore.settings import DataSettings, Settings, merge, parse
from farshore.training.folder import RunFolder

_OF_THE_TRAINING_DATA = {"labeled": (), "unlabeled": (), "test": None, "domains": {}, "splits": None, "skip_bad": False}


class Run:
    """A trained model and its scores. `farshore.train` and `farshore.load` make one."""

    def __init__(
        self, path: Path, device: str = "auto", backbone: nn.Module | None = None, model: Model | None = None
    ) -> None:
        self.path = path
        self._folder, self._device, self._backbone = RunFolder(path), device, backbone
        self._config = self._folder.read_config()
        if not self._folder.finished:
            raise UsageError(f"The run {path} has not finished. Repeat its train command with --resume.")
        self.metrics: dict[str, Any] = read_json(self._folder.metrics)
        """As in `metrics.json`."""
        self.classes: list[str] = self._folder.read_network()["class_names"]
        if model is not None:
            self._model = model

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.metrics['method']}>"

    @cached_property
    def _model(self) -> Model:
        return Model.load(self._folder, self._device, self._backbone)

    def predict(
        self,
        inputs: Any,
        *,
        out: str | os.PathLike[str] | None = None,
        abstain: float = 0.0,
        probabilities: bool = False,
        **reading: Any,
    ) -> Predictions | Masks:
        """Predict for files, folders, tables, DataFrames, images, arrays or texts.

        Args:
            inputs: one of these, or a list of them.
            out: also write a CSV file here. For segmentation it is a folder, and masks are then not kept in memory.
            abstain: give no label where the confidence is lower than this.
            probabilities: add every class's probability to the CSV file.
            reading: settings for reading the inputs, such as `id_column` or `skip_bad`.
        """
        if not 0 <= abstain <= 1:
            raise UsageError(f"--abstain is a confidence between 0 and 1, not {abstain}.")
        settings, model = self._reading(reading), self._model
        inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
        if out is not None:
            _check_out(Path(out), inputs, folder=model.dense)
        index = read_inputs(inputs, model.modality.name, settings)
        usable = self._usable(index, settings)
        if not model.dense:
            result = classify(model, index, index.meta["name"].isin(usable.meta["name"]).to_numpy(), abstain)
            if out is not None:
                result.to_csv(out, probabilities=probabilities)
            return result
        names, masks = usable.meta["name"].tolist(), segment(model, usable, abstain)
        if out is None:
            by_row = dict(masks)
            return Masks(names, [by_row[row] for row in range(len(names))], self.classes)
        paths = mask_paths(usable.inputs["source"].tolist(), Path(out))
        write_masks(((paths[row], mask) for row, mask in masks), self.classes, Path(out))
        return Masks(names, [], self.classes)

    def evaluate(self, data: Any = None, test: str | Sequence[str] | None = None, **reading: Any) -> dict[str, Any]:
        """Score domains of `data`: those in `test`, or else all that the run did not train on.

        `reading` takes settings for reading the data, such as `domains` or `splits`.
        """
        settings, model = self._reading(reading), self._model
        index = read_index(data, settings)
        log.info("%s", index.layout)
        evaluations = {}
        parts = {domain: test_samples(index, domain) for domain in self._domains(index, test)}
        parts = {domain: self._usable(part.take(part.has_label), settings) for domain, part in parts.items()}
        for part in parts.values():
            check_scorable(model.modality, part)
        for domain, part in parts.items():
            evaluations[domain] = evaluate(model, with_keys(part) if model.reader.frozen else part, f"Testing {domain}")
        return summarize(evaluations, self.metrics["metric"], self.classes)

    def _reading(self, given: dict[str, Any]) -> Settings:
        """The run's way of reading data, with users' changes."""
        given = {name: value for name, value in merge(given).items() if name != "options"}
        parse(DataSettings, given)
        return parse(Settings, self._config.settings.model_dump() | _OF_THE_TRAINING_DATA | given)

    def _domains(self, index: Index, test: str | Sequence[str] | None) -> list[str]:
        if test is not None:
            names = list(parse(Settings, {"test": test}).test or ())
            if strange := [name for name in names if name not in index.domains]:
                raise unknown("domain", strange[0], index.domains)
            return names
        trained = self._config.settings.labeled + self._config.settings.unlabeled
        if not (names := [domain for domain in index.domains if domain not in trained]):
            log.warning("The run trained on domains of these names. Scores on its own training samples flatter it.")
        return names or index.domains

    def _usable(self, index: Index, settings: Settings) -> Index:
        modality = self._model.modality
        index, _ = screen(index, find_problems(modality, index), settings.skip_bad)
        if not len(index):
            raise UsageError("No readable sample is left. Check the paths.")
        for note in modality.notes(index):
            log.info("%s", note)
        return index


def _check_out(out: Path, inputs: Sequence[Any], folder: bool) -> None:
    if out.exists() and out.is_dir() != folder:
        raise UsageError(f"--out {out} must be {'a folder for the masks' if folder else 'a CSV file, not a folder'}.")
    paths = [each for each in inputs if isinstance(each, str | os.PathLike) and os.path.isfile(each)]
    if out.is_file() and any(out.samefile(each) for each in paths):
        raise UsageError(f"--out {out} is one of the inputs. Choose another file.")
