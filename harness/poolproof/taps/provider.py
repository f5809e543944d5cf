"""The provider stub: plays outside HTTP services, keeps their ledger, and can hold any call."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from functools import partial
from time import monotonic
from typing import Any, Literal

from aiohttp import web

from poolproof.config import placeholders
from poolproof.config.providers import Provider, Route
from poolproof.history.events import Call, Source
from poolproof.taps import forwarding, routes, sockets
from poolproof.taps.journal import Journal, Trap, first_match
from poolproof.taps.ledger import Key, Ledger, Reply, Webhook

MAX_BODY = 100_000_000
_NEVER_BEGAN = (400, 401, 409, 429)  # refusals, which a key does not remember
_FAILURES = {
    402: routes.error_reply(402, "card_error", "card_declined"),
    429: routes.error_reply(429, "rate_limit_error", "rate_limit"),
    500: routes.error_reply(500, "api_error", "internal_error"),
}
Decision = Literal["release", "reset", "garble"] | int


class HeldCall:
    """A call that has not been answered. Each method but `take_effect` decides its answer."""

    def __init__(
        self, stub: ProviderStub, call: Call, route: Route | None, request: web.BaseRequest
    ) -> None:
        self.call = call
        self.decision: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        self.described: dict[str, Any] = {}
        self.body = b""
        self.claimed: Key | None = None
        self.settled: Reply | None = (
            None  # what the key dictates, which outranks an injected status
        )
        self._stub, self._route, self._request = stub, route, request
        self._effect: asyncio.Task[Reply] | None = None
        self._outcome: Reply | None = None  # the provider's own answer

    @property
    def waiting(self) -> bool:
        """Whether it is still held, and the caller is still there for it."""
        return not self.decision.done()

    def take_effect(self) -> asyncio.Future[Reply]:
        """Do what was asked, once, without answering yet."""
        self._effect = self._effect or asyncio.create_task(self._perform())
        return self._effect

    def release(self) -> None:
        self._decide("release")

    def fail(self, status: Literal[402, 429, 500]) -> None:
        self._decide(status)

    def reset(self) -> None:
        self._decide("reset")

    def garble(self) -> None:
        self._decide("garble")

    def _decide(self, decision: Decision) -> None:
        if self.waiting:
            self.decision.set_result(decision)

    async def answer(self) -> Reply | None:
        decision = await self.decision
        if self._effect or decision in ("release", "garble"):
            reply = await asyncio.shield(self.take_effect())
        if decision == "reset":
            return None
        if decision == "release":
            return reply
        if decision == "garble":
            return reply._replace(body=reply.body[: len(reply.body) // 2] + b"\xff<html>")
        # What began to execute is stored, failure or not; a 429 or an early 500 never began.
        if self.claimed and (decision == 402 or (decision == 500 and self._effect)):
            self.claimed.stored = _FAILURES[decision]
        return self.settled or _FAILURES[decision]

    def end(self) -> None:
        """The caller has its answer or has left, so the key is no longer in use."""
        self.decision.cancel()
        claimed, keys = self.claimed, self._stub.ledger.keys
        if not claimed or claimed.stored:
            return
        if self._effect and not self._effect.done():
            self._effect.add_done_callback(lambda _: self.end())
        elif self._outcome and self._outcome.status not in _NEVER_BEGAN:
            claimed.stored = self._outcome
        elif keys.get(name := (self.call.provider, self.call.key or "")) is claimed:
            del keys[name]

    async def _perform(self) -> Reply:
        if self.settled:
            return self.settled
        stub, call, route = self._stub, self.call, self._route
        values = {**stub.values(call.source), **placeholders.fresh(), "request": self.described}
        if forward := stub.providers[call.provider].forward:
            reply = await forwarding.relay(str(forward), self._request, self.body)
            if not reply:
                stub.problems.add(f"providers.{call.provider}.forward: the mock did not answer")
                return routes.error_reply(502, "api_error", "the_mock_did_not_answer")
        elif route:
            if route.lookup:
                values["matches"] = stub.look_up(call.provider, route, self.described)
            try:
                reply = routes.reply(route, values)
            except KeyError as name:
                stub.problems.add(f"the reply to {call.route} needs {name}, which has no value yet")
                return routes.error_reply(500, "api_error", "placeholder_without_value")
        else:
            stub.problems.add(f"no route of providers.{call.provider} matches {call.route}")
            return routes.error_reply(404, "invalid_request_error", "no_such_route")
        self._outcome = reply
        if route and call.ledger and call.reference is not None and reply.status < 400:
            call.took_effect, values["reply"] = True, None
            with contextlib.suppress(ValueError, RecursionError):
                values["reply"] = json.loads(reply.body)
            stub.ledger.enter(call.ledger, call.reference, values["reply"])
            if route.webhook:
                stub.ledger.webhooks.append(Webhook(route.webhook, values))
            stub.journal.changed()
        return reply


class ProviderStub:
    def __init__(self, journal: Journal, providers: Mapping[str, Provider], host: str) -> None:
        self.journal, self.providers = journal, providers
        self.ledger = Ledger()
        self.traps: list[Trap[Call, HeldCall]] = []
        self.in_flight: list[HeldCall] = []
        self.delay = 0.0
        self.problems: set[str] = set()  # calls that the config does not provide for
        self.known: dict[Source, dict[str, Any]] = {}  # placeholders for replies
        self._host = host
        self._listeners: list[sockets.Listener] = []
        self._servers: list[web.Server] = []

    def values(self, source: Source) -> Mapping[str, Any]:
        return self.known.get(source, {})

    async def listen(self, provider: str, source: Source) -> int:
        """Each caller has its own port, so that a call's source is never a guess."""
        server = web.Server(
            partial(self._handle, provider, source), handler_cancellation=True, access_log=None
        )
        listener = sockets.Listener(self._host, server)
        self._servers.append(server)
        self._listeners.append(listener)
        await listener.open()
        return listener.port

    def lift(self) -> None:
        self.traps.clear()
        self.delay = 0
        for held in self.in_flight:
            held.release()

    def close(self) -> None:
        for listener in self._listeners:
            listener.close()
        for server in self._servers:
            for handler in server.connections:
                handler.force_close()

    def look_up(self, provider: str, route: Route, described: Mapping[str, Any]) -> list[Any]:
        written = {r.ledger or provider for r in self.providers[provider].routes if r.effect}
        wanted = route.ledger or provider
        reference = routes.reference(route.lookup or "", described) or ""
        ledgers = [wanted] if route.ledger or wanted in written else sorted(written)
        return [reply for ledger in ledgers for reply in self.ledger.matches(ledger, reference)]

    async def _handle(
        self, name: str, source: Source, request: web.BaseRequest
    ) -> web.StreamResponse:
        provider = self.providers[name]
        route, params = routes.find(provider, request)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await request.clone(client_max_size=MAX_BODY).read()
        call = Call(source, name, routes.label(route, request), monotonic())
        call.key = request.headers.get(provider.idempotency_header)
        held = HeldCall(self, call, route, request)
        held.body, held.described = body, routes.describe(request, body, params)
        if route and route.effect:
            call.ledger = route.ledger or name
            call.reference = routes.reference(route.effect, held.described)
            if call.reference is None:
                self.problems.add(f'effect = "{route.effect}" finds nothing in {call.route}')
            self._use_key(held)
        self.journal.history.calls.append(call)
        self.in_flight.append(held)
        try:
            if trap := first_match(self.traps, call):
                trap.spring(held)
            elif self.delay:
                asyncio.get_running_loop().call_later(self.delay, held.release)
            else:
                held.release()
            self.journal.changed()
            if not (reply := await held.answer()):
                sockets.reset(request.transport)
                raise asyncio.CancelledError
            call.status = reply.status
            return web.Response(status=reply.status, body=reply.body, headers=reply.headers)
        finally:
            held.end()
            call.done = monotonic()
            self.in_flight.remove(held)
            self.journal.changed()

    def _use_key(self, held: HeldCall) -> None:
        call, described = held.call, held.described
        if not call.key:
            return
        content = described["json"] or described["form"] or held.body
        asked = (described["method"], described["path"], described["query"], content)
        key = self.ledger.keys.get((call.provider, call.key))
        if not key:
            held.claimed = self.ledger.keys[call.provider, call.key] = Key(asked)
        elif key.request != asked:
            held.settled = routes.error_reply(400, "idempotency_error", "parameters_differ")
        elif key.stored:
            headers = {**key.stored.headers, "idempotent-replayed": "true"}
            held.settled = key.stored._replace(headers=headers)
        else:
            held.settled = routes.error_reply(
                409, "invalid_request_error", "idempotency_key_in_use"
            )
