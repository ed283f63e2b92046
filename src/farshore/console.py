"""Notes, warnings and progress bars. All of them go to stderr."""

import logging
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("farshore")
_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_PLAIN_LINE_SECONDS = 20
_QUIET = ContextVar("quiet", default=False)
_SILENT = ContextVar("silent", default=False)
_TIMES: ContextVar[tuple[float, float | None]] = ContextVar("times", default=(math.inf, None))
"""By `time.monotonic`: when the work at hand must stop, and when the whole run is expected to end."""
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]|\r(?!\n)")


def printable(text: str) -> str:
    """Users' text for a terminal: characters that would steer it are spelled out, as in `\\x1b`."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        text = ("Warning: " if warning else "") + printable(record.getMessage())
        _stderr.print(text, style="yellow" if warning else None)


log.addHandler(_Handler())
log.addFilter(lambda record: not _SILENT.get() if record.levelno >= logging.WARNING else not _QUIET.get())
if log.level == logging.NOTSET:  # This module is imported late, after a host program has chosen its level.
    log.setLevel(logging.INFO)
log.propagate = False


@contextmanager
def quiet(on: bool = True) -> Iterator[None]:
    """Hide notes and progress, but not warnings, in this thread alone."""
    token = _QUIET.set(on)
    try:
        yield
    finally:
        _QUIET.reset(token)


@contextmanager
def silent(progress: bool = False) -> Iterator[None]:
    """Hide warnings too, and unless asked notes and progress: for fits that are only tried, and thrown away."""
    token = _SILENT.set(True)
    try:
        with quiet(_QUIET.get() or not progress):
            yield
    finally:
        _SILENT.reset(token)


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class OutOfTimeError(Exception):
    """The deadline of `scheduled` has passed."""


@contextmanager
def scheduled(deadline: float, run_left: float | None) -> Iterator[None]:
    """Progress in this block stops at the `deadline`, and shows the seconds that the whole run has left."""
    token = _TIMES.set((deadline, None if run_left is None else time.monotonic() + run_left))
    try:
        yield
    finally:
        _TIMES.reset(token)


def check_deadline() -> None:
    if time.monotonic() > _TIMES.get()[0]:
        raise OutOfTimeError


def _whole_run() -> str:
    left = (_TIMES.get()[1] or 0) - time.monotonic()
    return f" (about {duration(left)} for the whole run)" if left > 0 else ""


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield `advance(n)`. A terminal gets a bar with the time left; a log file gets a line now and then."""
    with _shown(title, total, done) as show:

        def advance(count: int) -> None:
            show(count)
            check_deadline()

        yield advance


@contextmanager
def _shown(title: str, total: int, done: int) -> Iterator[Callable[[int], None]]:
    if _QUIET.get() or not log.isEnabledFor(logging.INFO):
        yield lambda _: None
    elif _stderr.is_terminal:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.fields[run]}"),
        )
        with Progress(*columns, console=_stderr, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(printable(title), total=total, completed=done, run=_whole_run())
            yield lambda count: bar.update(task, advance=count, run=_whole_run())
    else:
        started = shown = time.monotonic()
        new = 0

        def advance(count: int) -> None:
            nonlocal new, shown
            new += count
            now = time.monotonic()
            if now - shown > _PLAIN_LINE_SECONDS and new:
                shown = now
                left = (now - started) / new * (total - done - new)
                log.info("%s: %d/%d, %s left%s", title, done + new, total, duration(left), _whole_run())

        yield advance


@contextmanager
def saying_once(*never: str) -> Iterator[None]:
    """Drop messages that were said before in this block, and those that end in one of `never`."""
    said: set[str] = set()

    def is_news(record: logging.LogRecord) -> bool:
        text = record.getMessage()
        news = text not in said and not text.endswith(never)
        said.add(text)
        return news

    log.addFilter(is_news)
    try:
        yield
    finally:
        log.removeFilter(is_news)
