"""A copy of a run without the samples that it keeps."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from farshore.errors import UsageError
from farshore.files import write_json
from farshore.modalities.stripping import strip_preprocessing
from farshore.replacement import replacing
from farshore.report import finish_run
from farshore.report.analysis import Analysis
from farshore.report.privacy import NOTE, SAMPLE_PARTS, describe_skipped, without_samples
from farshore.run.opened import OpenRun
from farshore.sites.reference import ReferenceSummary
from farshore.storage.folder import RunFolder
from farshore.storage.tensor_file import load_tensors

_SUMMARIZED_PARTS = ("numbers", "tags", "tsne", "frequency", "curves", "reliability")


def strip_run(run: OpenRun, out: Path) -> dict[str, list[str]]:
    """Write the copy, which answers as the run does, and say what was `removed` and what is `left` of the data."""
    old = run.folder
    if out.resolve().is_relative_to(old.path.resolve()):
        raise UsageError(f"--out {out} is inside the run, which stays as it is. Choose another folder.")
    if out.is_file() or RunFolder(out).contents():
        raise UsageError(f"--out {out} is taken. Choose a new folder.")
    keep = "nothing" if run.config.settings.keep == "nothing" else "summaries"
    settings, summary = (
        run.config.settings.model_copy(update={"keep": keep}),
        ReferenceSummary.load(old, run.model.target),
    )
    metrics = run.metrics | {"skipped": describe_skipped(run.metrics.get("skipped", []), None, settings)}
    with replacing(out) as path:
        new = RunFolder(path)
        for own in filter(Path.exists, (old.model, old.frozen, old.log, old.preprocess, old.members)):
            if own.is_dir():
                shutil.copytree(own, path / own.name, ignore=shutil.ignore_patterns(old.samples.name, ".*"))
            else:
                shutil.copyfile(own, path / own.name)
        if run.config.version == 1:  # It reads its inputs in a way of its own, and has no `keep`.
            shutil.copyfile(old.config, new.config)
        else:
            new.write_config(replace(run.config, settings=settings))
            write_json(new.predictor, _with_keep(old.read_predictor(), keep))
        left = metrics["left_of_the_data"] = _strip_model(new, run.metrics.get("left_of_the_data", []))
        if summary:
            summary.save(new)
        removed = _strip_analysis(Analysis(old), Analysis(new))
        finish_run(new, metrics, settings)
    if old.samples.is_file():
        removed.insert(0, "the features, labels and previews of single samples; a summary takes their place")
    if old.snapshots.is_dir() or old.checkpoint.parent.is_dir():
        removed.append("weights from earlier in training")
    return {"removed": removed, "left": left}


def _with_keep(description: Any, keep: str) -> Any:
    """A predictor's description, in which each model has settings of its own."""
    if isinstance(description, list):
        return [_with_keep(each, keep) for each in description]
    if not isinstance(description, dict):
        return description
    return {
        key: value | {"keep": keep} if key == "settings" else _with_keep(value, keep)
        for key, value in description.items()
    }


def _strip_analysis(old: Analysis, new: Analysis) -> list[str]:
    """Copy only the parts that are known to be free of samples."""
    new.path.mkdir()
    if old.confusions.is_file():
        shutil.copyfile(old.confusions, new.confusions)
    for name in _SUMMARIZED_PARTS:
        if (part := old.read(name)) is not None:
            new.write(name, without_samples(name, part))
    dropped = [name for name in SAMPLE_PARTS if old.read(name) is not None]
    new.write("notes", dict.fromkeys([*dropped, *(old.read("notes") or {}).keys() & SAMPLE_PARTS], NOTE))
    mapped = "domains" in (old.read("tsne") or {})
    return ["the report's samples, and their places on its map of features"] if dropped or mapped else []


def _strip_model(run: RunFolder, known: list[str]) -> list[str]:
    """Returns what cannot go without changing the answers, after what an earlier `strip` has found."""
    left = list(known)
    for folder in (run, *map(RunFolder, sorted(run.members.glob("*")))):
        left += strip_preprocessing(folder.preprocess)
        weights = load_tensors(folder.model) if folder.model.is_file() else {}
        if count := sum(len(value) for name, value in weights.items() if name.endswith(".anchors")):
            left.append(
                f"The model holds the features of the {count:,} samples that update learned from, and so does an "
                "export. To be rid of them, strip the parent run and update that again."
            )
    return list(dict.fromkeys(left))
