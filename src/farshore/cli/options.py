"""Flags that several commands share. Each has the name of the setting that it fills."""

import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from farshore.errors import UsageError

Command = TypeVar("Command", bound=Callable[..., None])
Data = Annotated[Path | None, typer.Argument(help="A folder or a table; see docs/data.md.", show_default=False)]
RunPath = Annotated[Path, typer.Argument(help="A run's folder.", show_default=False)]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Adapt = Annotated[
    str | None, typer.Option(metavar="auto|adabn|tent", help="First adapt a copy of the model to the inputs.")
]
Resume = Annotated[bool, typer.Option("--resume", help="Continue what is in --out.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what is in --out.")]


def _flag(name: str, kind: Any, metavar: str | None, text: str) -> inspect.Parameter:
    option = typer.Option(f"--{name.replace('_', '-')}", metavar=metavar, help=text, show_default=False)
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind | None, option]
    )


ENCODING = [_flag("encoding", str, "NAME", "The encoding of text files that are not Unicode, such as cp1252.")]
ROWS = [
    _flag("text_column", str, "A[,B]", "The columns that hold text."),
    _flag("id_column", str, "NAME", "A column that names each row."),
    _flag("ignore_columns", str, "A[,B]", "Columns to leave out."),
    _flag("sheet", str, "NAME", "The sheet of a workbook."),
    *ENCODING,
    _flag("missing", list[str], "COLUMN=VALUE", "A placeholder for a missing value; repeat for more."),
    _flag("bands", str, "4,3,2", "The bands or pages of each image to read, counted from 1."),
    _flag("recording_column", str, "NAME", "In a long table of readings, the column that names each recording."),
    _flag("window", int, "N", "Cut recordings into samples of this many readings."),
    _flag("stride", int, "N", "Start a window every N readings; by default --window."),
    _flag("skip_bad", bool, None, "Go on without unreadable samples."),
]
LAYOUT = [
    _flag("domain", list[str], "NAME=PATH", "A domain that lives elsewhere; repeat for more."),
    _flag("splits", str, "DIR", "A folder of shipped split lists."),
    _flag("modality", str, "KIND", "Such as image, text, table, series or audio; detected if left out."),
    _flag("target_type", str, "class|multilabel|number", "What a label is; detected if left out."),
    _flag("domain_column", str, "NAME", "The column of domains, if not 'domain'."),
    _flag("label_column", str, "NAME", "The column of labels, if not 'label'."),
    _flag("group_column", str, "NAME", "Keep each value's rows on one side of the validation split."),
    _flag("group_regex", str, "REGEX", "Keep files with the same match on one side of the validation split."),
    _flag("rename", list[str], "OLD=NEW", "Rename or join classes; repeat for more."),
    _flag("classes", str, "A,B|shared", "Keep only these classes."),
    *ROWS,
]
ROLES = [
    _flag("labeled", list[str], "A[,B]", "Domains to train on with their labels."),
    _flag("unlabeled", list[str], "C[,D]", "Domains to train on without labels."),
    _flag("test", list[str], "E[,F]", "Domains to score; by default all others with labels."),
]
DEVICE = [_flag("device", str, "auto|cpu|cuda|mps", "Where to compute.")]
PLUGIN = [_flag("plugin", list[str], "FILE.py", "A file that registers methods; repeat for more.")]
MODEL = [_flag("model", str, "FILE.py:NAME", "For a run that wraps a Python object: that object.")]
SET = [_flag("set", list[str], "KEY=VALUE", "Any setting, such as lr=0.01 or mad.heads=7; see docs/settings.md.")]
MIN_RECALL = [_flag("min_recall", list[str], "CLASS=0.9", "Set a threshold that gives this recall; repeat for more.")]
TRAINING = [
    _flag("effort", str, "fast|standard|thorough", "How many models auto tries."),
    _flag("time_limit", float, "SECONDS", "For each run of auto, which keeps the best that it has by then."),
    _flag("backbone", str, "ID", "A timm or Hugging Face id, a local folder or a built-in."),
    _flag("tune", str, "head|last|lora|all", "How much of the backbone trains."),
    _flag("epochs", int, "N", "Passes over the labeled data."),
    _flag("batch_size", int, "N", "Labeled samples in a step."),
    _flag("image_size", int, "N", "The side of an image or crop, in pixels."),
    _flag("seed", int, "N", "Fixes the split and every random draw; 0 by default."),
    _flag("metric", str, "NAME", "accuracy, balanced-accuracy, auroc or f1; for numbers mae, rmse or r2."),
    *MIN_RECALL,
    *DEVICE,
    _flag("devices", int, "N", "Processes that train one run together."),
    *PLUGIN,
    _flag("recipe", str, "NAME|FILE", "Settings to start from; see `farshore recipes`."),
    *SET,
    _flag("curves", bool, None, "After training, draw learning curves on every domain."),
    _flag("tensorboard", bool, None, "Also log to TensorBoard."),
]


def with_flags(*groups: list[inspect.Parameter]) -> Callable[[Command], Command]:
    """Give a command these flags; they arrive in its `**flags`. One that takes a run also gets `--model`."""

    def add(command: Command) -> Command:
        own = [each for each in inspect.signature(command).parameters.values() if each.kind is not each.VAR_KEYWORD]
        flags = [flag for group in groups for flag in group] + MODEL * any(each.annotation is RunPath for each in own)
        command.__signature__ = inspect.Signature([*own, *flags])  # type: ignore[attr-defined]
        return command

    return add


def pairs(flag: str, items: Iterable[str] | None) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items or ():
        key, equals, value = item.partition("=")
        if not (key.strip() and equals):
            raise UsageError(f"{flag} takes NAME=VALUE, not '{item}'.")
        if flag != "--set" and found.get(key.strip(), value) != value:
            raise UsageError(f"{flag} gives '{key}' twice. Give it once.")
        found[key.strip()] = value
    return found


def _share(text: str) -> float:
    try:
        return float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise UsageError(f"--min-recall takes CLASS=SHARE, such as sick=0.9, and '{text}' is no number.") from None


def setting_value(text: str) -> Any:
    """Lists and mappings are YAML. Anything else stays text until its setting's type is known."""
    if not text.startswith(("[", "{")) and text != "null":
        return text
    import yaml

    try:
        return yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError):
        raise UsageError(
            f"Cannot read the value {text[:80]}. Write a list as [1, 2] and a mapping as {{a: 1}}."
        ) from None


def keywords(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as the library's keyword arguments."""
    given = {name: value for name, value in flags.items() if value not in (None, [])}
    for role in given.keys() & {"labeled", "unlabeled", "test"}:
        given[role] = ",".join(given[role])
    if "domain" in given:
        given["domains"] = pairs("--domain", given.pop("domain"))
    if "rename" in given:
        given["rename"] = pairs("--rename", given["rename"])
    if "min_recall" in given:
        given["min_recall"] = {
            name: _share(value) for name, value in pairs("--min-recall", given["min_recall"]).items()
        }
    if "missing" in given:
        placeholders: dict[str, list[str]] = {}
        for item in given["missing"]:
            ((column, value),) = pairs("--missing", [item]).items()
            placeholders.setdefault(column, []).append(value)
        given["missing"] = placeholders
    if "plugin" in given:
        given["plugins"] = given.pop("plugin")
    if "set" in given:
        given["set"] = {key: setting_value(value) for key, value in pairs("--set", given["set"]).items()}
    return given
