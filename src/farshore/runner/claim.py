"""Whether a run may use its folder: nothing in it is lost, and a resumed run is the same run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from farshore import modalities
from farshore.errors import UsageError, listing
from farshore.learners.resolve import nameable
from farshore.replacement import RESUMABLE, aside, recover
from farshore.settings import Settings
from farshore.storage.folder import FORMAT, Config, RunFolder

_MAY_CHANGE = ("device", "report", "figures", "tensorboard", "plugins", "domains", "splits", "time_limit")
"""Settings that do not change the result; paths are compared through the content that they lead to."""


def check_outside(out: Path, data: str | None, settings: Settings) -> None:
    for place in filter(None, (data, *settings.domains.values())):
        if out.resolve().is_relative_to(Path(place).resolve()):
            raise UsageError(f"--out {out} is inside the data, {place}, which is never written to. Put it elsewhere.")


def check_free(folder: RunFolder, resume: bool, overwrite: bool) -> None:
    out = folder.path
    if resume and overwrite:
        raise UsageError("--resume and --overwrite contradict each other. Give one.")
    if out.exists() and not out.is_dir():
        raise UsageError(f"--out {out} is a file. Give a folder.")
    recover(out)
    if not folder.contents():
        return
    try:
        folder.read_config()
    except UsageError as error:
        names = listing(path.name for path in folder.contents())
        raise UsageError(f"--out {out} holds {names}, which a run would replace. Choose another. ({error})") from None
    if resume and (target := working_folder(folder, resume)).read_config().version < FORMAT:
        state = "a finished run, which opens as it is" if target.finished else "an unfinished run"
        raise UsageError(
            f"--out {out} holds {state}. An earlier release wrote it, so this one cannot resume it. "
            "Use that release, choose another --out, or start anew with --overwrite."
        )
    if folder.finished and not (resume or overwrite):
        if RunFolder(aside(out)).config.is_file():
            raise UsageError(
                f"--out {out} holds a finished run and an unfinished replacement. "
                "Add --resume to continue that, or --overwrite to start it anew."
            )
        raise UsageError(f"--out {out} holds a finished run. Choose another folder, or add --overwrite to replace it.")
    if any(path.exists() for path in (folder.checkpoint.parent, folder.model)) and not (resume or overwrite):
        raise UsageError(f"--out {out} holds an unfinished run. Add --resume to continue it, or --overwrite.")


@contextmanager
def locked(out: Path, note: str = RESUMABLE) -> Iterator[None]:
    """Keep a second process out of a folder. `note` tells how to go on after a `KeyboardInterrupt`."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock = FileLock(out / ".lock", timeout=0).acquire()
    except Timeout:
        raise UsageError(f"Another process is writing to {out}. Wait for it, or choose another --out.") from None
    except OSError as error:
        raise UsageError(f"Cannot write to --out {out}: {error.strerror}. Choose another folder.") from None
    with lock:
        try:
            yield
        except KeyboardInterrupt as stop:
            stop.add_note(note)
            raise


def working_folder(folder: RunFolder, resume: bool) -> RunFolder:
    """Where a run trains: in its folder, or aside if it replaces a finished run there."""
    new = RunFolder(aside(folder.path))
    return new if folder.finished and (not resume or new.config.is_file()) else folder


def check_same(before: Config, now: Config, out: Path) -> None:
    if changes := differences(before, now):
        lines = "".join(f"\n  {change}" for change in changes)
        raise UsageError(f"Cannot resume {out}:{lines}\nUndo the change, or start anew with another --out.")


def differences(before: Config, now: Config) -> list[str]:
    return changed_settings(before.settings.model_dump(mode="json"), now.settings.model_dump(mode="json")) + [
        f"the {name} changed"
        for name in before.fingerprints | now.fingerprints
        if before.fingerprints.get(name) != now.fingerprints.get(name)
    ]


def changed_settings(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """A setting that was added after `before` was stored counts as having had its default."""
    old, new = _flat(before), _flat(now)
    old |= {name: _default(name) for name in new.keys() - old.keys() if new[name] == _default(name)}
    return [
        f"{name} was {old.get(name)!r} and is now {new.get(name)!r}"
        for name in old | new
        if old.get(name) != new.get(name) and name not in _MAY_CHANGE
    ]


def _default(name: str) -> Any:
    group, _, key = name.rpartition(".")
    owner = nameable().get(group) or (group in modalities.names() and modalities.find(group))
    options = owner.Options() if owner else Settings()
    return options.model_dump(mode="json", by_alias=True).get(key)


def _flat(settings: dict[str, Any]) -> dict[str, Any]:
    values = dict(settings)
    groups = values.pop("options", {})
    return values | {f"{group}.{name}": value for group, options in groups.items() for name, value in options.items()}
