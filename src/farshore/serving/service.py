"""Answers for several requests at once, each as it would get them alone."""

import base64
import io
import json
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from farshore.console import quiet
from farshore.data.index import Index, Problem
from farshore.data.items import cause
from farshore.errors import UsageError
from farshore.files import digest, read_json
from farshore.inference.decisions import at_coverage, describe_guarantees
from farshore.inference.masks import palette_image
from farshore.inference.predictions import predict, segment
from farshore.inference.screening import find_problems
from farshore.predictors import Outputs
from farshore.run.opened import OpenRun
from farshore.serving.limits import DEFAULT_MEGABYTES, check_samples, unpacked_megabytes
from farshore.serving.metrics import Metrics
from farshore.serving.reading import Part, RequestReader
from farshore.serving.schema import Options
from farshore.sites.observations import of_outputs
from farshore.storage.checksums import file_checksum

_NAMED = 20
Json = dict[str, Any]


@dataclass(frozen=True)
class Request:
    files: dict[str, str] = field(default_factory=dict)
    """Each stored file's path, and the name that its sender gave it."""
    values: Sequence[Any] = ()
    options: Options = field(default_factory=Options)

    def as_sent(self, text: str) -> str:
        """With the senders' names in place of stored paths."""
        if not self.files:
            return text
        folder = re.escape(str(Path(next(iter(self.files))).with_name("_"))[:-1])
        stored = rf"{folder}[0-9a-f]{{32}}(\.[a-z0-9]+)?"
        return re.sub(stored, lambda found: self.files.get(found[0], "a file in the table"), text)


@dataclass
class _Answer:
    predictions: list[Json]
    warnings: list[str]


class Service:
    """Call `answer` from one thread at a time. `megabytes` is the limit of a body."""

    def __init__(
        self, run: OpenRun, megabytes: float = DEFAULT_MEGABYTES, coverage: float | None = None, **reading: Any
    ) -> None:
        self.run, self.classes, self.megabytes = run, run.classes, megabytes
        self.model = at_coverage(run.model, coverage)
        target, settings = self.model.target, run.reading(reading | {"modality": self.model.modality.name})
        self.reader = RequestReader(settings, run.config.version > 1, unpacked_megabytes(megabytes))
        self.metrics = Metrics(self._unfamiliar)
        self.about: Json = {"modality": settings.modality, "target_type": target.name}
        if target.link != "identity":
            self.about["classes"] = self.classes
        if columns := self.model.columns:
            self.about["columns"] = columns
        if guarantees := describe_guarantees(self.model.calibration):
            self.about["guarantees"] = guarantees
        self.about["checksum"] = _checksum(run)

    def answer(self, requests: list[Request]) -> list[Json | Exception]:
        """Each request's response, or its own error."""
        parts = [self._parts(request) for request in requests]
        groups: dict[tuple[Options, Hashable], list[Part]] = defaultdict(list)
        for request, own in zip(requests, parts, strict=True):
            for part in own if isinstance(own, list) else ():
                alone = part.key is None or self.model.target.dense
                groups[request.options, id(part) if alone else part.key].append(part)
        answers: dict[int, _Answer | Exception] = {}
        with quiet():
            for (options, _), group in groups.items():
                answers.update(zip(map(id, group), self._isolated(group, options), strict=True))
        return [
            self._response(request, [answers[id(part)] for part in own] if isinstance(own, list) else [own])
            for request, own in zip(requests, parts, strict=True)
        ]

    def _parts(self, request: Request) -> list[Part] | Exception:
        options, target = request.options, self.model.target
        if (options.probabilities or options.abstain) and target.link == "identity":
            return UsageError("`abstain` and `probabilities` need classes or tags. Leave them out for numbers.")
        if (options.probabilities or options.unfamiliar) and target.dense:
            return UsageError("Masks have neither `probabilities` nor `unfamiliar`. Leave them out.")
        try:
            if request.files:
                return self.reader.parts_of_files(list(request.files))
            return [self.reader.part_of_values(request.values)]
        except Exception as error:
            return _unreadable(error)

    def _response(self, request: Request, answers: Sequence[_Answer | Exception]) -> Json | Exception:
        predictions: list[Json] = []
        warnings: list[str] = []
        for answer in answers:
            if isinstance(answer, Exception):
                return type(answer)(request.as_sent(str(answer))) if isinstance(answer, UsageError) else answer
            predictions += answer.predictions
            warnings += map(request.as_sent, answer.warnings)
        for row in predictions if request.files else ():
            row["input"] = request.as_sent(row["input"])
        classes = {"classes": self.classes} if self.model.target.dense else {}
        return {"predictions": predictions} | classes | ({"warnings": warnings} if warnings else {})

    def _isolated(self, parts: list[Part], options: Options) -> Sequence[_Answer | Exception]:
        """Where a batch fails, its halves are tried, until the fault lies with one part."""
        try:
            return self._together(parts, options)
        except Exception as error:
            if len(parts) == 1:
                return [error]
        half = len(parts) // 2
        return [*self._isolated(parts[:half], options), *self._isolated(parts[half:], options)]

    def _together(self, parts: list[Part], options: Options) -> list[_Answer]:
        index, modality = self._read(parts), self.model.modality
        if index.problems:
            _refuse(find_problems(modality, index, trying=False))
        try:
            warned = self._warnings(index)
            rows = self._masks(index, options) if self.model.target.dense else self._rows(index, options)
        except UsageError:
            if len(parts) == 1:
                _refuse(find_problems(modality, index))
            raise
        if len(parts) == 1:
            return [_Answer(rows, warned)]
        edges = np.searchsorted(index.meta["part"].tolist(), range(len(parts) + 1)).tolist()
        return [
            _Answer(rows[own], self._own_warnings(index, own, part) if warned else [])
            for part, own in zip(parts, map(slice, edges, edges[1:]), strict=True)
        ]

    def _read(self, parts: list[Part]) -> Index:
        try:
            index = self.reader.read(parts)
        except Exception as error:
            raise _unreadable(error) from None
        check_samples(len(index))
        if not len(index):
            raise UsageError("There is nothing to predict. Send at least one sample.")
        return index

    def _warnings(self, index: Index) -> list[str]:
        found = [_sentence(problem) for problem in index.problems if not problem.fatal]
        return found + self.model.warnings(index)

    def _own_warnings(self, batch: Index, own: slice, part: Part) -> list[str]:
        """What the reader found is about the whole batch, so only then is the part read again."""
        return self._warnings(self._read([part]) if batch.problems else batch.take(own))

    def _rows(self, index: Index, options: Options) -> list[Json]:
        batches: list[Outputs] = []  # Copies, for which features that come on demand are read while uploads exist.
        result = predict(self.model, index, None, options.abstain, lambda batch: batches.append(replace(batch)))
        if len(failed := np.flatnonzero(np.isnan(result.answers).any(1))):
            raise UsageError(f"The model's output is no number for {result.inputs[failed[0]]}. Check its values.")
        columns = {"input": result.inputs, **result.columns}
        if "start" in columns:
            columns["start"] = list(map(json.loads, columns["start"]))
        if options.unfamiliar:
            order = np.concatenate([batch.rows for batch in batches]).argsort()
            columns["unfamiliar"] = np.concatenate([self._unfamiliar(batch) for batch in batches])[order]
        if options.probabilities:
            columns |= {f"p_{name}": each for name, each in zip(self.classes, result.answers.T, strict=True)}
        rows = list(replace(result, columns=columns).rows())
        self.metrics.count_answers(rows, batches)
        return rows

    def _unfamiliar(self, batch: Outputs) -> np.ndarray:
        return self.run.auditor.ranks(of_outputs(self.model, batch)).float().numpy()

    def _masks(self, index: Index, options: Options) -> list[Json]:
        masks = {}
        for row, mask in segment(self.model, index, options.abstain):
            palette_image(mask).save(file := io.BytesIO(), "PNG")
            self.metrics.count_mask(mask, self.classes)
            masks[row] = base64.b64encode(file.getvalue()).decode()
        return [{"input": name, "mask": masks[row]} for row, name in enumerate(index.meta["name"])]


def _checksum(run: OpenRun) -> str:
    """Of all the run's checksums. A run of format 1 has none, so its weights stand for it."""
    folder = run.folder
    return (
        read_json(folder.checksums)["checksum"] if folder.checksums.is_file() else digest(file_checksum(folder.model))
    )


def _sentence(problem: Problem) -> str:
    return f"{problem.where}: {problem.what} {problem.fix}"


def _refuse(problems: Sequence[Problem]) -> None:
    if fatal := [_sentence(problem) for problem in problems if problem.fatal]:
        raise UsageError("\n".join(fatal[:_NAMED] + [f"And {len(fatal) - _NAMED:,} more."] * (len(fatal) > _NAMED)))


def _unreadable(error: Exception) -> Exception:
    """Parsers raise errors of many types on odd input. A lack of memory or of disk space is the server's fault."""
    if isinstance(error, UsageError | MemoryError) or (isinstance(error, OSError) and error.errno):
        return error
    return UsageError(f"The inputs cannot be read: {cause(error)}. Check their format.")
