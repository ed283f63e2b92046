"""The papers' settings as YAML: a file for each paper, which maps names to recipes."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml


@cache
def shipped() -> dict[str, dict[str, Any]]:
    """As written, before inheritance. A name that starts with `_` is only there to be extended."""
    files = sorted(Path(__file__).parent.glob("*.yaml"))
    return {name: body for path in files for name, body in yaml.safe_load(path.read_bytes()).items()}
