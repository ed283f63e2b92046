"""Every setting of a run, typed. `None` means that the data type's default applies."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from farshore.errors import UsageError, unknown

Tune = Literal["head", "last", "lora", "all"]
Schedule = Literal["cosine", "constant", "poly", "step"]
TUNES: tuple[Tune, ...] = ("head", "last", "all")
"""The modes that methods declare. One that acts under `all` acts under `lora` too."""


def _text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _names(value: Any) -> Any:
    value = _text(value)
    if isinstance(value, str | int):
        return tuple(name.strip() for name in str(value).split(",") if name.strip())
    return value


def _codec(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError("no such text encoding is known; give one such as cp1252, cp1251, gbk or shift_jis") from None
    return name


Text = Annotated[str, BeforeValidator(_text)]
Names = Annotated[tuple[Text, ...], BeforeValidator(_names)]


class Options(BaseModel):
    """A group of typed options: a method's, a data type's or the run's."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


class DataSettings(Options):
    """How files become an index."""

    modality: str | None = None
    """The kind of data, when it should not be detected."""
    target_type: str | None = None
    """What a label is, when it should not be detected: `class`, `multilabel` or `number`."""
    domains: dict[str, Text] = Field(default_factory=dict)
    """Domains that live in other places: name to path."""
    splits: Text | None = None
    """A folder of shipped split lists."""
    domain_column: str | None = None
    """The column of domains, if it is not called `domain`."""
    label_column: str | None = None
    """The column of labels, if it is not called `label`."""
    text_column: Names = ()
    """The columns that hold text, if not `text`."""
    id_column: str | None = None
    """A column that names each row and is no feature."""
    ignore_columns: Names = ()
    """Columns to leave out."""
    group_column: str | None = None
    """Rows that share this column's value stay on one side of the validation split."""
    group_regex: str | None = None
    """Files whose paths give the same match stay on one side of the validation split."""
    sheet: str | None = None
    """The sheet of a workbook."""
    encoding: Annotated[str, AfterValidator(_codec)] | None = None
    """The encoding of text files that are not Unicode, such as `cp1252`."""
    missing: dict[str, Names] = Field(default_factory=dict)
    """Placeholders that stand for a missing value: column to values."""
    bands: Names = ()
    """The bands or pages of each image to read, counted from 1."""
    recording_column: str | None = None
    """In a long table of readings, the column that names each recording."""
    window: int | None = Field(None, ge=2)
    """Cut recordings into samples of this many readings."""
    stride: int | None = Field(None, ge=1)
    """A window starts every so many readings; by default `window`."""
    rename: dict[str, str] = Field(default_factory=dict)
    """Classes to rename or join: old name to new."""
    classes: Names = ()
    """Keep only these classes; `shared` keeps those that every labeled and test domain has."""
    skip_bad: bool = False
    """Go on without unreadable samples, and record them."""


class Settings(DataSettings):
    """One run."""

    labeled: Names = ()
    """Domains whose labels are trained on."""
    unlabeled: Names = ()
    """Domains whose samples are trained on without their labels."""
    test: Names | None = None
    """Domains to score; by default every other one with labels."""
    validation_fraction: float | None = Field(None, gt=0, lt=1)
    """The share of the labeled domains held out for validation. Without it, networks hold out 0.1, and others none."""
    method: str = "auto"
    """A method, or several joined by `+`."""
    effort: Literal["fast", "standard", "thorough"] | None = None
    """How many models `auto` tries: `standard`, or `fast` where the other settings describe a model."""
    time_limit: float | None = Field(None, gt=0)
    """Seconds for a run of `auto`, which then keeps the best of the models that it could finish."""
    plugins: Names = ()
    """Python files that register methods, learners, targets or data types."""
    backbone: Text | None = None
    """A timm or Hugging Face id, a local folder or a built-in."""
    tune: Tune | None = None
    """How much of the backbone trains."""
    image_size: int | None = Field(None, ge=8, le=4096)
    """The side of an image, or of a segmentation crop, in pixels."""
    epochs: int | None = Field(None, ge=1)
    """Passes over the labeled data."""
    batch_size: int | None = Field(None, ge=2)
    """Labeled samples in a step, over all devices."""
    optimizer: Literal["adamw", "sgd"] | None = None
    """SGD has momentum 0.9."""
    lr: float | None = Field(None, gt=0)
    """The learning rate of everything but the backbone."""
    backbone_lr_scale: float | None = Field(None, ge=0)
    """The backbone's learning rate as a multiple of `lr`."""
    weight_decay: float | None = Field(None, ge=0)
    """Weight decay; decoupled under AdamW."""
    schedule: Schedule | None = None
    """How the learning rate falls; `step` cuts it tenfold at 80% of a stage."""
    warmup: float | None = Field(None, ge=0, lt=1)
    """The share of a stage over which the learning rate rises."""
    class_balance: float | None = Field(None, ge=0, le=1)
    """Classes weigh in the loss as their count to minus this power; 1 under balanced accuracy."""
    metric: str | None = None
    """What selects the checkpoint and what the scores are."""
    min_recall: dict[str, float] = Field(default_factory=dict)
    """Class or tag to the recall that its threshold must give, with 95% confidence."""
    selection: Literal["validation", "oracle"] = "validation"
    """For studies only: `oracle` scores each test domain at the checkpoint that is best on it, as some papers do."""
    adapt: str | None = None
    """For studies only: score each test domain after adapting a copy of the model to its inputs."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Fixes the split, the initial weights and every random draw."""
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    """Where to compute."""
    devices: int = Field(1, ge=1)
    """Processes that train the run together."""
    precision: Literal["auto", "32", "bf16", "16"] = "auto"
    """Of training and of frozen features; `auto` chooses by what the device has."""
    report: bool = True
    """Write `report.html`, and the figures behind it."""
    keep: Literal["summaries", "features", "previews", "nothing"] = "summaries"
    """What the run keeps of its data: `summaries` hold no sample; `features` and `previews` add some."""
    curves: bool = False
    """Keep a snapshot at each validation, and draw curves on all domains after training."""
    figures: Names = ()
    """Costly figures to add to the report."""
    tensorboard: bool = False
    """Also log to TensorBoard."""
    options: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """The options of methods and of the data type, under their names."""


AnyOptions = TypeVar("AnyOptions", bound=Options)


def parse(model: type[AnyOptions], values: Mapping[str, Any], prefix: str = "") -> AnyOptions:
    """Validate `values`; a fault becomes an error that names the key as users type it."""
    known = [field.alias or name for name, field in model.model_fields.items()]
    for key in values:
        if key not in known:
            raise unknown("setting", f"{prefix}{key}", (prefix + name for name in known))
    try:
        return model.model_validate(dict(values))
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = prefix + ".".join(map(str, fault["loc"]))
            flag = "" if prefix else f" (--{key.replace('_', '-')} or --set {key})"
            faults.append(f"Bad value {fault['input']!r} for {key}{flag}: {fault['msg']}.")
        raise UsageError("\n".join(faults)) from None


def merge(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Join layers of settings, later ones winning. `mad.heads` goes under `options`; `None` sets nothing."""
    merged: dict[str, Any] = {"options": {}}
    for layer in layers:
        for key, value in layer.items():
            group, dot, name = str(key).partition(".")
            if dot:
                merged["options"].setdefault(group, {})[name.replace("-", "_")] = value
            elif key == "options" and isinstance(value, Mapping):
                for group, options in value.items():
                    if not isinstance(options, Mapping):
                        raise UsageError(f"options.{group} must map names to values, not be {options!r}.")
                    merged["options"].setdefault(group, {}).update(options)
            elif value is not None:
                merged[group.replace("-", "_")] = value
    return merged
