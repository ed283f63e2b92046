"""A finished run, as users hold it. Each method imports its own module, so that predicting starts quickly."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from torch import nn

from farshore.errors import UsageError
from farshore.inference.masks import Masks
from farshore.inference.predictions import Predictions
from farshore.machine import keeping_global_state
from farshore.predictors import Predictor
from farshore.run.opened import OpenRun
from farshore.run.predicting import predict_inputs
from farshore.storage.hub import locate_run


class Run:
    """A trained model and its scores. `farshore.train` and `farshore.load` make one."""

    def __init__(
        self, path: Path, device: str = "auto", backbone: nn.Module | None = None, model: Predictor | None = None
    ) -> None:
        self.path, self._opened = path, OpenRun(path, device, backbone, model)
        self.metrics: dict[str, Any] = self._opened.metrics
        """As in `metrics.json`."""
        self.classes: list[str] = self._opened.classes

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.metrics['method']}>"

    def _repr_html_(self) -> str:
        from farshore.report.notebook import run_html

        return run_html(self.metrics)

    @property
    def _model(self) -> Predictor:
        return self._opened.model

    @keeping_global_state()
    def predict(
        self,
        inputs: Any,
        *,
        out: str | os.PathLike[str] | None = None,
        abstain: float = 0.0,
        probabilities: bool = False,
        adapt: str | None = None,
        unfamiliar: bool = False,
        coverage: float | None = None,
        **reading: Any,
    ) -> Predictions | Masks:
        """Predict for files, folders, tables, DataFrames, images, arrays or texts.

        Args:
            inputs: one of these, or a list of them.
            out: also write a CSV file here. For segmentation it is a folder, and masks are then not kept in memory.
            abstain: give no label where the confidence is lower than this.
            probabilities: add every class's probability to the CSV file.
            adapt: `auto`, `adabn` or `tent`, to first adapt a copy of the model to these inputs, taken as one domain.
            unfamiliar: add a column with the share of validation samples that look more familiar than each input.
            coverage: add the column `set`, which holds the true class this often; for numbers, the interval's level.
            reading: settings for reading the inputs, such as `id_column` or `skip_bad`.
        """
        return predict_inputs(self._opened, inputs, out, abstain, probabilities, adapt, unfamiliar, coverage, reading)

    @keeping_global_state()
    def evaluate(
        self,
        data: Any = None,
        test: str | Sequence[str] | None = None,
        *,
        estimate: bool = False,
        by: str | Sequence[str] | None = None,
        adapt: str | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Score domains of `data`. One without labels gets a shift score and an estimate of accuracy, in `estimates`.

        Args:
            data: as for `farshore.train`.
            test: the domains; by default all that the run did not train on.
            estimate: give estimates for domains with labels too. They always describe the unadapted model.
            by: columns, such as sex or age, by whose values to score too, in `groups`.
            adapt: `auto`, `adabn` or `tent`, to score a copy of the model that is adapted to each domain anew.
            reading: settings for reading the data, such as `domains` or `splits`.
        """
        from farshore.run.evaluating import evaluate_domains

        return evaluate_domains(self._opened, data, test, estimate, by, adapt, reading)

    @keeping_global_state()
    def export(
        self, out: str | os.PathLike[str], *, int8: bool = False, samples: Any = None, **reading: Any
    ) -> dict[str, Any]:
        """Write an ONNX file and an example script, after checking them against PyTorch, and describe both.

        Args:
            out: the file, which ends in `.onnx`.
            int8: store 8-bit weights, and measure agreement with the full model and speed.
            samples: inputs to check on, as for `predict`; by default the validation data, if it is still in place.
            reading: settings for reading `samples`.
        """
        from farshore.run.exporting import export_model

        return export_model(self._opened, out, int8, samples, reading)

    @keeping_global_state()
    def audit(
        self,
        data: Any = None,
        *,
        labels: Any = None,
        out: str | os.PathLike[str] | None = None,
        limit: float | None = None,
        fail_on: str | None = None,
        time_column: str | None = None,
        period: str | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Give each site a verdict, with an estimate of the model's score there, a range and reasons.

        Args:
            data: as for `farshore.train`. Its labels are not read, and domains that the run has labels of are left out.
            labels: a table that `suggest` picked for `measuring`, filled in. Only such labels give `holds`.
            out: a folder in which to write `report.html`.
            limit: the worst score to accept, in the run's metric; by default 0.10 below validation for a share.
            fail_on: `fails` or `uncertain`. The result's `alarm` says whether a site or a period has that verdict or a
                worse one.
            time_column: a column of dates, by which each site is also cut into `periods`.
            period: `day`, `week`, or by default `month`.
            reading: settings for reading the data, such as `domains`.
        """
        from farshore.report.notebook import Audit
        from farshore.run.auditing import audit

        return Audit(audit(self._opened, data, labels, out, limit, fail_on, time_column, period, reading))

    @keeping_global_state()
    def suggest(
        self,
        inputs: Any,
        *,
        count: int | None = None,
        purpose: str = "learning",
        out: str | os.PathLike[str] | None = None,
        site: str | None = None,
        limit: float | None = None,
        labels: Any = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Pick samples to label: a table of `input`, an empty `label`, `prediction`, and what finds them again.

        Args:
            inputs: as for `predict`.
            count: how many to pick; by default 20 for learning, and 200 for measuring.
            purpose: `learning` picks what teaches `update` most; `measuring` picks at random, for `audit`.
            out: also write the table to this CSV file, and beside it a page on which to label.
            site: pick from this domain alone. `inputs` is then data, as for `audit`.
            limit: the score against which the page measures, as for `audit`.
            labels: an earlier table of the same site and purpose, whose labels are filled in.
            reading: settings for reading the inputs.
        """
        from farshore.run.suggesting import suggest

        return suggest(self._opened, inputs, count, purpose, out, site, limit, labels, reading)

    @keeping_global_state()
    def update(
        self,
        labels: Any = None,
        *,
        out: str | os.PathLike[str],
        unlabeled: Any = None,
        adapt: str = "auto",
        new_classes: str | Sequence[str] = (),
        min_recall: dict[str, float] | None = None,
        **reading: Any,
    ) -> "Run":
        """A new run for a site, without the training data. `metrics["update"]` says whether the model changed.

        Args:
            labels: a table of `input,label`, such as `suggest` writes.
            out: the folder of the new run. This run stays as it is.
            unlabeled: inputs from the site, as for `predict`. They suffice without `labels`.
            adapt: the adapter: `auto`, `adabn`, `tent` or a plugin's.
            new_classes: the classes or tags that the labels may add.
            min_recall: by class, a recall to set a threshold for, from measuring labels.
            reading: settings for reading the inputs.
        """
        from farshore.run.updating import update_run

        update_run(self._opened, labels, Path(out), unlabeled, adapt, new_classes, min_recall, reading)
        return Run(Path(out), self._opened.device, self._opened.backbone)

    @keeping_global_state()
    def report_with_samples(self, out: str | os.PathLike[str], data: Any = None) -> Path:
        """Write the report with its samples, which the run does not keep.

        Args:
            out: an HTML file outside the run.
            data: as for `farshore.train`; by default the run's own, if it is still in place.
        """
        from farshore.run.reporting import write_report_with_samples

        return write_report_with_samples(self.path, Path(out), data, self._opened)


def load(
    run: str | os.PathLike[str], *, device: str = "auto", backbone: nn.Module | None = None, model: Any = None
) -> Run:
    """Open a finished run. It needs neither the data nor a network.

    Args:
        run: the run's folder, or its name on the Hugging Face hub: `OWNER/NAME`, perhaps with `@REVISION`.
        device: `auto`, `cpu`, `cuda` or `mps`.
        backbone: only for a run trained on a module of your own class: a fresh one, to take the saved weights.
        model: only for a run that wraps a Python object: that object, or `FILE.py:NAME`.
    """
    loaded = Run(locate_run(Path(run)), device, backbone if model is None else model)
    if model is not None and loaded.metrics.get("wrapped", {}).get("stored", True):
        raise UsageError(f"The run {run} holds its model, and needs no --model. Leave it out.")
    return loaded
