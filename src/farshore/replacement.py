"""Replacing several files as one: they are written aside, in a folder within their destination, and then swapped in.

One rename marks that folder as ready. Until then the old files are untouched; from then on `recover` can finish the
swap, whatever stopped it. Files that are neither replaced nor named as outdated stay.
"""

import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from farshore.errors import UsageError
from farshore.files import PARTIAL, read_json, remove, write_json

RESUMABLE = "Repeat the call with resume=True to go on."
"""The note on a `KeyboardInterrupt` that leaves work to resume."""
_READY = ".farshore-ready"
_OUTDATED, _LOCK = ".outdated.json", ".swap-lock"


def aside(folder: Path) -> Path:
    """Where long work that will replace the contents of `folder` lies, until it is given to `swap_in`."""
    return folder / ".replacement"


def is_aside(folder: Path) -> bool:
    """Whether it is from `aside` or `replacing`."""
    return folder == aside(folder.parent) or folder.name.endswith(PARTIAL)


@contextmanager
def replacing(folder: Path, outdated: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield an empty folder. If the block succeeds, what it holds moves into `folder`; if not, it is removed."""
    recover(folder)
    new = folder / f".{uuid.uuid4().hex[:12]}{PARTIAL}"
    new.mkdir(parents=True)
    try:
        yield new
        swap_in(new, outdated)
    finally:
        shutil.rmtree(new, ignore_errors=True)


def swap_in(new: Path, outdated: Iterable[Path] = ()) -> None:
    """Move all that `new` holds into its parent, after removing the parent's `outdated` files and folders."""
    write_json(new / _OUTDATED, [path.name for path in outdated])
    try:
        new.replace(new.with_name(new.name + _READY))
        recover(new.parent)
    except KeyboardInterrupt:
        recover(new.parent)
        raise


def recover(folder: Path) -> None:
    """Finish any swap that was cut short. Call it before reading or writing a folder that may have been replaced."""
    for ready in folder.glob(f".*{_READY}"):
        if ready.is_symlink():
            continue
        try:
            lock = FileLock(ready / _LOCK).acquire()
        except PermissionError:
            raise UsageError(f"A replacement of {folder} was cut short. Open it once with write access.") from None
        with lock:
            if (listed := ready / _OUTDATED).is_file():
                names = read_json(listed)
                remove([path for path in folder.iterdir() if path.name in names and not _both_files(path, ready)])
                listed.unlink()
            for path in sorted(ready.glob("*")):
                if path.name != _LOCK:
                    _move(path, folder / path.name)
        shutil.rmtree(ready, ignore_errors=True)


def _both_files(old: Path, ready: Path) -> bool:
    """A file is replaced by a rename, so that it is never absent."""
    return old.is_file() and (ready / old.name).is_file()


def _move(source: Path, target: Path) -> None:
    if target.is_symlink():
        target.unlink()
    if target.is_dir() and source.is_dir() and not source.is_symlink():
        for path in sorted(source.iterdir()):
            _move(path, target / path.name)
    else:
        source.replace(target)
