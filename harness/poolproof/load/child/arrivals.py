"""Open-loop arrivals: each is sent when it is due, however many are still unanswered."""

import heapq
import random
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

import gevent
from gevent.queue import Empty, Queue
from locust.env import Environment

from poolproof.config import placeholders
from poolproof.config.request import Request
from poolproof.load.child.clerk import Clerk
from poolproof.load.child.client import Client
from poolproof.load.protocol import BEFORE, BYSTANDER, UNSENT, Order, Script, Sheet
from poolproof.load.schedule import due_times

MOST_IN_FLIGHT = 5000
SHEET_SECONDS = 0.1
LONGEST_BATCH = 100  # arrivals started before replies get their turn


@dataclass(eq=False, slots=True)
class _Flight:
    phase: int
    name: str
    due: float
    sent: float = 0.0


class Arrivals:
    """One process's share of the traffic."""

    def __init__(
        self, environment: Environment, script: Script, node: str, send: Callable[[Sheet], None]
    ) -> None:
        self.orders: Queue[Order] = Queue()
        self._send, self._poisson, self._clerk = send, script["poisson"], Clerk(node)
        self._fire: Callable[..., None] = environment.events.request.fire
        self._client = Client(script["url"], script["headers"], script["timeout"], MOST_IN_FLIGHT)
        self._streams = {
            name: [Request.model_validate(request) for request in requests]
            for name, requests in script["streams"].items()
        }
        self._runner = environment.runner
        self._flights: set[_Flight] = set()
        environment.events.request.add_listener(self._clerk.on_request)  # type: ignore[no-untyped-call]

    def serve(self) -> None:
        """Follow the orders, up to the last."""
        self._report()
        order = self.orders.get()
        while not order["last"]:
            self._clerk.phase = order["phase"]
            if order["users"]:
                self._clerk.users_phase = order["phase"]
            order = self._follow(order)
        for flight in self._flights:
            self._record(flight, "still in flight at the end")
        self._flights.clear()
        self._report(last=True)

    def _follow(self, order: Order) -> Order:
        began = monotonic()
        streams = [
            due_times(name, rate, began, self._poisson, name in order["at_once"], random.Random())
            for name, rate in order["rates"].items()
            if rate
        ]
        schedule = heapq.merge(*streams)
        due, name = next(schedule, (float("inf"), ""))
        next_sheet = began + SHEET_SECONDS / 4  # the harness is waiting to hear of the last phase
        while True:
            now = monotonic()
            for _ in range(LONGEST_BATCH):
                if due > now:
                    break
                self._start(_Flight(order["phase"], name, due), order)
                due, name = next(schedule)
            if now >= next_sheet:
                self._report()
                next_sheet = now + SHEET_SECONDS
            try:
                following: Order = self.orders.get(timeout=max(min(due, next_sheet) - now, 0.0001))
            except Empty:
                continue
            while due <= now:  # what we were too slow for must not vanish
                self._record(_Flight(order["phase"], name, due), UNSENT)
                due, name = next(schedule)
            self._report()
            return following

    def _start(self, flight: _Flight, order: Order) -> None:
        if len(self._flights) >= MOST_IN_FLIGHT:
            self._record(flight, UNSENT)
        else:
            self._flights.add(flight)
            gevent.spawn_raw(self._fly, flight, order)

    def _fly(self, flight: _Flight, order: Order) -> None:
        name, requests = flight.name, self._streams[flight.name]
        values, cookies = {"case": placeholders.token(), **order["values"]}, dict(order["cookies"])
        lag = monotonic() - flight.due
        self._clerk.lags[flight.phase].add(lag)
        try:
            for request in requests:
                flight.name = name if request is requests[-1] else name + BEFORE
                flight.sent = monotonic()
                flight.due = flight.sent - lag  # a later step is due when the one before it ends
                failure = self._client.send(request, values, cookies)
                self._record(flight, failure)
                if failure:
                    break
        finally:
            self._flights.discard(flight)

    def _record(self, flight: _Flight, failure: str) -> None:
        now = monotonic()
        if flight.name == BYSTANDER:
            self._clerk.bystanders.append((flight.phase, flight.due, flight.sent, now, not failure))
        self._fire(
            request_type="poolproof",
            name=flight.name,
            response_time=(now - flight.due) * 1000,
            response_length=0,
            response=None,
            exception=RuntimeError(failure) if failure else None,
            context={},
            poolproof_phase=flight.phase,
        )

    def _report(self, last: bool = False) -> None:
        flying = {flight.phase for flight in self._flights}
        if self._runner and self._runner.user_greenlets:  # each ends its task before it stops
            flying.add(self._clerk.users_phase)
        self._send(self._clerk.sheet(flying, last))
