"""Uvicorn, with time limits on headers and on shutdown."""

import os
import socket
import sys
import time
from contextlib import suppress
from typing import Any

import uvicorn
from fastapi import FastAPI

from farshore.serving import limits


class Server(uvicorn.Server):
    """Uvicorn waits for a request's headers for ever, so stalled connections would use up the open files."""

    def __init__(self, app: FastAPI) -> None:
        quiet: dict[str, Any] = {"log_level": "warning", "access_log": False}
        super().__init__(uvicorn.Config(app, ws="none", timeout_graceful_shutdown=limits.SHUTDOWN_SECONDS, **quiet))
        self._idle_since: dict[Any, float] = {}

    async def on_tick(self, counter: int) -> bool:
        """Close the connections that have been without a whole request for too long."""
        now, before, self._idle_since = time.monotonic(), self._idle_since, {}
        for connection in list(self.server_state.connections):
            last: Any = getattr(connection, "cycle", None)
            if last is None or last.response_complete:
                self._idle_since[connection, last] = since = before.get((connection, last), now)
                if now - since > limits.SILENCE_SECONDS:
                    connection.transport.close()
        return await super().on_tick(counter)


def run_server(app: FastAPI, listener: socket.socket) -> None:
    """Until a signal stops it. Open requests then get `SHUTDOWN_SECONDS` to finish."""
    _allow_more_open_files()
    try:
        Server(app).run([listener])
    finally:
        if app.state.batcher.busy:  # A thread cannot be stopped, and Python would wait for it.
            print("Stopped during a prediction.", file=sys.stderr, flush=True)
            os._exit(130)


def _allow_more_open_files() -> None:
    """Each connection is one, and macOS allows 256 unless asked."""
    with suppress(ImportError, ValueError):
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if most == resource.RLIM_INFINITY else min(most, 10_240)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))
