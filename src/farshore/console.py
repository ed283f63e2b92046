"""Notes, warnings and progress bars. All of them go to stderr."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

log = logging.getLogger("farshore")
_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_PLAIN_LINE_SECONDS = 20


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        _stderr.print(("Warning: " if warning else "") + record.getMessage(), style="yellow" if warning else None)


log.addHandler(_Handler())
log.setLevel(logging.INFO)
log.propagate = False


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield `advance(n)`. A terminal gets a bar with the time left; a log file gets a line now and then."""
    if not log.isEnabledFor(logging.INFO):
        yield lambda _: None
    elif _stderr.is_terminal:
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
        )
        with Progress(*columns, console=_stderr, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(title, total=total, completed=done)
            yield lambda count: bar.advance(task, count)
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
                log.info("%s: %d/%d, %s left", title, done + new, total, duration(left))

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
