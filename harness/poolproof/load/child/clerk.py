"""Counts one process's requests, from Locust's request event, and hands them over in sheets."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from time import process_time
from typing import Any

from poolproof.load.histogram import Histogram
from poolproof.load.protocol import Entry, Sheet

MOST_NAMES = 50  # a locustfile may name each URL apart


@dataclass
class _Count:
    latency: Histogram = field(default_factory=Histogram)
    longest: float = 0.0
    succeeded: int = 0
    seconds: float = 0.0
    failures: Counter[str] = field(default_factory=Counter)


class Clerk:
    def __init__(self, node: str) -> None:
        self.node, self.phase = node, -1
        self.users_phase = 0  # the latest in which a locustfile's users were to run
        self.lags: dict[int, Histogram] = defaultdict(Histogram)
        self.bystanders: list[tuple[int, float, float, float, bool]] = []
        self._counts: dict[tuple[int, str], _Count] = defaultdict(_Count)
        self._names: set[str] = set()

    def on_request(
        self,
        request_type: str,
        name: str,
        response_time: float | None,
        exception: object = None,
        response: Any = None,
        poolproof_phase: int | None = None,
        **_: object,
    ) -> None:
        phase, failure = poolproof_phase, str(exception or "")
        if phase is None:  # a locustfile's. Its queries and error texts may hold secrets.
            phase, name = self.users_phase, f"{request_type} {str(name).partition('?')[0]}"
            if len(self._names) < MOST_NAMES:
                self._names.add(name)
            name = name if name in self._names else "other requests"
            if exception:
                status = getattr(response, "status_code", None)
                failure = f"status {status}" if status else type(exception).__name__
        count, seconds = self._counts[phase, name], (response_time or 0) / 1000
        count.latency.add(seconds)
        count.seconds += seconds
        count.longest = max(count.longest, seconds)
        if failure:
            count.failures[failure] += 1
        else:
            count.succeeded += 1

    def sheet(self, flying: set[int], last: bool) -> Sheet:
        entries = [
            Entry(
                phase=phase,
                name=name,
                latency=count.latency.encode(),
                longest=count.longest,
                succeeded=count.succeeded,
                seconds=count.seconds,
                failures=dict(count.failures),
            )
            for (phase, name), count in self._counts.items()
        ]
        lags = [(phase, lag.encode()) for phase, lag in self.lags.items()]
        bystanders, self.bystanders = self.bystanders, []
        self._counts.clear()
        self.lags.clear()
        return Sheet(
            node=self.node,
            phase=self.phase,
            flying=sorted(flying),
            entries=entries,
            lags=lags,
            bystanders=bystanders,
            cpu=process_time(),
            last=last,
        )
