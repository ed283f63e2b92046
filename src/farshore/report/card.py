"""A run's model card: `README.md`, in the format of the Hugging Face hub."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from farshore.console import log
from farshore.errors import listing
from farshore.files import digest, read_json, write_text
from farshore.inference.decisions import describe_guarantees
from farshore.replacement import is_aside
from farshore.report.run_page import score_warnings
from farshore.report.scoring import Scoring, marks
from farshore.report.summary import Table, describe_run, scores_by_label, scores_by_site
from farshore.report.words import markdown
from farshore.settings import Settings
from farshore.storage.folder import RunFolder

_NAMES = ("README.md", "MODEL_CARD.md")
"""The second is for a folder whose README is a user's."""
_SIGNATURE = "\n<!-- Written by farshore, which replaces this file only while it is unedited: {} -->\n"
_MOST_ROWS = 50
_HUB_TASKS = {
    ("image", "class"): "image-classification",
    ("image", "multilabel"): "image-classification",
    ("segmentation", "mask"): "image-segmentation",
    ("text", "class"): "text-classification",
    ("text", "multilabel"): "text-classification",
    ("audio", "class"): "audio-classification",
    ("audio", "multilabel"): "audio-classification",
    ("table", "class"): "tabular-classification",
    ("table", "multilabel"): "tabular-classification",
    ("table", "number"): "tabular-regression",
}
_KEPT = {
    "summaries": "It keeps no sample: only weights, summaries of five samples or more, and validation answers and "
    "labels without their inputs. That is not differential privacy.",
    "nothing": "It keeps no sample, and no summary for `audit` or `update`. That is not differential privacy.",
    "features": "**It keeps the features of some training samples.** `farshore strip` makes a copy without them.",
    "previews": "**It keeps pictures and features of some samples.** `farshore strip` makes a copy without them.",
}


def write_card(folder: RunFolder, metrics: dict[str, Any]) -> None:
    """A user's file is never replaced, nor one in the folder that this one will be swapped into."""
    destination = folder.path.parent if is_aside(folder.path) else folder.path
    name = next((each for each in _NAMES if _is_free(destination / each)), None)
    if name != _NAMES[0]:
        log.info("%s stays as it is.%s", _NAMES[0], f" The model card is {name}." if name else "")
    if name:
        settings, backbones = folder.read_config().settings, _backbones(folder)
        header = yaml.safe_dump(_metadata(metrics, backbones), sort_keys=False, allow_unicode=True)
        text = f"---\n{header}---\n\n" + "\n\n".join(_sections(folder, metrics, settings, backbones)) + "\n"
        text = text.encode(errors="backslashreplace").decode()
        write_text(folder.path / name, text + _SIGNATURE.format(digest(text)))


def _is_free(path: Path) -> bool:
    if not path.exists():
        return True
    text = path.read_text(encoding="utf-8", errors="replace") if path.is_file() else ""
    body = text.rpartition("\n<!--")[0]
    return text == body + _SIGNATURE.format(digest(body))


def _backbones(folder: RunFolder) -> list[dict[str, Any]]:
    """The `name`, `revision` and `licence` of each model from the hub."""
    members = (folder, *map(RunFolder, sorted(folder.members.glob("*"))))
    found = [read_json(path) for each in members if (path := each.preprocess / "pretrained.json").is_file()]
    return list({each["revision"]: each for each in found}.values())


def _metadata(metrics: dict[str, Any], backbones: list[dict[str, Any]]) -> dict[str, Any]:
    task = _HUB_TASKS.get((metrics["modality"], metrics["target_type"]), "other")
    results = [
        {
            "task": {"type": task},
            "dataset": {"name": name, "type": "private"},
            "metrics": [{"type": metrics["metric"], "value": score}],
        }
        for name, score in ({"validation": metrics["validation"]} | metrics["test"]).items()
    ]
    base_models = [each["name"] for each in backbones if each["name"]]
    return {
        "library_name": "farshore",
        "pipeline_tag": task,
        "tags": ["farshore", "domain-generalization", metrics["modality"]],
        **({"base_model": base_models} if base_models else {}),
        "model-index": [{"name": f"farshore {metrics['modality']} model", "results": results}],
    }


def _sections(
    folder: RunFolder, metrics: dict[str, Any], settings: Settings, backbones: list[dict[str, Any]]
) -> Iterator[str]:
    scoring, classes = Scoring.of(metrics), folder.read_classes()
    yield f"# A model for {metrics['modality']} data"
    yield markdown(f"{describe_run(_without_paths(metrics))}. Its outputs: {listing(classes, _MOST_ROWS)}.")
    yield '```python\nimport farshore\n\nrun = farshore.load("FOLDER or OWNER/NAME")\nrun.predict(inputs)\n```'
    yield "## Data"
    facts = {
        "Labeled domains": listing(metrics["labeled"], _MOST_ROWS),
        "Unlabeled domains": listing(metrics["unlabeled"], _MOST_ROWS),
        "Test domains": listing(metrics["test"], _MOST_ROWS),
        "Samples": ", ".join(f"{count:,} {role}" for role, count in metrics["samples"].items() if count),
        "Updated at a new site": (update := metrics.get("update")) and f"with {update.get('labeled', 0):,} labels",
    }
    yield "\n".join(f"- {name}: {markdown(value)}" for name, value in facts.items() if value)
    yield "## Scores"
    yield markdown(f"{scoring.meaning} Validation is on held-out samples of the labeled domains.")
    yield from map(_table, filter(None, (scores_by_site(metrics), scores_by_label(metrics))))
    yield "## Limits"
    limits = [
        *["Transfer was not measured: there was no test domain."] * (not metrics["test"]),
        *marks(metrics).values(),
        *score_warnings(metrics),
        *describe_guarantees(read_json(folder.calibration)),
    ]
    general = "These scores say little about another site. Check one with `farshore audit` before relying on the model."
    kept = _KEPT[settings.keep]
    if left := metrics.get("left_of_the_data"):
        kept = " ".join(["It comes from an older run, and **some traces of single samples are left.**", *left])
    yield "\n".join(f"- {each}" for each in (*map(markdown, limits), general, kept))
    yield "## Backbones and licences"
    if backbones:
        rows = [[each["name"] or "unknown", each["revision"], each["licence"] or "unknown"] for each in backbones]
        yield "The run holds the weights of these pretrained models, so their licences apply to it."
        yield _table((["model", "revision", "licence"], rows))
    elif "wrapped" not in metrics:
        backbone = markdown(_without_paths(metrics)["backbone"])
        yield f"The backbone is {backbone}. The run records no model from the hub, and so no licence of one."
    if wrapped := metrics.get("wrapped"):
        where = "The run holds it" if wrapped["stored"] else "The run does not hold it, so give it with `--model`"
        yield f"The wrapped model keeps its own licence. {where}."


def _without_paths(metrics: dict[str, Any]) -> dict[str, Any]:
    """A backbone from a folder is called by the folder's name."""
    backbone = Path(str(metrics["backbone"]))
    return metrics | {"backbone": backbone.name} if backbone.is_absolute() else metrics


def _table(table: Table) -> str:
    header, rows = table
    lines = [f"| {' | '.join(map(markdown, row))} |" for row in (header, *rows[:_MOST_ROWS])]
    lines.insert(1, "|:--|" + "--:|" * (len(header) - 1))
    return "\n".join(lines) + f"\n\nThese are {_MOST_ROWS} of {len(rows):,}." * (len(rows) > _MOST_ROWS)
