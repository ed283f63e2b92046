"""The command that takes a file of labels, written so that it runs as printed, from any folder."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from farshore.plugins import loaded_files

_ONLY_FOR_DATA = (
    *("splits", "modality", "target_type", "domain_column", "label_column"),
    *("group_column", "group_regex", "rename", "classes", "domains"),
)
"""Settings whose flags `audit` has and `update` lacks."""


def as_command(*words: Any) -> str:
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["farshore", *map(str, words)])


def opening(model: Any) -> dict[str, Any]:
    """The settings without which a run does not open. `model` is what it was loaded with."""
    return {"plugins": loaded_files(), "model": os.path.abspath(model) if isinstance(model, str) else None}


def flags(settings: Mapping[str, Any]) -> Iterator[str]:
    for name, value in settings.items():
        flag = "--" + {"domains": "domain", "plugins": "plugin"}.get(name, name).replace("_", "-")
        if isinstance(value, Mapping):
            for key, values in value.items():
                yield from (f"{flag}={key}={each}" for each in (values if isinstance(values, list) else [values]))
        elif value is True:
            yield flag
        elif isinstance(value, list | tuple):
            yield from (f"{flag}={each}" for each in (value if name == "plugins" else [",".join(map(str, value))]))
        elif value is not None and value is not False:
            yield f"{flag}={value}"


def update_command(run: Path, labels: Path, settings: Mapping[str, Any]) -> str:
    names = (run.with_name(f"{run.name}-updated{f'-{number}' if number > 1 else ''}") for number in count(1))
    settings = {name: value for name, value in settings.items() if name not in _ONLY_FOR_DATA}
    out = next(name for name in names if not name.exists())
    return as_command("update", run, "--labels", labels, *flags(settings), "--out", out)


def audit_command(run: Path, labels: Path, data: list[str], sources: list[str], settings: Mapping[str, Any]) -> str:
    """`data` is DATA, if the site is one of its domains. Several `sources` are read from the labels' own file."""
    if len(sources) == 1:
        data = ["--domain", f"{Path(sources[0]).stem.replace('=', '-').strip() or 'site'}={sources[0]}"]
    out = labels.with_name(f"{labels.stem}-audit")
    return as_command("audit", run, *data, "--labels", labels, *flags(settings), "--out", out)
