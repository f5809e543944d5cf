"""What the service measures of itself."""

import time
from collections import deque
from contextvars import ContextVar
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from shop.database import Database
from shop.errors import TIMEOUTS

KEPT_ACQUIRES = 100_000
BUCKETS = [round(0.0001 * 2 ** (step / 2), 6) for step in range(32)]  # 0.1 ms to 4.6 s

current_route: ContextVar[str] = ContextVar("current_route")


class Metrics:
    def __init__(self, database: Database) -> None:
        self.registry = registry = CollectorRegistry()
        self.requests = Counter(
            "http_requests", "Requests answered", ["route", "status"], registry=registry
        )
        self.timeouts = Counter(
            "db_timeouts", "Confirmed timeouts, by kind", ["kind"], registry=registry
        )
        for kind in ("checkout", *TIMEOUTS.values()):
            self.timeouts.labels(kind)  # a series that starts at zero shows its first rise
        for name, about, read in (
            ("max", "The most connections that the pool opens", database.pool.get_max_size),
            ("size", "Connections open", database.pool.get_size),
            ("in_use", "Connections checked out", lambda: database.in_use),
            ("waiting", "Requests waiting for a connection", lambda: database.waiting),
        ):
            Gauge(f"db_pool_{name}", about, registry=registry).set_function(read)
        self.acquire_seconds = Histogram(
            "db_pool_acquire_seconds", "Waits for a connection", buckets=BUCKETS, registry=registry
        )
        self.acquires: deque[dict[str, Any]] = deque(maxlen=KEPT_ACQUIRES)
        database.on_acquire = self.acquired

    def acquired(self, seconds: float) -> None:
        self.acquire_seconds.observe(seconds)
        self.acquires.append(
            {"at": time.time() - seconds, "seconds": seconds, "route": current_route.get()}
        )
