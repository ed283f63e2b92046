"""Classifiers of timm and transformers, with their own heads and preprocessing."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from farshore.data.items import cause
from farshore.errors import UsageError
from farshore.files import read_json
from farshore.models import hub, pretrained
from farshore.wrapping.base import Answers, Feeding, ForeignModel, run_module

_HEADS = ("ForSequenceClassification", "ForImageClassification", "ForAudioClassification", "ForSemanticSegmentation")
_DESCRIPTIONS = ("*config.json", "*.index.json", "*token*.json", "vocab.*", "merges.txt", "*.model")
_TEXTS_AT_ONCE = 8


def timm_transform(model: nn.Module) -> Callable[[Any], Tensor]:
    from timm import data

    config = data.resolve_model_data_config(model)
    transform = data.create_transform(**config)
    return lambda image: transform(image.convert("L") if config["input_size"][0] == 1 else image)


class Pretrained(ForeignModel):
    """Its folder is copied into the run."""

    kind = "pretrained"

    def __init__(self, name: str, folder: Path, device: torch.device) -> None:
        self.name, self._folder, self._device = name, folder, device
        config = read_json(folder / "config.json")
        try:
            self._model: Any = (self._timm if "pretrained_cfg" in config else self._transformers)(config).to(device)
        except UsageError:
            raise
        except Exception as error:  # Both libraries and safetensors have errors of their own.
            raise UsageError(
                f"Cannot load the model {name}: {cause(error)}. Its folder needs config.json, safetensors weights, and "
                "the tokenizer or the preprocessor that it was trained with."
            ) from error

    @classmethod
    def find(cls, name: str, device: torch.device) -> Self:
        try:
            return cls(name, pretrained.find(name)[1], device)
        except UsageError as error:
            text = str(error).replace("with --backbone PATH", "as MODEL").replace("--backbone", "MODEL")
            raise UsageError(text.replace("backbone", "model").replace("or convnet", "or FILE.py:NAME")) from None

    def _timm(self, config: dict[str, Any]) -> nn.Module:
        import timm

        model = timm.create_model(f"local-dir:{self._folder}", pretrained=True)
        if not model.num_classes:
            raise self._headless()
        names = config.get("label_names") or config["pretrained_cfg"].get("label_names")
        if not names and (subset := timm.data.infer_imagenet_subset(model)):
            names = timm.data.ImageNetInfo(subset).label_names()
        self.modality, self.classes = "image", names and list(names.values() if isinstance(names, dict) else names)
        self._preprocess: Any = timm_transform(model)
        self._answer = lambda images: run_module(
            model, torch.stack(list(map(self._preprocess, images))).to(self._device)
        )
        return model

    def _transformers(self, config: dict[str, Any]) -> nn.Module:
        import transformers

        architecture = next(iter(config.get("architectures") or ()), "")
        if not any(head in architecture for head in _HEADS):
            raise self._headless()
        model = hub.load_pretrained(getattr(transformers, architecture), self._folder, unused="^$")
        if model.main_input_name == "input_ids":
            self.modality, self._answer, loader = "text", self._texts, transformers.AutoTokenizer
        elif model.main_input_name == "pixel_values":
            self.modality = "segmentation" if "Segmentation" in architecture else "image"
            self._answer, loader = self._images, transformers.AutoImageProcessor
        else:
            self.modality, self._answer, loader = "audio", self._sounds, transformers.AutoFeatureExtractor
        with hub.silence():
            self._preprocess = loader.from_pretrained(self._folder, trust_remote_code=False)
        if self.modality == "text" and len(self._preprocess) <= len(self._preprocess.all_special_ids):
            raise UsageError(f"{self.name} has no tokenizer. Save it beside the model, with save_pretrained.")
        self.classes = [name for _, name in sorted(model.config.id2label.items())]
        problems = {"regression": "number", "multi_label_classification": "multilabel"}
        self.target_type = problems.get(config.get("problem_type", ""))
        return model

    def _headless(self) -> UsageError:
        return UsageError(f"{self.name} has no classification head. To train one, use: farshore train --backbone NAME")

    def feedings(self, usual: Feeding) -> list[Feeding]:
        return [replace(usual, size=None, rate=getattr(self._preprocess, "sampling_rate", None))]

    def answer(self, batch: list[Any]) -> Answers:
        return self._answer(batch)

    def _run(self, *given: Any, **options: Any) -> Answers:
        return run_module(self._model, **self._preprocess(*given, return_tensors="pt", **options).to(self._device))

    def _images(self, images: list[Any]) -> Answers:
        """The outputs for masks carry their names, by which they are put in the order of the data's classes."""
        named = self.modality == "segmentation" and len(set(self.classes or ())) == len(self.classes or ())
        return replace(self._run(images=images), names=self.classes if named else None)

    def _sounds(self, waves: list[np.ndarray]) -> Answers:
        """One at a time, since padding changes the answers of most such models."""
        return Answers.joined([self._run(wave, sampling_rate=self._preprocess.sampling_rate) for wave in waves])

    def _texts(self, texts: list[str]) -> Answers:
        """In batches of like length. A model that cannot pad takes one text at a time."""
        tokenizer, config = self._preprocess, self._model.config
        pads = tokenizer.pad_token is not None and config.pad_token_id is not None and tokenizer.padding_side == "right"
        longest = min(tokenizer.model_max_length, getattr(config, "max_position_embeddings", None) or 2**20)
        order, size = np.argsort(list(map(len, texts)), kind="stable"), _TEXTS_AT_ONCE if pads else 1
        parts = [
            self._run([texts[row] for row in rows], padding=pads, truncation=True, max_length=longest)
            for rows in np.split(order, range(size, len(order), size))
        ]
        return Answers.joined(parts, order)

    def save(self, folder: Path) -> None:
        files = {file for pattern in _DESCRIPTIONS for file in self._folder.glob(pattern)}
        for file in files | set(hub.weight_files(self._folder)):
            shutil.copyfile(file, folder / file.name)

    @classmethod
    def load(cls, folder: Path, name: str, code: Any, device: torch.device) -> Self:
        return cls(name, folder, device)
