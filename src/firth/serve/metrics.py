"""Counts and times for Prometheus, summed over all workers."""

import os

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

_BUCKETS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10


class Metrics:
    def __init__(self, shared: bool) -> None:
        """If `shared`, the workers' figures are in the files of PROMETHEUS_MULTIPROC_DIR."""
        own = self._registry = CollectorRegistry()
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

    def page(self) -> bytes:
        return generate_latest(self._registry)
