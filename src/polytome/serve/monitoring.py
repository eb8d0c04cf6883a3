"""Prometheus metrics."""

import collections
import functools

import numpy as np
import prometheus_client as prometheus

from polytome.decisions.thresholds import DECISIONS, Answers

_RECENT_ITEMS = 1000


class Monitor:
    def __init__(self, classes: np.ndarray):
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self._recent: collections.deque[int] = collections.deque(maxlen=_RECENT_ITEMS)
        self._requests = prometheus.Counter(
            "polytome_requests", "Answers to /predict.", ["status"], registry=registry
        )
        self._seconds = prometheus.Histogram(
            "polytome_request_seconds", "Time to answer.", registry=registry
        )
        decisions = prometheus.Counter(
            "polytome_decisions", "Items by decision.", ["decision"], registry=registry
        )
        predictions = prometheus.Counter(
            "polytome_predictions", "Items by class.", ["class"], registry=registry
        )
        about = f"Each decision's share of the last {_RECENT_ITEMS} items."
        shares = prometheus.Gauge("polytome_decision_share", about, ["decision"], registry=registry)
        self._decisions = [decisions.labels(name) for name in DECISIONS]
        self._predictions = [
            predictions.labels(str(name).encode(errors="replace").decode()) for name in classes
        ]
        for code, name in enumerate(DECISIONS):
            shares.labels(name).set_function(functools.partial(self._share, code))

    def _share(self, decision: int) -> float:
        return self._recent.count(decision) / max(1, len(self._recent))

    def saw(self, answers: Answers, readable: np.ndarray) -> None:
        decisions = answers.decision[readable].tolist()
        self._recent.extend(decisions)
        predictions = answers.prediction[readable].tolist()
        for counters, codes in ((self._decisions, decisions), (self._predictions, predictions)):
            for code, count in collections.Counter(codes).items():
                counters[code].inc(count)

    def answered(self, status: int, seconds: float) -> None:
        self._requests.labels(status).inc()
        self._seconds.observe(seconds)
