"""The files that a table lists, where they lie in a folder near it and not beside it."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from farshore.data.encoding import printable
from farshore.errors import UsageError

_DEPTH = 3
_MOST_FOLDERS = 5000


def _folders(root: str) -> Iterator[tuple[str, list[str]]]:
    """The nearest folders below `root`, each with the names of its files."""
    waiting = deque([(root, 0)])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder, depth = waiting.popleft()
        _, below, files = next(os.walk(folder), ("", [], []))
        yield folder, files
        inner = sorted(name for name in below if depth < _DEPTH and not name.startswith((".", "__MACOSX")))
        waiting.extend((os.path.join(folder, name), depth + 1) for name in inner)


def _ending(name: str) -> str:
    return os.sep + os.path.normpath(name.replace("\\", "/"))


def find_nearby(names: Sequence[str], folder: Path) -> dict[str, str]:
    """The path of each name that ends the path of a file below `folder`, or else below its parent.

    Nothing is found unless most names are, since a few may match the files of another data set.
    """
    wanted: dict[str, list[str]] = {}
    for name in (names := list(dict.fromkeys(names))):
        wanted.setdefault(os.path.basename(_ending(name)), []).append(name)
    for root in (os.path.abspath(folder), os.path.abspath(folder / os.pardir)):
        found: dict[str, list[str]] = {}
        for place, files in _folders(root):
            for file in wanted.keys() & files:
                path = os.path.join(place, file)
                for name in (name for name in wanted[file] if path.endswith(_ending(name))):
                    found.setdefault(name, []).append(path)
        if 2 * len(found) > len(names):
            return {name: _only(name, paths) for name, paths in found.items()}
    return {}


def _only(name: str, paths: list[str]) -> str:
    if other := next((path for path in paths[1:] if not os.path.samefile(path, paths[0])), None):
        raise UsageError(
            f"The listed file '{name}' is not beside its table, and could be {printable(paths[0])} or "
            f"{printable(other)}. Write each file's path from the table's folder."
        )
    return paths[0]
