"""Answers that a table already holds."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd
import torch

from farshore.errors import UsageError
from farshore.wrapping.base import Answers, Feeding, ForeignModel

PREFIX = "columns:"


class AnswerColumns(ForeignModel):
    """A column for each class or tag, or one for a label, a number or the probability of one of two classes."""

    kind = "columns"
    modality = "table"
    columns: list[str]

    def __init__(self, name: str) -> None:
        self.name, self.columns = name, [each.strip() for each in name.removeprefix(PREFIX).split(",")]
        if not all(self.columns) or len(set(self.columns)) < len(self.columns):
            raise UsageError(f"{name} must name each column once, as in {PREFIX}p_cat,p_dog or {PREFIX}prediction.")

    def feedings(self, usual: Feeding) -> list[Feeding]:
        return [replace(usual, form="plain", clean=True)]

    def answer(self, batch: pd.DataFrame) -> Answers:
        return Answers(batch.to_numpy(), _without_shared_words(list(batch)))

    @classmethod
    def load(cls, folder: Path, name: str, code: Any, device: torch.device) -> Self:
        return cls(name)


def _without_shared_words(names: list[str]) -> list[str]:
    """`p_cat` and `p_dog` are `cat` and `dog`."""
    words = [re.split(r"(?<=[\W_])|(?=[\W_])", name) for name in names]
    for end in 0, -1:
        while len(names) > 1 and min(map(len, words)) > 1 and len({each[end] for each in words}) == 1:
            for each in words:
                del each[end]
    return list(map("".join, words))
