"""Any number of tags for each sample, written `a;b`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from farshore.errors import UsageError, listing, unknown
from farshore.settings import Settings
from farshore.spelling import fold, spellings
from farshore.targets.base import Calibration, Labels, Note, Target, register
from farshore.targets.classes import F1
from farshore.targets.scores import AUROC, auroc_by_column
from farshore.targets.temperature import fit_temperature

if TYPE_CHECKING:
    from torch import Tensor

    from farshore.nn.tensors import Samples

NO_TAG = "none"
"""The label of a sample without a tag. An empty label is a sample that nobody has looked at."""
_MOST_TAGS = 2000
_MISSING = ("na", "n/a", "nan", "#n/a", "null", "?")


def _split(label: str) -> list[str]:
    return [tag for part in label.split(";") if (tag := part.strip()) and fold(tag) != NO_TAG]


def _each_tag(labels: pd.Series) -> pd.Series:
    """A row for each tag of each sample, under the sample's position."""
    codes, distinct = pd.factorize(labels)
    tags = np.fromiter(map(_split, distinct), object, len(distinct))
    return pd.Series(tags[codes]).explode().dropna().astype("str")


def _f1_by_tag(answers: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """NaN for a tag that neither occurs nor is predicted."""
    predicted = answers > 0.5
    totals = predicted.sum(0) + truth.sum(0)
    return 2 * (predicted * truth).sum(0) / np.where(totals > 0, totals, np.nan)


def _macro_f1(answers: np.ndarray, truth: np.ndarray) -> float:
    scores = _f1_by_tag(answers, truth)
    return float(np.nanmean(scores)) if np.isfinite(scores).any() else 1.0


@register
class Tags(Target):
    name = "multilabel"
    metrics = (AUROC, replace(F1, compute=_macro_f1))
    link = "sigmoid"
    has_thresholds = True
    example_labels = ("small;six legs", NO_TAG, "large")
    output_meaning = "The calibrated probability of each tag; axis 1 is in the order of `classes`."

    @classmethod
    def claims(cls, labels: Labels, settings: Settings) -> int:
        return 3 * labels.lists

    @classmethod
    def tidy(cls, labels: Labels, settings: Settings, known: Sequence[str] | None) -> tuple[pd.Series, list[Note]]:
        missing = labels.text.str.casefold().isin(_MISSING)
        text = labels.text.mask(missing, "")
        tags = _each_tag(text)
        spelled = spellings(tags, ~labels.trained[tags.index], known or ()) if len(tags) else {}
        renamed = {fold(old): new for old, new in settings.rename.items()}
        spelled = {tag: renamed.get(fold(name), name) for tag, name in spelled.items()}
        if settings.classes == ("shared",):
            raise UsageError("--classes shared does not apply to tags. List the tags to keep.")
        kept, found = {fold(name) for name in settings.classes}, {fold(name) for name in spelled.values()}
        if known is None and (strange := [name for name in settings.classes if fold(name) not in found]):
            raise unknown("tag", strange[0], set(spelled.values()))
        notes = []
        if missing.any():
            what = f"{missing.sum():,} labels such as '{labels.text[missing].iloc[0]}' are read as no label."
            notes.append((what, f"For a sample without any tag, write {NO_TAG}."))

        def written(label: str) -> str:
            names = {spelled[tag] for tag in _split(label) if not kept or fold(spelled[tag]) in kept}
            return label and (";".join(sorted(names)) or NO_TAG)

        return text.map({label: written(label) for label in text.unique()}).astype("str"), notes

    @classmethod
    def strata(cls, labels: pd.Series) -> pd.Series:
        """Each sample's rarest tag, where that has ten samples; the others form one group."""
        tags = _each_tag(labels)
        counts = tags.map(tags.value_counts()).to_numpy()
        common = tags.iloc[np.argsort(counts, kind="stable")][np.sort(counts) >= 10]
        rarest = common[~common.index.duplicated()].reindex(range(len(labels)), fill_value=NO_TAG)
        return rarest.set_axis(labels.index)

    @classmethod
    def names_in(cls, labels: pd.Series) -> list[str]:
        return sorted(_each_tag(labels).unique())

    @classmethod
    def describe(cls, labels: pd.Series) -> str:
        shares = _each_tag(labels).value_counts() / max((labels != "").sum(), 1)
        return f"{len(shares):,} tags: {listing(f'{name} {share:.0%}' for name, share in shares.items())}"

    def fit(self, labels: pd.Series) -> None:
        if labels.nunique() < 2:
            raise UsageError(f"Every labeled sample has the tags '{labels.iloc[0]}'. Add samples with others.")
        if len(self.names) > _MOST_TAGS:
            raise UsageError(
                f"{len(self.names):,} tags are past the limit of {_MOST_TAGS:,}. Keep some with --classes."
            )
        counts = _each_tag(labels).value_counts().reindex(self.names, fill_value=0).to_numpy() + 0.5
        self.constant = np.log(counts / (len(labels) + 1 - counts)).tolist()

    def unknown_names(self, labels: pd.Series) -> list[str]:
        return sorted(set(self.names_in(labels)) - set(self.names))

    def encode(self, labels: pd.Series) -> Tensor:
        import torch

        tags, matrix = _each_tag(labels), np.zeros((len(labels), len(self.names)), np.float32)
        columns = pd.Index(self.names).get_indexer(tags)
        matrix[tags.index[columns >= 0], columns[columns >= 0]] = 1
        matrix[(labels == "").to_numpy()] = np.nan
        return torch.from_numpy(matrix)

    def loss(self, outputs: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
        from torch.nn import functional as F

        return F.binary_cross_entropy_with_logits(outputs.float(), targets, pos_weight=weights)

    def loss_weights(self, targets: Iterable[Samples], power: float) -> Tensor:
        """The weight of each tag's positive samples: the odds against it, to this power."""
        import torch

        shares = torch.cat([batch for batch in targets if isinstance(batch, torch.Tensor)]).mean(0).clamp(1e-3, 0.5)
        return ((1 - shares) / shares) ** power

    def breakdown(self, answers: np.ndarray, targets: np.ndarray, calibration: Calibration) -> dict[str, Any]:
        by_tag = {"tag_auroc": auroc_by_column(answers, targets), "tag_f1": _f1_by_tag(answers, targets)}
        by_tag["tag_recall"] = ((answers > 0.5) * targets).sum(0) / np.where(targets.any(0), targets.sum(0), np.nan)
        return {
            key: {name: float(value) for name, value in zip(self.names, values, strict=True) if np.isfinite(value)}
            for key, values in by_tag.items()
        }

    def calibrate(self, outputs: Tensor, targets: Tensor) -> Calibration:
        return {"temperature": fit_temperature(outputs, targets, lambda logits: logits.sigmoid())}

    def answers(self, outputs: Tensor, calibration: Calibration) -> Tensor:
        return (outputs / calibration.get("temperature", 1.0)).sigmoid()

    def scored_answers(self, outputs: Tensor, calibration: Calibration) -> Tensor:
        """A tag's threshold is moved to one half, which changes no ranking."""
        shifts = outputs.new_zeros(len(self.names))
        for name, rule in calibration.get("min_recall", {}).items():
            logit = float(self.outputs_of(outputs.new_tensor(rule["threshold"])))
            shifts[self.names.index(name)] = min(logit, 0) * calibration.get("temperature", 1.0)
        return self.answers(outputs - shifts, {})

    def outputs_of(self, answers: Tensor) -> Tensor:
        answers = answers.clamp(1e-12, 1 - 1e-6)
        return (answers / (1 - answers)).log()

    def columns(self, answers: np.ndarray, calibration: Calibration, abstain: float) -> dict[str, Any]:
        """The confidence is the chance that every tag is right, if they are independent."""
        import torch

        given, names = self.decisions(torch.from_numpy(answers), calibration).numpy() > 0, np.array(self.names, object)
        confidences = np.where(given, answers, 1 - answers).prod(1)
        labels = [
            names[row].tolist() if confidence >= abstain else None
            for row, confidence in zip(given, confidences, strict=True)
        ]
        return {"label": labels, "confidence": confidences} | self.set_column(answers, calibration)

    @staticmethod
    def answer(output: np.ndarray, metadata: dict) -> dict:
        tags, given = json.loads(metadata["classes"]), output > 0.5
        for name, rule in json.loads(metadata["calibration"]).get("min_recall", {}).items():
            given[tags.index(name)] |= output[tags.index(name)] >= rule["threshold"]
        confidence = float(np.where(given, output, 1 - output).prod())
        return {"label": [tags[number] for number in np.flatnonzero(given)], "confidence": confidence}
