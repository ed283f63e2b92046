"""Ctrl-C and SIGTERM during training wait for the step to end, so that a checkpoint can be saved."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def deferred_stop(*, forward: bool = False) -> Iterator[threading.Event]:
    """Yield an event that the first signal sets; a second Ctrl-C stops at once.

    With `forward`, child processes are asked to stop too.
    """
    stop = threading.Event()
    if threading.current_thread() is not threading.main_thread():
        yield stop
        return

    def handle(number: int, _: object) -> None:
        if stop.is_set() and number == signal.SIGINT and multiprocessing.parent_process() is None:
            raise KeyboardInterrupt
        stop.set()
        for child in multiprocessing.active_children() if forward else ():
            if child.pid:
                os.kill(child.pid, signal.SIGTERM)

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
