"""What the toy data sets of all data types share: their domains, their classes and their random numbers."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

CLASSES = ("ant", "bee", "cow")
DOMAINS = {"a": (8, 7, 5), "b": (5, 5, 0), "u": (5, 4, 0), "v": (2, 2, 1), "t": (3, 0, 3)}
"""Samples by class. Domains lack classes, `v` has five samples, and `a` leaves 17 to train on: 8 + 8 + 1."""
VOCABULARY = 24


@dataclass(frozen=True)
class Toy:
    """A data type's tiny data set, made from a seed with no download."""

    write_data: Callable[[Path], Path]
    """Writes one sample for each of `samples()` into a folder, and returns what to give as DATA."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What makes a run on it quick."""
    write_backbone: Callable[[Path], Path] | None = None
    """Writes a tiny "pretrained" backbone into a folder, and returns it."""


@dataclass(frozen=True)
class Sample:
    number: int
    domain: str
    shift: int
    """The domain's number, by which a data type changes its look."""
    label: int
    words: list[int]
    """Numbers below `VOCABULARY`, most of which only this class uses."""
    generator: np.random.Generator

    @property
    def class_name(self) -> str:
        return CLASSES[self.label]

    def path(self, folder: Path, suffix: str, subfolder: str | None = None) -> Path:
        """`<domain>/<class>/<number><suffix>`, or with another subfolder than the class. The folders are made."""
        parent = folder / self.domain / (subfolder or self.class_name)
        parent.mkdir(parents=True, exist_ok=True)
        return parent / f"{self.number}{suffix}"


def samples() -> Iterator[Sample]:
    generator, number = np.random.default_rng(0), 0
    for shift, (domain, counts) in enumerate(DOMAINS.items()):
        for label in np.repeat(range(len(counts)), counts).tolist():
            own_words = generator.integers(0, 6, generator.integers(3, 9)) + 6 * label
            words = [*own_words.tolist(), *generator.integers(18, VOCABULARY, 2).tolist()]
            yield Sample(number, domain, shift, label, words, generator)
            number += 1
