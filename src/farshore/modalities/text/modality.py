"""Texts, read by a pretrained encoder or counted."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from farshore.data.index import Index
from farshore.modalities.base import FROZEN, Defaults, Modality, Trait, perturb_features
from farshore.modalities.export_input import ExportInput
from farshore.modalities.sparse import bag
from farshore.modalities.text import portfolio
from farshore.modalities.text.counts import Counts
from farshore.modalities.text.reading import TextOptions, TextReader
from farshore.modalities.text.tokens import Tokens
from farshore.models.backbone import Backbone
from farshore.nn.tensors import Samples, stack
from farshore.settings import Settings, Tune

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def _texts(index: Index) -> list[str]:
    return index.inputs["text"].fillna("").tolist()


class Text(Modality):
    """An encoder's input is token ids plus one, (N, L), padded with 0. Otherwise it is weighted counts."""

    name = "text"
    traits = frozenset({"one-label", "pretrained", "features"})
    candidates, shifts = portfolio.CANDIDATES, portfolio.SHIFTS
    auto = ("ridge", "self-train")

    class Options(TextOptions):
        pass

    def __init__(self, settings: Settings, module: nn.Module | None = None) -> None:
        super().__init__(settings, module)
        self.eval_batch_size = 16 if self.pretrained() else 256

    @classmethod
    def default_backbone(cls, needs: frozenset[Trait]) -> str:
        return "intfloat/e5-small-v2"

    @cached_property
    def reader(self) -> TextReader:
        if self.pretrained():
            return Tokens(self.settings, self.options)
        return Counts(self.settings.backbone, self.module, self.options)

    def pretrained(self) -> bool:
        return self.settings.backbone not in (*bag.BACKBONES, "custom")

    def tunes(self) -> tuple[Tune, ...]:
        return ("head",) if self.settings.backbone == "counts" else super().tunes()

    def defaults(self) -> Defaults:
        if not self.pretrained():
            return FROZEN if self.settings.backbone == "counts" else bag.DEFAULTS
        if self.settings.tune in ("last", "lora", "all"):
            lr, scale = (3e-3, 0.3) if self.settings.tune == "lora" else (1e-3, 0.05)
            return Defaults(epochs=3, batch_size=16, lr=lr, backbone_lr_scale=scale, warmup=0.1, steps=(60, 20_000))
        return FROZEN

    def fit(self, train: Index) -> Backbone:
        return self.reader.fit(_texts(train), bag.class_labels(self, train))

    def save(self, folder: Path) -> None:
        self.reader.save(folder)

    def restore(self, folder: Path) -> Backbone:
        return self.reader.restore(folder)

    def fingerprint(self) -> Any:
        return [self.name, self.reader.identity()]

    def export_input(self, folder: Path) -> ExportInput:
        from farshore.modalities.text.export import export_input

        return export_input(self, folder)

    def decode(self, index: Index) -> Samples:
        return self.reader.decode(_texts(index))

    def notes(self, index: Index) -> list[str]:
        texts, notes = _texts(index), []
        count, limit = self.reader.truncated(texts)
        if count:
            notes.append(f"{count:,} of {len(texts):,} texts are truncated: only their first {limit} are read.")
        if empty := sum(not text.strip() for text in texts):
            notes.append(f"{empty:,} of {len(texts):,} texts are empty, and all get the same answer.")
        return notes

    def readable(self, index: Index) -> np.ndarray:
        return self.reader.readable(_texts(index))

    def warnings(self, index: Index) -> list[str]:
        unreadable = ~self.readable(index)
        if not unreadable.any():
            return []
        why = "are in a language or script that {} does not seem to know"
        if not self.pretrained():
            why = "have few terms in common with the training texts, which are all that {} knows"
        advice = (
            "" if self.settings.backbone == MULTILINGUAL else f" For other languages, try --backbone {MULTILINGUAL}."
        )
        return [
            f"{unreadable.sum():,} of {len(index):,} texts {why.format(self.settings.backbone)} "
            f"(the first: {index.meta['name'][unreadable].iloc[0]}). Their answers may be guesses.{advice}"
        ]

    def lengths(self, index: Index) -> np.ndarray | None:
        return self.reader.lengths(_texts(index))

    def inputs(self, samples: Samples) -> Tensor:
        return self.reader.inputs(samples, training=False)

    def augment(self, samples: Samples, targets: Samples | None) -> tuple[Tensor, Tensor | None]:
        return self.reader.inputs(samples, training=True), None if targets is None else stack(targets)

    def perturb(self, x: Tensor, strong: bool) -> Tensor:
        """Token ids lose some tokens, never their first; the rest close up."""
        if x.is_floating_point():
            return perturb_features(x, strong)
        dropped = torch.rand(x.shape, device=x.device) < (0.25 if strong else 0.03)
        dropped[:, 0] = False
        return x.masked_fill(dropped, 0).gather(1, dropped.byte().argsort(dim=1, stable=True))

    def preview(self, index: Index) -> list[str]:
        return [text if len(text) <= 400 else text[:400] + "…" for text in _texts(index)]
