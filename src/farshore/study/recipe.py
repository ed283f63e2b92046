"""A recipe: settings, the study that they belong to, and the scores that were published for it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from farshore.data.yaml_file import read_yaml
from farshore.errors import UsageError, unknown
from farshore.recipes import shipped
from farshore.settings import Names, Options, Settings, merge, parse

_REDUCED_SUFFIX = "-reduced"
_Percent = Annotated[float, Field(ge=0, le=100)]


class Design(Options):
    """What a study adds to the settings of its runs."""

    protocol: str | None = None
    methods: Names = ()
    seeds: int = Field(3, ge=1, le=1000)
    tasks: tuple[str, ...] = ()
    grid: dict[str, Any] = Field(default_factory=dict)


class Published(Options):
    source: str
    columns: tuple[str, ...]
    """Names of tasks, or `mean`."""
    scores: dict[str, tuple[_Percent | None, ...] | _Percent]
    """For each row, a score in each column, or the mean alone."""

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if any(isinstance(row, tuple) and len(row) != len(self.columns) for row in self.scores.values()):
            raise ValueError("each row needs a score, or null, for each column")
        return self

    def cells(self, row: str) -> dict[str, float]:
        """As fractions, by column."""
        scores = self.scores[row]
        pairs = zip(self.columns, scores, strict=True) if isinstance(scores, tuple) else [("mean", scores)]
        return {column: round(score / 100, 6) for column, score in pairs if score is not None}


class Notes(Options):
    """The keys of a recipe that are not settings."""

    description: str = ""
    data: str | None = None
    spellings: dict[str, Names] = Field(default_factory=dict)
    """Other names that a domain goes by."""


@dataclass(frozen=True)
class Recipe:
    settings: dict[str, Any]
    design: Design
    published: Published | None
    notes: Notes


def names() -> list[str]:
    return [name + twin for name in shipped() if not name.startswith("_") for twin in ("", _REDUCED_SUFFIX)]


def load_recipe(source: str | os.PathLike[str] | None) -> Recipe:
    """A shipped recipe, a recipe file or a run's `config.yaml`. `None` gives one that sets nothing."""
    body = {} if source is None else flatten(os.fspath(source))
    try:
        design = parse(Design, _section(body, "study"), "study.")
        published = _section(body, "published")
        notes = parse(Notes, {key: body.pop(key) for key in Notes.model_fields if key in body})
        parse(Settings, settings := merge(body))
        return Recipe(settings, design, parse(Published, published, "published.") if published else None, notes)
    except UsageError as error:
        raise UsageError(f"In the recipe {source}: {error}") from None


def flatten(source: str) -> dict[str, Any]:
    """A recipe with all that it inherits written out."""
    body = _inherit(source, Path(), ())
    return {key: value for key, value in body.items() if key not in ("reduced", "format", "fingerprints")}


def _inherit(source: str, folder: Path, children: tuple[str, ...]) -> dict[str, Any]:
    if source in shipped():
        body = dict(shipped()[source])
    elif source in names():
        full = _inherit(source.removesuffix(_REDUCED_SUFFIX), folder, children)
        twin = _overlay(full, _section(full, "reduced"))
        if published := twin.get("published"):
            twin["published"] = published | {"source": f"{published['source']}; at the full settings, not these"}
        return twin | {"description": f"{full['description']} Reduced for a CPU."}
    elif (path := folder / Path(source).expanduser()).is_file():
        source, folder, body = str(path.resolve()), path.parent, read_yaml(path)
    elif path.suffix in (".yaml", ".yml") or path.is_dir():
        raise UsageError(f"The recipe {path} is not a file. Give a YAML file, or a name from `farshore recipes`.")
    else:
        raise unknown("recipe", source, names())
    if source in children:
        raise UsageError(f"The recipe {source} extends itself. Remove that `extends`.")
    groups = merge({"options": _section(body, "options")})["options"]
    body |= {f"{group}.{name}": value for group, options in groups.items() for name, value in options.items()}
    parents = body.pop("extends", None) or []
    inherited: dict[str, Any] = {}
    for parent in parents if isinstance(parents, list) else [parents]:
        inherited = _overlay(inherited, _inherit(str(parent), folder, (*children, source)))
    return _overlay(inherited, body)


def _overlay(below: Mapping[str, Any], above: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings join key by key, but published scores never mix. Anything else is replaced."""
    joined = dict(below)
    for key, value in above.items():
        both = isinstance(value, Mapping) and isinstance(joined.get(key), Mapping)
        joined[key] = _overlay(joined[key], value) if both and key != "published" else value
    return joined


def _section(body: dict[str, Any], key: str) -> dict[str, Any]:
    section = body.pop(key, None) or {}
    if not isinstance(section, dict):
        raise UsageError(f"`{key}` must map names to values, not be {section!r}. See docs/recipes.md.")
    return section
