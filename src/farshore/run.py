"""A finished run, as users hold it."""

import os
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from farshore.console import log
from farshore.data.domain_names import rejoin
from farshore.data.index import Index
from farshore.data.keys import with_keys
from farshore.data.read import read_index, read_inputs
from farshore.data.roles import test_samples
from farshore.errors import UsageError, listing, unknown
from farshore.files import read_json
from farshore.inference.evaluation import check_scorable, evaluate, summarize
from farshore.inference.export.samples import few, validation_samples
from farshore.inference.masks import Masks, mask_paths, write_masks
from farshore.inference.outputs import check_not_input, check_out
from farshore.inference.predictions import Predictions, predict, segment
from farshore.inference.screening import find_problems, screen, warn
from farshore.machine import keeping_global_state
from farshore.predictors import Predictor
from farshore.predictors.stored import load_predictor
from farshore.runner.claim import check_outside, locked
from farshore.settings import DataSettings, Settings, merge, parse
from farshore.sites import adaptation, suggesting, updating
from farshore.sites.addresses import read_addressed, read_sites
from farshore.sites.audit_page import check_page_free, write_audit_page
from farshore.sites.auditing import Auditor
from farshore.sites.labels import read_labels
from farshore.storage import migrations
from farshore.storage.folder import RunFolder

_OF_THE_TRAINING_DATA: dict[str, Any] = {
    "labeled": (),
    "unlabeled": (),
    "test": None,
    "domains": {},
    "splits": None,
    "skip_bad": False,
}
_SHORT_JOB = 5000


class Run:
    """A trained model and its scores. `farshore.train` and `farshore.load` make one."""

    def __init__(
        self, path: Path, device: str = "auto", backbone: nn.Module | None = None, model: Predictor | None = None
    ) -> None:
        self.path = path
        self._folder, self._device, self._backbone = RunFolder(path), device, backbone
        self._config = self._folder.open()
        self.metrics: dict[str, Any] = migrations.metrics(read_json(self._folder.metrics))
        """As in `metrics.json`."""
        self.classes: list[str] = self._folder.read_classes()
        if model is not None:
            self._model = model

    def __repr__(self) -> str:
        return f"<Run {self.path}: {self.metrics['method']}>"

    @cached_property
    @keeping_global_state()
    def _model(self) -> Predictor:
        return load_predictor(self._folder, self._device, self._backbone)

    @cached_property
    def _auditor(self) -> Auditor:
        return Auditor(self._model, self._folder, self.metrics)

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
            reading: settings for reading the inputs, such as `id_column` or `skip_bad`.
        """
        if not 0 <= abstain <= 1:
            raise UsageError(f"--abstain is a confidence between 0 and 1, not {abstain}.")
        settings, dense = self._reading(reading), self._model.target.dense
        if (probabilities or abstain) and self._model.target.link == "identity":
            flag = "--probabilities" if probabilities else "--abstain"
            raise UsageError(f"{flag} needs classes or tags. Numbers get an interval instead, so leave it out.")
        if (probabilities or unfamiliar) and dense:
            flag = "--probabilities" if probabilities else "--unfamiliar"
            raise UsageError(f"{flag} adds columns to a CSV file, and segmentation writes masks. Leave it out.")
        if adapt is not None:
            adaptation.check_adaptable(self._model, adapt)
        if out is not None:
            check_out(Path(out), self._folder, "a folder for the masks" if dense else "a CSV file", dense)
        inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
        index = read_inputs(inputs, self._model.modality.name, settings)
        for problem in index.problems:
            if not problem.fatal:
                warn(problem)
        if dense:
            return self._segment(self._usable(index, settings), None if out is None else Path(out), abstain, adapt)
        if out is not None:
            check_not_input(Path(out), inputs, index)
        result = self._predict(index, settings, abstain, adapt, unfamiliar)
        if out is not None:
            result.to_csv(out, probabilities=probabilities)
        return result

    @keeping_global_state()
    def evaluate(
        self,
        data: Any = None,
        test: str | Sequence[str] | None = None,
        *,
        estimate: bool = False,
        adapt: str | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Score domains of `data`. One without labels gets a shift score and an estimate of accuracy, in `estimates`.

        Args:
            data: as for `farshore.train`.
            test: the domains; by default all that the run did not train on.
            estimate: give estimates for domains with labels too. They always describe the unadapted model.
            adapt: `auto`, `adabn` or `tent`, to score a copy of the model that is adapted to each domain anew.
            reading: settings for reading the data, such as `domains` or `splits`.
        """
        settings, model = self._reading(reading), self._model
        if adapt is not None:
            adaptation.check_adaptable(model, adapt)
        index = read_index(data, settings, self.classes)
        log.info("%s", index.layout)
        parts = {domain: test_samples(index, domain) for domain in self._domains(index, test)}
        whole = estimate or adapt is not None
        parts = {
            domain: self._usable(part if whole or not part.has_label.any() else part.take(part.has_label), settings)
            for domain, part in parts.items()
        }
        labeled = [domain for domain, part in parts.items() if part.has_label.any()]
        if adapt is not None and not labeled:
            raise UsageError(
                "Only labels can score an adapted model: estimates hold for the model as it was trained. "
                "Leave out --adapt, or give it to `farshore predict`."
            )
        for domain in labeled:
            check_scorable(model.target, parts[domain].take(parts[domain].has_label))
        evaluations, estimates = {}, {}
        for domain, part in parts.items():
            part, plain = with_keys(part) if model.uses_cache else part, None
            if estimate or domain not in labeled:
                plain = evaluate(model, part, f"Reading {domain}")
                estimates[domain] = self._auditor.estimate(domain, part, plain)
            if plain is not None and adapt is None and part.has_label.all():
                evaluations[domain] = plain
            elif domain in labeled:
                evaluations[domain] = evaluate(self._for(part, adapt), part.take(part.has_label), f"Testing {domain}")
        return summarize(evaluations, model) | {"estimates": estimates, "adapt": adapt}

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
        if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not find_spec(name)]:
            raise UsageError(f"Export needs {listing(missing)}. Install them with: pip install {' '.join(missing)}")
        out, settings = Path(out), self._reading(reading)
        check_out(out, self._folder, "an ONNX file")
        if out.suffix.lower() != ".onnx":
            raise UsageError(f"--out {out} does not end in .onnx. Give a name such as model.onnx.")
        from farshore.inference.export.ship import export

        model = self._model if self._model.device.type == "cpu" else load_predictor(self._folder, "cpu", self._backbone)
        if samples is None:
            real, origin = validation_samples(self._config), "the validation data"
        else:
            samples = samples if isinstance(samples, list | tuple) else [samples]
            real, origin = read_inputs(samples, model.modality.name, settings), "the given samples"
        real = None if real is None else self._usable(few(real), settings)
        return export(model, self._folder, out, real, origin, int8)

    @keeping_global_state()
    def audit(
        self, data: Any = None, *, labels: Any = None, out: str | os.PathLike[str] | None = None, **reading: Any
    ) -> dict[str, Any]:
        """Say for each site whether the model holds there, with an estimate of its score, a range and reasons.

        Args:
            data: as for `farshore.train`. Its labels are not read, and domains that the run has labels of are left out.
            labels: a table of `input,label` for some samples, best picked by `suggest` for `measuring`.
            out: a folder in which to write `report.html`.
            reading: settings for reading the data, such as `domains`.
        """
        settings, auditor = self._reading(reading), self._auditor
        if out is not None:
            self._check_new_folder(Path(out), data, settings)
            check_page_free(Path(out))
        file = None if labels is None else read_labels(labels, self._model, settings)
        index = read_sites(data, settings, self.classes)
        log.info("%s", index.layout)
        index = index.take(index.meta["domain"].isin(self._sites(index, settings)).to_numpy())
        labeled = None
        if file is not None:
            labeled = auditor.usable_labels(
                file, self._readable(file.samples(self._model, settings, index), settings), index
            )
        sites = {
            name: auditor.site(name, self._usable(index.of(name), settings), labeled.of(name) if labeled else None)
            for name in index.domains
        }
        if out is not None:
            write_audit_page(auditor, sites, self.path, Path(out))
        return auditor.summary(sites)

    @keeping_global_state()
    def suggest(
        self,
        inputs: Any,
        *,
        count: int = 20,
        purpose: str = "learning",
        out: str | os.PathLike[str] | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Pick samples to label: a table of `input`, an empty `label`, `prediction` and `purpose`.

        Args:
            inputs: as for `predict`.
            count: how many to pick.
            purpose: `learning` picks what teaches `update` most; `measuring` picks at random, for `audit`.
            out: also write the table to this CSV file, and beside it a page on which to label.
            reading: settings for reading the inputs.
        """
        settings, model, kept = self._reading(reading), self._model, self._auditor.kept
        suggesting.check_request(model, count, purpose)
        inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
        if out is not None:
            check_out(Path(out), self._folder, "a CSV file")
            check_out(Path(out).with_suffix(".html"), self._folder, "a page")
        index = self._usable(read_addressed(inputs, model.modality.name, settings), settings)
        if out is not None:
            check_not_input(Path(out), inputs, index)
            suggesting.check_no_labels_lost(Path(out))
        chosen = suggesting.choose(model, index, count, purpose, kept.added_keys if kept else [])
        table = suggesting.suggestions(model, chosen, purpose)
        if out is not None:
            suggesting.write_suggestions(model, chosen, table, Path(out))
        return table

    @keeping_global_state()
    def update(self, labels: Any, *, out: str | os.PathLike[str], unlabeled: Any = None, **reading: Any) -> "Run":
        """Learn from a few labels of a new site, without the training data. `metrics["update"]` has the gain.

        Args:
            labels: a table of `input,label`, such as `suggest` writes. A new name is a new class.
            out: the folder of the new run. This run stays as it is.
            unlabeled: more inputs from the site, as for `predict`.
            reading: settings for reading the inputs.
        """
        settings, model, folder = self._reading(reading), self._model, RunFolder(Path(out))
        kept = updating.check_updatable(model, self._auditor.kept, folder)
        self._check_new_folder(folder.path, unlabeled, settings)
        file = read_labels(labels, model, settings)
        if unlabeled is not None:
            unlabeled = unlabeled if isinstance(unlabeled, list | tuple) else [unlabeled]
            unlabeled = self._readable(read_addressed(unlabeled, model.modality.name, settings), settings)
        labeled = self._usable(file.samples(model, settings, unlabeled), settings)
        updated = updating.update(model, kept, labeled, unlabeled, self._folder, self.metrics)
        with locked(folder.path):
            updating.write_run(*updated, self._folder, folder)
        return Run(folder.path, self._device, self._backbone)

    def _check_new_folder(self, out: Path, data: Any, settings: Settings) -> None:
        check_out(out, self._folder, "a folder", folder=True)
        if out.resolve() == self.path.resolve():
            raise UsageError(f"--out {out} is the run itself, which is never changed. Choose another folder.")
        check_outside(out, os.fspath(data) if isinstance(data, str | os.PathLike) else None, settings)

    def _sites(self, index: Index, settings: Settings) -> list[str]:
        trained = set(self._config.settings.labeled) - set(settings.domains)
        return [domain for domain in index.domains if domain not in trained] or index.domains

    def _for(self, index: Index, adapt: str | None) -> Predictor:
        return self._model if adapt is None else adaptation.adapt(self._model, self._folder, index, adapt)

    def _predict(
        self, index: Index, settings: Settings, abstain: float, adapt: str | None, unfamiliar: bool
    ) -> Predictions:
        """A short job reads each file once, and looks for all unreadable ones only if it meets one."""
        checked = settings.skip_bad or len(index) > _SHORT_JOB
        usable = self._usable(index, settings, checked)
        readable = index.meta["name"].isin(usable.meta["name"]).to_numpy() if len(usable) < len(index) else None
        try:
            result = predict(self._for(usable, adapt), index, readable, abstain)
        except UsageError:
            if not checked:
                screen(index, find_problems(self._model.modality, index), skip_bad=False)
            raise
        if unfamiliar:
            result.columns["unfamiliar"] = column = np.full(len(index), np.nan, np.float32)
            column[slice(None) if readable is None else readable] = self._auditor.unfamiliar(usable)
        return result

    def _segment(self, index: Index, out: Path | None, abstain: float, adapt: str | None) -> Masks:
        names = index.meta["name"].tolist()
        paths = [] if out is None else mask_paths(index.inputs["source"].tolist(), out)
        masks = segment(self._for(index, adapt), index, abstain)
        if out is None:
            by_row = dict(masks)
            return Masks(names, [by_row[row] for row in range(len(names))], self.classes, adapt)
        write_masks(((paths[row], mask) for row, mask in masks), self.classes, out, adapt)
        return Masks(names, [], self.classes, adapt)

    def _reading(self, given: dict[str, Any]) -> Settings:
        """The run's way of reading data, with users' changes."""
        given = {name: value for name, value in merge(given).items() if name != "options"}
        parse(DataSettings, given)
        return parse(Settings, self._config.settings.model_dump() | _OF_THE_TRAINING_DATA | given)

    def _domains(self, index: Index, test: str | Sequence[str] | None) -> list[str]:
        if test is not None:
            names = list(rejoin(parse(Settings, {"test": test}).test or (), index.domains))
            if strange := [name for name in names if name not in index.domains]:
                raise unknown("domain", strange[0], index.domains)
            return names
        trained = self._config.settings.labeled + self._config.settings.unlabeled
        if not (names := [domain for domain in index.domains if domain not in trained]):
            log.warning("The run trained on domains of these names. Scores on its own training samples flatter it.")
        return names or index.domains

    def _readable(self, index: Index, settings: Settings, trying: bool = True) -> Index:
        index, _ = screen(index, find_problems(self._model.modality, index, trying), settings.skip_bad)
        if not len(index):
            raise UsageError("No readable sample is left. Check the paths.")
        return index

    def _usable(self, index: Index, settings: Settings, trying: bool = True) -> Index:
        """The readable samples, after the data type's notes and warnings about them."""
        modality, index = self._model.modality, self._readable(index, settings, trying)
        for note in modality.notes(index):
            log.info("%s", note)
        for warning in modality.warnings(index):
            log.warning("%s", warning)
        return index


def load(run: str | os.PathLike[str], *, device: str = "auto", backbone: nn.Module | None = None) -> Run:
    """Open a finished run. It needs neither the data nor a network.

    Args:
        run: the run's folder.
        device: `auto`, `cpu`, `cuda` or `mps`.
        backbone: only for a run trained on a module of your own class: a fresh one, to take the saved weights.
    """
    return Run(Path(run), device, backbone)
