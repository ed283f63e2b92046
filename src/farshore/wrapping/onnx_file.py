"""ONNX files. A graph declares the names, types and shapes of its inputs, and those decide how it is fed."""

import ast
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch

from farshore.data.columns import cell_text
from farshore.data.items import cause
from farshore.errors import UsageError, require
from farshore.files import write_bytes
from farshore.wrapping.base import Answers, Feeding, ForeignModel, Form, other_labels
from farshore.wrapping.own_export import OwnExport

_FILE = "model.onnx"
_COMPANIONS = ("tokenizer.json", "tokenizer_2.json", "config.json")
_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_LONGEST_TEXT = 512
_LABELS = ("label", "output_label")
Feeds = dict[str, np.ndarray]


class OnnxFile(ForeignModel):
    """A tokenizer may lie beside it, as `tokenizer.json` or `<name>.tokenizer.json`, and classes in `config.json`."""

    kind = "onnx"

    def __init__(self, path: Path, name: str) -> None:
        onnx, runtime = require("onnx", "onnx"), require("onnxruntime", "onnx")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        try:
            graph = onnx.load(path)  # With its external weights, so that the run holds one file.
            self._content = graph.SerializeToString()
            self._session = runtime.InferenceSession(self._content, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # Protobuf and the runtime have errors of their own.
            raise UsageError(f"Cannot load {path}: {cause(error)}. Give a whole ONNX file of under 2 GB.") from None
        self.name, self._inputs = name, sorted(self._session.get_inputs(), key=lambda each: each.name != "input_ids")
        self._metadata = self._session.get_modelmeta().custom_metadata_map
        places = (
            (each, place) for each in _COMPANIONS for place in (path.with_name(each), path.with_suffix(f".{each}"))
        )
        reads_tokens = any(each.name.startswith("input_ids") for each in self._inputs)
        self._companions = {each: place.read_bytes() for each, place in places if reads_tokens and place.is_file()}
        self._config = json.loads(self._companions.get("config.json", "{}"))
        self._tokenizers: dict[str, Any] = {}
        outputs, nodes = self._session.get_outputs(), graph.graph.node
        self.classes, self._output = self._find_classes(graph), _answering(outputs, nodes)
        self._label = next((each.name for each in outputs if each.name in _LABELS and each.name != self._output), None)
        if len(outputs) == 1 and nodes and _last_step(nodes).endswith("Regressor"):
            self.target_type = "number"
        self._export = export = OwnExport.of(self._metadata)
        if export:
            self.modality, self.target_type, self.columns = export.modality, export.target_type, export.columns
        elif len(self._inputs) > 1 and not reads_tokens:
            self.columns = [each.name for each in self._inputs]

    def _find_classes(self, graph: Any) -> list[str] | None:
        """In the metadata, in a configuration of transformers, or in a classifier of ONNX-ML."""
        names = self._config.get("id2label")
        for key in self._metadata.keys() & {"classes", "class_names", "labels", "names"}:
            with suppress(ValueError, SyntaxError):
                names = ast.literal_eval(self._metadata[key])
            with suppress(ValueError):
                names = json.loads(self._metadata[key])
            names = names or [each.strip() for each in self._metadata[key].split(",")]
        for attribute in (each for node in graph.graph.node for each in node.attribute):
            if attribute.name.startswith("classlabels_"):
                names = names or [*attribute.strings, *attribute.ints]
        if isinstance(names, dict):
            names = [names[key] for key in sorted(names, key=int)]
        return list(map(cell_text, names)) if names else None

    def feedings(self, usual: Feeding) -> list[Feeding]:
        first = self._inputs[0]
        sizes = [size if isinstance(size, int) else None for size in first.shape[1:]]
        if self._export:
            return [Feeding(columns=usual.columns, rate=self._export.rate)]
        texts = {each.name: "str" for each in self._inputs if "string" in each.type and each.name in usual.columns}
        usual = replace(usual, columns=usual.columns | texts)
        if first.name in usual.columns and sizes in ([], [1]) and len(self._inputs) == 1:
            return [replace(usual, form="array", columns={first.name: usual.columns[first.name]})]
        if len(self._inputs) > 1 or self.columns or first.name.startswith("input_ids") or "string" in first.type:
            return [usual]
        usual = replace(usual, width=sizes[0] if sizes and sizes[0] else usual.width)
        if "uint8" in first.type:
            usual = replace(usual, mean=[0.0], std=[1 / 255])
        if len(sizes) == 3:
            first_axis = sizes[0] in (1, 3) or sizes[2] not in (1, 3)
            channels, height, width = sizes if first_axis else (sizes[2], *sizes[:2])
            size = [height, width] if height and width else usual.size
            return [replace(usual, form="channels-first" if first_axis else "array", size=size, grey=channels == 1)]
        forms: tuple[Form, ...] = ("array", "channels-first", "flat")
        return [replace(usual, form=form, grey=grey) for grey in (False, True) for form in forms]

    def answer(self, batch: Any) -> Answers:
        return self._run(self._output, batch)

    def doubts(self, batch: Any) -> list[str]:
        if not (self._label and self.classes):
            return []
        scores, labels = self.answer(batch), self._run(self._label, batch).values.ravel()
        return other_labels(scores.values, scores.names or self.classes, labels, "label")

    def _run(self, output: str, batch: Any) -> Answers:
        """A graph of a fixed batch size gets its last batch filled up with copies."""
        names = [each.name for each in self._inputs]
        cannot_pad = self._export or (names[0] == "input_ids" and "attention_mask" not in names)
        if cannot_pad and isinstance(batch, list) and len(batch) > 1:
            return Answers.joined([self._run(output, [sample]) for sample in batch])
        feeds, count = self._feeds(batch), len(batch) if isinstance(batch, list) else batch.shape[0]
        size = fixed if isinstance(fixed := next(iter(self._inputs[0].shape), None), int) else count
        parts = []
        for start in range(0, count, size):
            rows = np.arange(start, start + size).clip(max=count - 1)
            (result,) = self._session.run([output], {name: each[rows] for name, each in feeds.items()})
            parts.append(Answers.of(result[: count - start]))
        return Answers.joined(parts)

    def _feeds(self, batch: Any) -> Feeds:
        if self._export:
            return self._export.feeds(batch, self._tokenizer)
        if self.columns:
            feeds = {name: batch[name].to_numpy() for name in self.columns}
        elif self._inputs[0].name == "input_ids":
            feeds = self._tokens(batch)
        else:
            feeds = {self._inputs[0].name: np.asarray(batch)}
        return {each.name: _as_declared(feeds[each.name], each) for each in self._inputs}

    def _tokenizer(self, file: str) -> Any:
        from tokenizers import Tokenizer

        if file not in self._companions:
            raise UsageError(f"{self.name} takes token ids. Put its {file} beside it.")
        if file not in self._tokenizers:
            self._tokenizers[file] = Tokenizer.from_buffer(self._companions[file])
        return self._tokenizers[file]

    def _tokens(self, texts: list[str]) -> Feeds:
        tokenizer, length = self._tokenizer("tokenizer.json"), self._inputs[0].shape[1]
        length = length if isinstance(length, int) else None
        longest = min(_LONGEST_TEXT, self._config.get("max_position_embeddings", _LONGEST_TEXT))
        tokenizer.enable_truncation(length or (tokenizer.truncation or {}).get("max_length", longest))
        tokenizer.enable_padding(pad_id=self._config.get("pad_token_id") or 0, length=length)
        encoded = tokenizer.encode_batch(texts)
        fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
        return {name: np.array([getattr(each, field) for each in encoded]) for name, field in fields.items()}

    def save(self, folder: Path) -> None:
        for name, content in ({_FILE: self._content} | self._companions).items():
            write_bytes(folder / name, content)

    @classmethod
    def load(cls, folder: Path, name: str, code: Any, device: torch.device) -> Self:
        return cls(folder / _FILE, name)


def _last_step(nodes: Any) -> str:
    return next((node.op_type for node in reversed(nodes) if node.op_type not in ("Identity", "Cast", "Reshape")), "")


def _answering(outputs: list[Any], nodes: Any) -> str:
    """Probabilities or logits if there are any: converters put the label first.

    An SVM without probabilities has scores for pairs of classes, which do not rank them.
    """
    machines = (node for node in nodes if node.op_type == "SVMClassifier")
    if any(all(each.name != "prob_a" or not each.floats for each in node.attribute) for node in machines):
        outputs = [each for each in outputs if each.name in _LABELS] or outputs
    scores = [each.name for each in outputs if "float" in each.type or "double" in each.type]
    named = [name for name in scores if "prob" in name.lower() or "logit" in name.lower()]
    return (named or scores or [outputs[0].name])[0]


def _as_declared(values: np.ndarray, declared: Any) -> np.ndarray:
    kind = declared.type.removeprefix("tensor(").removesuffix(")")
    if kind == "string":
        values = np.where(pd.isna(values), "", values).astype(str)
    elif "int" in kind:
        values = np.rint(values)
    values = values.astype(_DTYPES.get(kind, kind))
    return values[:, None] if values.ndim == 1 and len(declared.shape) == 2 else values
