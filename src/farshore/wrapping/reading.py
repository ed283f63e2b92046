"""What a model's answers mean, and how they become the outputs of a predictor without being changed."""

import re
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional as F

from farshore.data.columns import as_text
from farshore.errors import UsageError, listing
from farshore.spelling import fold
from farshore.targets import Target
from farshore.wrapping.base import Answers

Scale = Literal["numbers", "labels", "probabilities", "logits"]
_LEAST_PROBABILITY = 1e-8
"""Stands for 0, whose logarithm nothing could be added to."""
_TIE_BREAK = 1e-6


def _texts(values: np.ndarray) -> pd.Series:
    return as_text(pd.Series(values.reshape(len(values))))


def _tags(text: str) -> list[str]:
    return [tag for each in text.split(";") if (tag := each.strip()) and tag != "none"]


@dataclass(frozen=True)
class Reading:
    scale: Scale
    names: list[str] = field(default_factory=list)
    """The model's own, one for each output. Without any, their numbers."""

    @classmethod
    def of(cls, answers: Answers, declared: list[str] | None, target: Target) -> "Reading":
        """From the answers for the reference data. `declared` are the classes that the model names."""
        values = answers.values
        width = values.shape[1] if values.ndim == 2 + 2 * target.dense else 1
        numeric = values.dtype.kind in "fiub"
        if values.ndim - 2 * target.dense not in (1, 2) or not (numeric or (width == 1 and not target.dense)):
            raise UsageError(
                f"For {len(values)} samples the model gives {values.dtype} values of the shape {values.shape}. It must "
                "give each a label, a number, or a score for each class."
            )
        if target.link == "identity":
            if width > 1 or not numeric:
                raise UsageError(
                    "The labels are read as numbers, and the model gives classes. Add --target-type class."
                )
            return cls("numbers")
        known = values[~np.isnan(values)] if numeric else values
        if not known.size:
            raise UsageError("The model has no answer for any sample: it gives NaN. Check its inputs.")
        whole = not numeric or bool((known % 1 == 0).all())
        if width == 1 and whole and (target.has_classes or not numeric):
            if target.dense:
                return cls("labels", list(map(str, range(len(target.names)))))
            given = [tag for text in _texts(values).unique() for tag in ([text] if target.has_classes else _tags(text))]
            return cls("labels", declared or sorted(set(given) - {""}, key=lambda name: (len(name) * numeric, name)))
        in_percent = target.has_classes and np.allclose(np.nan_to_num(values.sum(-1), nan=100), 100, atol=1)
        scale: Scale = "probabilities" if known.min() >= 0 and (known.max() <= 1 + 1e-5 or in_percent) else "logits"
        count = max(width, 2 * target.has_classes)
        options = (declared, answers.names, list(map(str, range(count))))
        return cls(scale, next(names for names in options if names and len(names) == count))

    def completed(self, classes: list[str], columns: list[str] | None) -> "Reading":
        """For a model that declares no classes: with those of the data that its answers imply.

        Labels may lack a class that was never answered, and a lone column such as `p_cat` may name one of two.
        """
        own, known = set(map(fold, self.names)), set(map(fold, classes))
        if self.scale == "labels" and own & known:
            return replace(self, names=[*self.names, *(name for name in classes if fold(name) not in own)])
        if self.scale == "labels" and own <= set(numbers := list(map(str, range(len(classes))))):
            return replace(self, names=numbers)
        if columns and len(columns) == 1 < len(self.names) == len(classes):
            words = rf"(^|.*?[\W_])({'|'.join(re.escape(fold(name)) for name in classes)})($|[\W_].*)"
            if found := re.fullmatch(words, fold(columns[0])):
                return replace(self, names=sorted(classes, key=lambda name: fold(name) == found[2]))
        return self

    def outputs(self, answers: Answers, target: Target) -> Tensor:
        """(N, K) or (N, K, H, W), under which the uncalibrated target gives these answers. NaN is no answer."""
        values = answers.values
        if self.scale == "numbers":
            return target.outputs_of(torch.tensor(values.astype(np.float64).reshape(len(values), 1)))
        if self.scale == "labels":
            scores = self._one_hot(values, target)
        else:
            if answers.names and sorted(answers.names) == sorted(self.names):
                values = values[:, [answers.names.index(name) for name in self.names]]
            scores = torch.tensor(values.astype(np.float64))
            scores = scores if scores.ndim == 2 + 2 * target.dense else scores[:, None]
            if scores.shape[1] == 1 and target.has_classes:
                scores = torch.cat([0 * scores if self.scale == "logits" else 1 - scores, scores], 1)
            if scores.shape[1] != len(self.names):
                raise UsageError(f"The model gives {scores.shape[1]} scores, and gave {len(self.names)} when wrapped.")
        if self.scale != "logits":
            scores = (
                scores.clamp(min=_LEAST_PROBABILITY).log() if target.has_classes else scores.logit(_LEAST_PROBABILITY)
            )
        return _keeping_winners(scores) if target.has_classes else scores.float()

    def _one_hot(self, values: np.ndarray, target: Target) -> Tensor:
        if target.dense:
            masks = torch.tensor(values.astype(np.int64)).reshape(len(values), *values.shape[-2:])
            if masks.min() < 0 or masks.max() >= len(self.names):
                raise UsageError(
                    f"The model's masks hold values outside 0 to {len(self.names) - 1}, the data's classes."
                )
            return F.one_hot(masks, len(self.names)).movedim(-1, 1).double()
        places = {fold(name): place for place, name in enumerate(self.names)}
        codes, distinct = pd.factorize(_texts(values))
        rows = torch.zeros(len(distinct), len(self.names), dtype=torch.float64)
        for row, text in zip(rows, distinct, strict=True):
            labels = [text] if target.has_classes else _tags(text)
            if strange := [label for label in labels if label and fold(label) not in places]:
                raise UsageError(
                    f"The model answers '{strange[0]}', which is none of its classes: {listing(self.names)}. "
                    "Wrap it again, on data that has this class."
                )
            row[[places[fold(label)] for label in labels if label]] = 1
            row *= torch.nan if labels == [""] else 1
        return rows[codes]


def _keeping_winners(logits: Tensor) -> Tensor:
    """In 32 bits, where the class that leads in 64 still leads, however narrowly."""
    winner, rounded = logits.argmax(1, keepdim=True), logits.float()
    lost = rounded.softmax(1).argmax(1, keepdim=True) != winner
    return rounded.scatter_add(1, winner, lost * _TIE_BREAK * rounded.gather(1, winner).abs().clamp(min=1))
