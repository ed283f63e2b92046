"""One thread does all the work, and takes together whatever arrived while it was busy."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_JOBS = 64


class Batcher(Generic[Job, Result]):
    """No job waits for company. `work` gives each job of a batch its result, or its own error."""

    def __init__(self, work: Callable[[list[Job]], Sequence[Result | Exception]]) -> None:
        self._work = work
        self._waiting: deque[tuple[Job, Future[Result]]] = deque()
        self._thread = ThreadPoolExecutor(1, "farshore-predict")

    def submit(self, job: Job) -> Future[Result]:
        future: Future[Result] = Future()
        self._waiting.append((job, future))
        self._thread.submit(self._run_batch)
        return future

    def _run_batch(self) -> None:
        taken = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_JOBS))]
        taken = [(job, future) for job, future in taken if future.set_running_or_notify_cancel()]
        try:
            results = self._work([job for job, _ in taken]) if taken else []
        except Exception as error:
            results = [error] * len(taken)
        for (_, future), result in zip(taken, results, strict=True):
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
