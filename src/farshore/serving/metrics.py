"""What `GET /metrics` tells Prometheus. It holds counts, and never an input."""

import threading
from collections import Counter as Tally
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, Summary, generate_latest

from farshore.predictors import Outputs

UNFAMILIAR = 0.95
"""An input counts as unfamiliar above this score, as one in twenty does where nothing has changed."""
_RECENT_INPUTS = 1000
_SCORED_AT_ONCE, _LONGEST_DELAY_SECONDS = 512, 1.0
_LATENCIES = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    """`score` gives each sample of a batch its `unfamiliar`.

    That costs as much for one sample as for hundreds, so outputs are put by for up to a second and scored together.
    """

    def __init__(self, score: Callable[[Outputs], np.ndarray]) -> None:
        self._score, self._registry = score, CollectorRegistry()
        own: dict[str, Any] = {"namespace": "farshore", "registry": self._registry}
        ProcessCollector(registry=self._registry)
        self._requests = Counter("requests", "Requests to /predict, by HTTP status.", ["status"], **own)
        self._seconds = Histogram("request_seconds", "The latency of /predict.", buckets=_LATENCIES, **own)
        self._inputs = Counter("inputs", "Inputs that were answered.", **own)
        self._answers = Counter("answers", "Answers by class or tag; empty where none was given.", ["label"], **own)
        self._confidence = Summary("confidence", "The confidence of the answers.", **own)
        self._value = Summary("value", "The numbers that were answered.", **own)
        self._unfamiliar = Counter("unfamiliar_inputs", f"Inputs whose `unfamiliar` is above {UNFAMILIAR}.", **own)
        self._share = Gauge("unfamiliar_share", f"Their share of the last {_RECENT_INPUTS:,} inputs.", **own)
        self._recent: deque[bool] = deque(maxlen=_RECENT_INPUTS)
        self._unscored: list[Outputs] = []
        self._lock = threading.Lock()

    def count_request(self, status: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._seconds.observe(seconds)

    def count_answers(self, rows: Sequence[dict[str, Any]], batches: Sequence[Outputs]) -> None:
        self._inputs.inc(len(rows))
        labels = (row["label"] or "" for row in rows if "label" in row)
        for label, count in Tally(
            tag for each in labels for tag in ([each] if isinstance(each, str) else each)
        ).items():
            self._answers.labels(label).inc(count)
        for name, summary in ("confidence", self._confidence), ("value", self._value):
            for row in rows if name in rows[0] else ():
                summary.observe(row[name])
        with self._lock:
            if not self._unscored:
                timer = threading.Timer(_LONGEST_DELAY_SECONDS, self._score_waiting)
                timer.daemon = True
                timer.start()
            self._unscored += batches
            full = sum(len(batch.rows) for batch in self._unscored) >= _SCORED_AT_ONCE
        if full:
            self._score_waiting()

    def count_mask(self, mask: np.ndarray, classes: Sequence[str]) -> None:
        """A mask is one answer, shared among the classes by their pixels."""
        self._inputs.inc()
        for name, pixels in zip(classes, np.bincount(mask.ravel(), minlength=len(classes)), strict=False):
            self._answers.labels(name).inc(pixels / mask.size)

    def _score_waiting(self) -> None:
        with self._lock:
            batches, self._unscored = self._unscored, []
            if batches:
                unfamiliar = self._score(Outputs.in_order(batches)) > UNFAMILIAR
                self._unfamiliar.inc(int(unfamiliar.sum()))
                self._recent.extend(unfamiliar.tolist())
                self._share.set(sum(self._recent) / len(self._recent))

    def exposition(self) -> bytes:
        self._score_waiting()
        return generate_latest(self._registry)
