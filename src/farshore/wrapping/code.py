"""Models that are Python objects. A run stores none of them, so users give theirs again."""

import inspect
import runpy
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from farshore.data.columns import cell_text
from farshore.errors import UsageError, unknown
from farshore.wrapping.base import Answers, Feeding, ForeignModel, Form, other_labels, run_module

_TRAINING_SIZES = ("_n_samples", "n_samples_fit_", "n_samples_seen_")


def is_address(text: str) -> bool:
    return text.rpartition(":")[0].endswith(".py")


def import_model(address: str) -> Any:
    """Run `FILE.py` and take its `NAME`. A function or a class without parameters is called, to make the model."""
    file, _, name = address.rpartition(":")
    if not is_address(address) or not Path(file).is_file():
        raise UsageError(f"{address} names no Python file. Write FILE.py:NAME, where NAME is the model in that file.")
    sys.path.append(str(Path(file).resolve().parent))  # For the modules beside it, as when it is run.
    try:
        found = runpy.run_path(file, run_name=Path(file).stem)
        if name not in found:
            raise unknown(f"name in {file}", name, (each for each in found if not each.startswith("_")))
        model = found[name]
        is_factory = (inspect.isfunction(model) or inspect.isclass(model)) and not inspect.signature(model).parameters
        return model() if is_factory else model
    except UsageError:
        raise
    except Exception as error:
        raise UsageError(f"{file} failed to load: {type(error).__name__}: {error}. Mend it.") from error


class Code(ForeignModel):
    """An object with `predict_proba` or `predict`, an `nn.Module` or a callable."""

    kind = "code"

    def __init__(self, model: Any, name: str | None = None) -> None:
        self.code, self.name = model, name or getattr(model, "__name__", type(model).__name__)
        self._is_pipeline = type(model).__module__.startswith("transformers.pipelines")
        methods = [name for name in ("predict_proba", "predict") if callable(getattr(model, name, None))]
        if inspect.isclass(model) or not (methods or callable(model)):
            raise UsageError(
                f"The model is a {type(model).__name__} that cannot predict. Give an object with predict_proba or "
                "predict, a callable, an nn.Module, an ONNX file, or the name of a timm or Hugging Face classifier."
            )
        self._method = methods[0] if methods and not self._is_pipeline else "__call__"
        self._is_module = isinstance(model, nn.Module) and not methods
        self._transform: Any = None
        self._read_declarations()

    def _read_declarations(self) -> None:
        """By the conventions of scikit-learn, and of timm and transformers."""
        model = self.code
        classes, columns = getattr(model, "classes_", None), getattr(model, "feature_names_in_", None)
        if classes is not None and all(np.ndim(each) == 0 for each in classes):
            self.classes = list(map(cell_text, classes))
        elif labels := getattr(getattr(model.model if self._is_pipeline else model, "config", None), "id2label", None):
            self.classes = [labels[number] for number in sorted(labels)]
        elif isinstance(labels := getattr(model, "pretrained_cfg", {}).get("label_names"), list):
            self.classes = labels
        if columns is not None and list(columns) != [f"Column_{place}" for place in range(len(columns))]:
            self.columns = list(map(str, columns))  # LightGBM makes up such names for an array.
        if hasattr(model, "__sklearn_tags__") and hasattr(model, "get_params"):
            self.target_type = "number" if model.__sklearn_tags__().estimator_type == "regressor" else None
            sizes = (getattr(part, name, None) for part in _parts(model) for name in _TRAINING_SIZES)
            self.training_size = next((int(np.max(size)) for size in sizes if size is not None), None)

    def feedings(self, usual: Feeding) -> list[Feeding]:
        forms: list[Form] = ["plain", "array", "channels-first", "flat"]
        if self._is_module:
            forms = ["channels-first", "array", "flat", "plain"]
        elif usual.columns and hasattr(self.code, "n_features_in_") and not self.columns:
            forms = ["array", "plain"]
        usual = replace(usual, width=getattr(self.code, "n_features_in_", usual.width))
        if self._is_module and hasattr(self.code, "pretrained_cfg") and usual == Feeding():
            return [usual]
        return [replace(usual, form=form, grey=grey) for grey in (False, True) for form in forms]

    def answer(self, batch: Any) -> Answers:
        if self._is_pipeline:
            texts: dict[str, Any] = {"truncation": True} if isinstance(batch[0], str) else {}
            return Answers.of(self.code(batch, top_k=len(self.classes or ()) or None, **texts))
        if self._is_module:
            return run_module(self.code, self._module_input(batch))
        result = getattr(self.code, self._method)(batch)
        if self._method == "predict_proba" and isinstance(result, list) and getattr(result[0], "ndim", 0) == 2:
            result = np.column_stack([each[:, -1] for each in result])  # scikit-learn gives (N, 2) for each tag.
        return Answers.of(result)

    def _module_input(self, batch: Any) -> Any:
        if isinstance(batch, list) and hasattr(self.code, "pretrained_cfg"):
            from farshore.wrapping.pretrained import timm_transform

            self._transform = self._transform or timm_transform(self.code)
            batch = torch.stack(list(map(self._transform, batch))).numpy()
        if not isinstance(batch, np.ndarray) or batch.dtype.kind not in "fiub":
            return batch
        like = next((each for each in self.code.parameters() if each.is_floating_point()), torch.zeros(()))
        return torch.tensor(batch).to(like)

    def doubts(self, batch: Any) -> list[str]:
        if self._method != "predict_proba" or not self.classes or not hasattr(self.code, "predict"):
            return []
        probabilities, labels = self.answer(batch).values, np.asarray(self.code.predict(batch))
        return other_labels(probabilities, self.classes, labels, "predict")

    @classmethod
    def load(cls, folder: Path, name: str, code: Any, device: torch.device) -> Self:
        if code is None:
            raise UsageError(
                f"This run wraps {name}, which is code, and no run holds code. Give it again: --model FILE.py:NAME, "
                "or in Python farshore.load(run, model=model)."
            )
        return cls(import_model(code) if isinstance(code, str) else code, name)


def _parts(estimator: Any) -> Iterator[Any]:
    yield estimator
    yield from (each for each in estimator.get_params().values() if hasattr(each, "get_params"))
