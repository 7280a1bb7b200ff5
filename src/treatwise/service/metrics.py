"""Counts and timings of requests, in Prometheus's format. No label names a patient or a user."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter(
            "treatwise_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self._seconds = Histogram(
            "treatwise_request_seconds", "Time to answer.", ["route"], registry=registry
        )
        self._stale = Gauge(
            "treatwise_model_stale", "1 while newer files cannot be loaded.", ["version"], registry=registry
        )

    def count(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, str(status)).inc()
        self._seconds.labels(route).observe(seconds)

    def text(self, version: str, stale: bool) -> bytes:
        self._stale.clear()
        self._stale.labels(version).set(stale)
        return generate_latest(self._registry)
