"""The files of a study, and whether a command may go on in them."""

import json
from pathlib import Path
from typing import Any

import yaml

from farshore.errors import UsageError, listing
from farshore.files import write_text
from farshore.learners.resolve import AUTO
from farshore.methods.combine import parts
from farshore.replacement import aside
from farshore.runner.claim import changed_settings
from farshore.storage.folder import FORMAT


class StudyFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.plan = path / "study.yaml"
        self.metrics = path / "metrics.json"
        self.tables = [path / f"table.{kind}" for kind in ("csv", "md", "tex")]
        self.shared = path / "shared"
        self.results = [self.metrics, *self.tables, path / "report.html", path / "figures"]

    @property
    def replacement(self) -> "StudyFolder":
        """Where a study that will replace this one lies until it has finished."""
        return StudyFolder(aside(self.path))

    def place_for(self, record: dict[str, Any], overwrite: bool) -> tuple["StudyFolder", bool]:
        """The folder in which the study with this plan works, and whether it starts anew there."""
        if (before := self.read_plan()) is None:
            return self, True
        if (begun := self.replacement.read_plan()) and not is_outdated(begun) and not _changes(begun, record):
            return self.replacement, False
        if overwrite:
            return self.replacement, True
        if changes := _changes(before, record):
            lines = "".join(f"\n  {change}" for change in changes)
            raise UsageError(
                f"--out {self.path} holds another study:{lines}\n"
                "Undo the change, choose another --out, or add --overwrite."
            )
        return self, False

    def contents(self) -> list[Path]:
        """What exists of a study's own files, in an order in which removing them can be interrupted."""
        return [path for path in (*self.results, self.path / "runs", self.shared, self.plan) if path.exists()]

    def read_plan(self) -> dict[str, Any] | None:
        """`None` for a folder that is free. One whose files a study would replace is refused."""
        if self.path.exists() and not self.path.is_dir():
            raise UsageError(f"--out {self.path} is a file. Give a folder.")
        if not (contents := self.contents()):
            return None
        try:
            record = yaml.safe_load(self.plan.read_bytes())
        except (OSError, yaml.YAMLError, RecursionError):
            record = None
        if isinstance(record, dict) and isinstance(version := record.get("format"), int) and version > FORMAT:
            raise UsageError(f"{self.path} has format {version}, and this release reads up to {FORMAT}. Upgrade it.")
        needed = ("variants", "tasks", "settings", "fingerprints")
        if not (isinstance(record, dict) and all(isinstance(record.get(part), dict) for part in needed)):
            names = listing(path.name for path in contents)
            raise UsageError(f"--out {self.path} is not a study, and holds {names}. Choose another folder.")
        if record.get("format") == 1:  # Its `auto` was one small model.
            record["settings"] |= {"effort": "fast"}
        return record

    def write_plan(self, record: dict[str, Any]) -> None:
        plain = json.loads(json.dumps({"format": FORMAT, **record}))  # Shared lists would become YAML aliases.
        write_text(self.plan, yaml.safe_dump(plain, sort_keys=False, allow_unicode=True))


def is_outdated(record: dict[str, Any]) -> bool:
    """Whether an earlier release began the study. Its runs do not compare with runs made by this one."""
    return record.get("format") != FORMAT


def stored_effort(before: dict[str, Any] | None) -> str | None:
    """That of a stored study's `auto`, which a command that names none goes on with."""
    return before["settings"].get("effort") if before and _has_auto(before) else None


def _has_auto(record: dict[str, Any]) -> bool:
    return any(AUTO in parts(variant["method"]) for variant in record["variants"].values())


def _changes(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """A study may gain seeds, methods, grid values and tasks. Nothing that it has may change or go."""
    old, new = ({"protocol": each.get("protocol"), **each["settings"]} for each in (before, now))
    # While `auto` was the only method, no backbone or tuning mode was fixed for methods that may join it.
    old |= {name: new[name] for name in now["left_to_auto"] if old.get(name) == AUTO}
    if not _has_auto(before):
        old["effort"] = new["effort"]
    if is_outdated(before):
        old |= {name: new[name] for name in ("keep", "validation_fraction")}  # Their defaults were others.
    changes = changed_settings(old, new)
    for kind in ("seeds", "variants", "tasks"):
        if gone := [name for name in before.get(kind, ()) if name not in now[kind]]:
            changes.append(f"the {kind} no longer include {listing(gone)}")
    changes += [
        f"the task {name} was {task} and is now {now['tasks'][name]}"
        for name, task in before["tasks"].items()
        if now["tasks"].get(name, task) != task
    ]
    changes += [
        f"the {name} changed"
        for name, value in before["fingerprints"].items()
        if now["fingerprints"].get(name, value) != value
    ]
    return changes
