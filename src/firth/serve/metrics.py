"""Counts and times for Prometheus, summed over all workers."""

import os
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from firth.job.verbs import Measure

_BUCKETS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10


class Metrics:
    def __init__(self, shared: bool) -> None:
        """If `shared`, the workers' figures are in the files of PROMETHEUS_MULTIPROC_DIR."""
        own = self._own = self._registry = CollectorRegistry()
        self._families: dict[str, Any] = {}
        self._requests = Counter(
            "firth_requests", "Requests answered.", ["route", "status"], registry=own
        )
        self._seconds = Histogram(
            "firth_request_seconds", "Time to answer.", ["route"], buckets=_BUCKETS, registry=own
        )
        self._texts = Counter("firth_texts", "Texts answered.", ["route"], registry=own)
        if shared:
            self._registry = CollectorRegistry()
            MultiProcessCollector(self._registry, os.environ["PROMETHEUS_MULTIPROC_DIR"])

    def request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._seconds.labels(route).observe(seconds)

    def texts(self, route: str, count: int) -> None:
        self._texts.labels(route).inc(count)

    def expect(self, measures: dict[Measure, float]) -> None:
        for measure, value in measures.items():
            self._series(Gauge, f"expected_{measure.name}", measure, multiprocess_mode="max").set(
                value
            )

    def count(self, measures: dict[Measure, float]) -> None:
        for measure, amount in measures.items():
            self._series(Counter, measure.name, measure).inc(amount)

    def _series(self, kind: Any, name: str, measure: Measure, **settings: str) -> Any:
        if name not in self._families:
            labels = [] if measure.label is None else ["label"]
            self._families[name] = kind(
                f"firth_{name}", measure.help, labels, registry=self._own, **settings
            )
        if measure.label is None:
            return self._families[name]
        return self._families[name].labels(measure.label.encode(errors="replace").decode())

    def page(self) -> bytes:
        return generate_latest(self._registry)
