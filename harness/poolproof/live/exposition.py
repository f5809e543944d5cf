"""A result as Prometheus metrics, in a file or on a Pushgateway."""

import time
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from prometheus_client import CollectorRegistry, Gauge, push_to_gateway, write_to_textfile
from prometheus_client.exposition import basic_auth_handler

from poolproof.history.result import EXIT_CODES, Result
from poolproof.live.addresses import public_url
from poolproof.live.diagnose import DIAGNOSES
from poolproof.live.samples import Unreadable

_PUSH_TIMEOUT = 5
_GAUGES = {
    "oldest_transaction_seconds": "Age of the oldest transaction in scope.",
    "oldest_idle_transaction_seconds": "Age of the oldest one that waits for its client.",
    "oldest_snapshot_transactions": "Age of the server's oldest snapshot, in transactions.",
    "free_connections": "Fewest connections that ordinary roles could still open.",
    "usable_connections": "max_connections less the reserved ones.",
    "bystander_wait_seconds": "Median time that the bystander took.",
    "pool_pending": "Median number of requests waiting in the service's pool.",
    "pgbouncer_wait_seconds": "Median of the longest wait in PgBouncer's queue.",
}


def write_metrics(result: Result, labels: dict[str, str], path: Path) -> None:
    try:
        write_to_textfile(str(path), _registry(result, labels))
    except OSError as error:
        raise Unreadable(f"The metrics were not written to {path}: {error.strerror}.") from None


def push_metrics(result: Result, labels: dict[str, str], url: str) -> None:
    parts = urlsplit(url)
    user, password = (text and unquote(text) for text in (parts.username, parts.password))

    def handler(**request: Any) -> Any:
        return basic_auth_handler(**request, username=user, password=password)

    try:
        registry = _registry(result, {})
        push_to_gateway(public_url(url), "poolproof", registry, labels, _PUSH_TIMEOUT, handler)
    except (OSError, HTTPException) as error:
        raise Unreadable(f"The metrics were not pushed to {public_url(url)}: {error}.") from None


def _registry(result: Result, labels: dict[str, str]) -> CollectorRegistry:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, value: float) -> None:
        metric = Gauge(f"poolproof_{name}", meaning, list(labels), registry=registry)
        (metric.labels(**labels) if labels else metric).set(value)

    def gauges(name: str, meaning: str, label: str, values: dict[str, float]) -> None:
        metric = Gauge(f"poolproof_{name}", meaning, [*labels, label], registry=registry)
        for key, value in values.items():
            metric.labels(*labels.values(), key).set(value)

    gauge("probe_timestamp_seconds", "When the window ended.", time.time())
    verdicts = {str(name): float(name == result.verdict) for name in EXIT_CODES}
    gauges("verdict", "1 for the window's verdict.", "verdict", verdicts)
    diagnoses = {name: float(name == result.diagnosis) for name in DIAGNOSES}
    gauges("diagnosis", "1 for the window's diagnosis.", "diagnosis", diagnoses)
    if sessions := result.measures.get("sessions"):
        gauges("sessions", "Sessions in scope when the window ended.", "state", sessions)
    for name, meaning in _GAUGES.items():
        if name in result.measures:
            gauge(name, meaning, result.measures[name])
    return registry
