"""Opening a run from the command line."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import farshore
from farshore.cli.options import keywords

if TYPE_CHECKING:
    from farshore.run import Run


def open_run(path: Path, flags: dict[str, Any]) -> tuple["Run", dict[str, Any]]:
    """The run, with `--plugin` and `--model` and on `--device`, and the other flags as keyword arguments."""
    from farshore.plugins import load_plugins

    given = keywords(flags)
    load_plugins(given.pop("plugins", ()))
    return farshore.load(path, device=given.pop("device", "auto"), model=given.pop("model", None)), given
