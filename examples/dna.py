"""A data type as a plugin: DNA sequences in `<domain>/<class>/<file>.fasta`, read as shares of three-letter words."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from farshore import UsageError
from farshore.data.index import Index, Problem
from farshore.files import read_json, write_json
from farshore.modalities import Layout, Modality, register
from farshore.modalities.base import Defaults
from farshore.modalities.toy import Toy, samples
from farshore.models.backbone import Backbone
from farshore.models.mlp import mlp

LETTERS = "ACGT"


def word_shares(path: str) -> np.ndarray:
    lines = Path(path).read_text("latin-1").upper().splitlines()
    codes = [
        LETTERS.index(letter) for line in lines if not line.startswith(">") for letter in line if letter in LETTERS
    ]
    if len(codes) < 3:
        raise UsageError("The file holds no sequence.")
    words = np.convolve(codes, [1, 4, 16], "valid")
    return np.bincount(words, minlength=64) / len(words)


def write_toy_data(folder: Path) -> Path:
    for sample in samples():
        odds = np.where(np.arange(4) == sample.label, 0.55, 0.15)
        sample.path(folder, ".fasta").write_text(">toy\n" + "".join(sample.generator.choice([*LETTERS], 200, p=odds)))
    return folder


@register
class DnaLayout(Layout):
    name = "dna"
    suffixes = (".fasta", ".fa")

    def modality(self) -> type[Modality]:
        return Dna

    def toy(self) -> Toy:
        return Toy(write_toy_data)


class Dna(Modality):
    name = "dna"
    traits = frozenset({"one-label", "mixable"})

    @classmethod
    def default_backbone(cls, needs: Any) -> str:
        return "mlp"

    def pretrained(self) -> bool:
        return False

    def defaults(self) -> Defaults:
        return Defaults(epochs=30, batch_size=32, lr=3e-3)

    def check(self, index: Index) -> list[Problem]:
        problems = []
        for name, path in zip(index.meta["name"], index.inputs["source"], strict=True):
            try:
                word_shares(path)
            except (OSError, UsageError) as error:
                problems.append(Problem(name, str(error), "Replace or remove it.", fatal=True))
        return problems

    def fit(self, train: Index) -> Backbone:
        self.mean = np.mean([word_shares(path) for path in train.inputs["source"]], axis=0)
        return mlp(64, (32, 32), 0.1)

    def save(self, folder: Path) -> None:
        write_json(folder / "dna.json", {"mean": self.mean.tolist()})

    def restore(self, folder: Path) -> Backbone:
        self.mean = np.array(read_json(folder / "dna.json")["mean"])
        return mlp(64, (32, 32), 0.1)

    def decode(self, index: Index) -> torch.Tensor:
        shares = np.reshape([word_shares(path) for path in index.inputs["source"]], (-1, 64))
        return torch.from_numpy(64 * (shares - self.mean)).float()
