"""A trained predictor that lives in memory, and pickles as the files that a run would store."""

import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from farshore.api import train
from farshore.console import log
from farshore.data.read import read_inputs
from farshore.errors import UsageError, listing
from farshore.inference.predictions import Predictions, predict
from farshore.inference.screening import find_problems, screen
from farshore.machine import find_device, keeping_global_state
from farshore.predictors import Predictor, stored
from farshore.settings import Settings
from farshore.spelling import fold
from farshore.storage.folder import RunFolder

_LABEL, _DOMAIN = "(y)", "(sample_domain)"


def _table(inputs: pd.DataFrame, labels: Any, domains: Any) -> pd.DataFrame:
    """Every row and column of `inputs` is data, whatever the reader of files would make of its name or place."""
    reserved = {name: f"{name} (column)" for name in inputs if fold(name) == "split" or name.startswith("Unnamed: ")}
    frame = inputs.rename(columns=reserved).copy()
    return frame.assign(**{_LABEL: labels, _DOMAIN: pd.Series(domains, frame.index, object)})


class Model:
    def __init__(self, predictor: Predictor, reading: Settings, metrics: dict[str, Any]) -> None:
        self._predictor, self._reading, self.metrics = predictor, reading, metrics

    @classmethod
    def train(cls, inputs: pd.DataFrame, labels: pd.Series, domains: np.ndarray, settings: dict[str, Any]) -> "Model":
        """`labels` has NaN for samples that train without one."""
        labeled = labels.notna().to_numpy()
        roles = {"labeled": sorted(set(domains[labeled])), "unlabeled": sorted(set(domains[~labeled])), "test": ()}
        fixed = {"label_column": _LABEL, "domain_column": _DOMAIN, "report": False, "keep": "nothing"}
        given: dict[str, Any] = settings | roles | fixed
        with TemporaryDirectory(prefix="farshore-") as folder:
            run = train(_table(inputs, labels, domains), out=folder, **given)
            return cls(run._model, run._opened.reading({}), run.metrics)

    def predict(self, inputs: pd.DataFrame) -> Predictions:
        modality = self._predictor.modality
        index = read_inputs([_table(inputs, 0, "")], modality.name, self._reading)
        screen(index, find_problems(modality, index, trying=False), skip_bad=False)
        if len(index) != len(inputs):
            raise UsageError(f"{len(inputs):,} samples were cut into {len(index):,}. Cut long recordings beforehand.")
        for warning in self._predictor.warnings(index):
            log.warning("%s", warning)
        found = predict(self._predictor, index)
        if len(failed := np.flatnonzero(np.isnan(found.answers).any(1))):
            raise UsageError(f"The model's output is no number for the rows {listing(failed)}. Check their values.")
        return found

    def __getstate__(self) -> dict[str, Any]:
        with TemporaryDirectory(prefix="farshore-") as name:
            description = stored.describe(self._predictor, RunFolder(root := Path(name)))
            files = {each.relative_to(root).as_posix(): each.read_bytes() for each in root.rglob("*") if each.is_file()}
        state = {"description": description, "files": files, "module": self._predictor.modality.module}
        return state | {"reading": self._reading.model_dump(mode="json"), "metrics": self.metrics}

    @keeping_global_state()
    def __setstate__(self, state: dict[str, Any]) -> None:
        self._reading, self.metrics = Settings(**state["reading"]), state["metrics"]
        with TemporaryDirectory(prefix="farshore-") as name:
            for relative, content in state["files"].items():
                Path(name, relative).parent.mkdir(parents=True, exist_ok=True)
                Path(name, relative).write_bytes(content)
            device, module = find_device(self._reading.device), copy.deepcopy(state["module"])
            self._predictor = stored.rebuild(RunFolder(Path(name)), state["description"], device, module)
