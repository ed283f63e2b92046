"""One thread does all the work, and takes together whatever arrived while it was busy."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_JOBS = 64
_LONGEST_WAIT_SECONDS = 0.01


class Batcher(Generic[Job, Result]):
    """`work` gives each job of a batch its result, or its own error.

    Clients that were just answered tend to come back at once, so a batch waits until it has as many jobs as were open
    at the end of the last one. It waits no longer than that one took, and a lone client never waits.
    """

    def __init__(self, work: Callable[[list[Job]], Sequence[Result | Exception]]) -> None:
        self._work, self._thread = work, ThreadPoolExecutor(1, "farshore-predict")
        self.waiting: deque[tuple[Job, asyncio.Future[Result]]] = deque()
        self.busy = False
        """Whether the thread is at work."""
        self._task: asyncio.Task[None] | None = None
        self._filled = asyncio.Event()
        self._expected, self._patience = 1, 0.0

    def submit(self, job: Job) -> asyncio.Future[Result]:
        future = asyncio.get_running_loop().create_future()
        self.waiting.append((job, future))
        if len(self.waiting) >= self._expected:
            self._filled.set()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run_batches())
        return future

    async def _run_batches(self) -> None:
        while self.waiting:
            if len(self.waiting) < self._expected:
                self._filled = asyncio.Event()
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._patience):
                        await self._filled.wait()
            taken = [self.waiting.popleft() for _ in range(min(len(self.waiting), _MOST_JOBS))]
            taken, started = [(job, future) for job, future in taken if not future.cancelled()], time.monotonic()
            results = await asyncio.wrap_future(self._thread.submit(self._results, [job for job, _ in taken]))
            self._expected = min(len(taken) + len(self.waiting), _MOST_JOBS)
            self._patience = min(time.monotonic() - started, _LONGEST_WAIT_SECONDS)
            for (_, future), result in zip(taken, results, strict=True):
                if future.cancelled():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)

    def _results(self, jobs: list[Job]) -> Sequence[Result | Exception]:
        self.busy = True
        try:
            return self._work(jobs)
        except Exception as error:
            return [error] * len(jobs)
        finally:
            self.busy = False
