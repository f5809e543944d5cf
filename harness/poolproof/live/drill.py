"""Send one request that fails mid-transaction, and see that the service cleans up after it."""

import asyncio
import time
from base64 import b64encode
from urllib.parse import urlsplit

from poolproof.config.request import Request
from poolproof.history.findings import Finding, finding
from poolproof.live.evidence import describe, statement
from poolproof.live.lasting import lasting_time
from poolproof.live.pools import PAUSED, Episode
from poolproof.live.samples import Sample, Session, Unreadable, Visit
from poolproof.live.server import FAILURES, Server
from poolproof.live.service import visit
from poolproof.live.settings import Settings

_BETWEEN_LOOKS = 0.1


async def drill(server: Server, settings: Settings, url: str, request: Request) -> Finding | None:
    """Raise Unreadable if the request did not do what was promised, so that nothing is proved."""
    origin = time.monotonic()

    async def look() -> tuple[Sample, list[Session]]:
        try:
            sample = await server.sample(origin)
        except FAILURES as error:
            raise Unreadable(f"PostgreSQL was lost during the failing request: {error}") from None
        return sample, [s for s in sample.sessions if settings.scope.covers(s, server.database)]

    before, _ = await look()
    reply = await _send(request, url, settings.headers, origin)
    sample, sessions = await look()
    label = f"{request.method} {request.path.partition('?')[0]}"
    if not (reply.status in request.status if request.status else (reply.status or 0) >= 500):
        wanted = " or ".join(map(str, request.status or ())) or "5xx"
        raise Unreadable(f"{label} gave {_outcome(reply)}, not {wanted}. Change probe.failing.")
    if all(session.since < before.clock for session in sessions):
        raise Unreadable(f"{label} ran no statement in a session that the probe looks at.")

    # The bystander comes last: on the leaked connection it could commit the evidence. Other
    # requests' transactions are among those begun meanwhile, but they end by themselves.
    begun = {_identity(s) for s in sessions if (s.transaction or s.since) >= before.clock}
    begun &= {_identity(s) for s in sessions if s.activity != "idle"}
    deadline = time.monotonic() + lasting_time(settings.window, settings.limits)
    while begun and time.monotonic() < deadline:
        await asyncio.sleep(_BETWEEN_LOOKS)
        sample, sessions = await look()
        begun &= {_identity(s) for s in sessions if s.activity != "idle"}
    left = [s for s in sessions if _identity(s) in begun and s.activity in PAUSED]
    healthy = await visit(url, origin, headers=settings.headers)
    afterwards = f"the next healthy request gave {_outcome(healthy)}"
    if left:
        episodes = [Episode(s, sample.age(s.transaction or s.since)) for s in left]
        summary = f"{label} failed and left its transaction open"
        found = finding("leaked-transaction", summary, *describe(episodes, {}), afterwards)
        found.statement = statement(left[0])
        return found
    if not healthy.served:
        kind = "poisoned-connection" if healthy.status == 500 else "leaked-connection"
        return finding(kind, f"After {label} failed, {afterwards}", "no transaction stayed open")
    return None


async def _send(request: Request, url: str, headers: dict[str, str], origin: float) -> Visit:
    base = urlsplit(url)
    headers = headers | request.headers
    if request.auth:
        headers["Authorization"] = "Basic " + b64encode(":".join(request.auth).encode()).decode()
    return await visit(
        f"{base.scheme}://{base.netloc}{request.path}",
        origin,
        request.method,
        headers=headers,
        json=request.payload,
        data=request.form or request.body,
    )


def _identity(session: Session) -> tuple[int, float | None]:
    return session.pid, session.transaction


def _outcome(reply: Visit) -> str:
    return f"status {reply.status}" if reply.status else reply.error or "no reply"
