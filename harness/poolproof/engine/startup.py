"""From a built lane to a service that is ready, set up, and known to use our database."""

import asyncio
from time import monotonic

from poolproof.checks.session import lost_prepared_statements
from poolproof.config import placeholders
from poolproof.config.request import Request
from poolproof.engine.lane import NO_SUCH_ROUTE, Lane
from poolproof.engine.site import CORES, Site
from poolproof.errors import SetupError
from poolproof.history.events import Exchange, Role
from poolproof.history.findings import Finding
from poolproof.stack.service import Service, with_log

# A service that answers, but wrongly, for this long is not about to get ready.
WRONG_ANSWERS_SECONDS = {False: 3.0, True: 20.0}  # by whether the status is a 5xx
SLOW_START_SECONDS, SLOW_IDLE_START_SECONDS = 2.0, 10.0
SHORTEST_SECRET = 12
MANY_TABLES = 10
ELSEWHERE = (
    "{what} succeeded with no connection through poolproof's database tap. Either it runs no SQL, "
    "or the service is talking to some other database, so the run stops here. Pass "
    "{{{{database.url}}}} to the service in service.env, and check that nothing overrides it."
)


class Unwell(SetupError):
    """A request failed with no fault injected."""

    def __init__(self, what: str, exchange: Exchange, lane: Lane) -> None:
        self.exchange, self.history = exchange, lane.journal.history
        self.operation: str | None = None
        reply = " ".join(exchange.body[:300].decode(errors="replace").split())
        lines = [f"{what} ({exchange.request}) {exchange.outcome}, with no fault injected."]
        lines += [f"The reply: {reply}"] * bool(reply) + sorted(lane.stub.problems)
        super().__init__(with_log("\n".join(lines), lane.service.process if lane.service else None))


class _NewTemplate(Exception):
    """The lane has been used up as a template, and another must be opened from it."""


class BrokenByPooling(SetupError):
    """The service fails for what transaction pooling does to it. In a run, that is a finding."""

    def __init__(self, findings: list[Finding]) -> None:
        super().__init__(f"{findings[0].summary}. {findings[0].fix}")
        self.findings = findings


def refuse_broken_pooling(lane: Lane) -> None:
    if lane.config.database.pooler == "transaction":
        connections = [*lane.journal.history.connections]
        connections += [statement.connection for statement in lane.journal.history.statements]
        if findings := list(lost_prepared_statements(connections)):
            raise BrokenByPooling(findings)


async def open_lane(site: Site, pool_size: int | None = None, linked: bool = False) -> Lane:
    """A new lane with its service running. The caller closes it."""
    lane, offered_tls = Lane(site, pool_size, linked), site.certificate.wanted
    try:
        await lane.build()
        await start(lane)
    except BaseException as error:
        await lane.close()
        if isinstance(error, _NewTemplate):
            return await open_lane(site, pool_size, linked)
        if isinstance(error, SetupError):
            refuse_broken_pooling(lane)
        if isinstance(error, SetupError) and site.certificate.wanted and not offered_tls:
            return await open_lane(site, pool_size, linked)
        raise
    return lane


async def start(lane: Lane) -> None:
    """Start or restart the service, and prove that the bystander works."""
    config = lane.config
    async with lane.site.starting:
        began = monotonic()
        service = await lane.launch()
        await wait_until_ready(lane)
        if not (lane.site.start_seconds or lane.site.migrated) and _migrated_slowly(lane, began):
            lane.site.migrated = True
            await lane.stop()
            await lane.become_template()
            raise _NewTemplate
        if not lane.site.start_seconds:
            lane.site.start_seconds = monotonic() - began
            lane.site.slow_start = _is_slow_start(lane, service)
    if not lane.is_set_up:
        if config.setup and _has_values(config.bystander, lane):
            await _try(lane, "The bystander", config.bystander, "bystander")
        await _set_up(lane, check=True)
        lane.is_set_up = True
    exchange = await _try(lane, "The bystander", config.bystander, "bystander")
    if exchange.status in (401, 403):  # the login lived in the process that is gone
        await _set_up(lane, check=False)
    deadline = monotonic() + WRONG_ANSWERS_SECONDS[False]
    while not exchange.ok and not lane.down and monotonic() < deadline:
        await asyncio.sleep(0.05)
        exchange = await _try(lane, "The bystander", config.bystander, "bystander")
    if not exchange.ok:
        raise Unwell("The bystander", exchange, lane)
    service.find_workers({lane.tap.listener.port, lane.values["port"]})
    lane.warm.add(None)


def _is_slow_start(lane: Lane, service: Service) -> bool:
    """By CPU time where that can be seen, so that a busy machine does not change the plan."""
    seconds = lane.site.start_seconds
    if lane.config.service.kill:  # the work is done in a container
        return seconds > SLOW_START_SECONDS
    if seconds * CORES < SLOW_START_SECONDS:
        return False
    return seconds > SLOW_IDLE_START_SECONDS or service.cpu_seconds() > SLOW_START_SECONDS


def _migrated_slowly(lane: Lane, began: float) -> bool:
    """Then one more start now spares every later lane the migrations."""
    recent = (s for s in lane.journal.history.statements if s.at > began)
    tables = sum(s.sql.text.lower().count("create table") for s in recent)
    return tables >= MANY_TABLES and monotonic() - began > SLOW_START_SECONDS


async def wait_until_ready(lane: Lane) -> None:
    config, began = lane.config, monotonic()
    assert lane.service
    process, certificate = lane.service.process, lane.site.certificate
    offered_tls = certificate.wanted
    # Before set-up the bystander may well fail, so then any answer has to do.
    any_answer = not config.service.ready and bool(config.setup)
    probe = config.service.ready or (NO_SUCH_ROUTE if any_answer else config.bystander)
    # A service that has started once is not failed for the load that our other lanes make.
    answering_since, deadline = (
        None,
        began + max(config.limits.startup, 5 * lane.site.start_seconds),
    )
    while True:
        flight = lane.send(probe, "health")
        await lane.finish(flight, max(min(deadline - monotonic(), config.limits.request), 0.01))
        exchange, now = flight.exchange, monotonic()
        failing = (exchange.status or 500) >= 500
        if lane.down:
            problem = f"The service exited with code {process.returncode} before it was ready."
            if process.returncode == 0:
                problem += " It must stay in the foreground: no --daemon, no `docker run -d`."
            raise SetupError(with_log(problem, process))
        if exchange.ok or (any_answer and not failing):
            return
        if certificate.wanted and not (offered_tls or "service" in certificate.settled):
            raise SetupError("The service insists on TLS.")
        if exchange.ending in ("replied", "timeout"):
            answering_since = answering_since or exchange.sent
            if now > min(answering_since + WRONG_ANSWERS_SECONDS[failing], deadline):
                what = "service.ready" if config.service.ready else "The bystander"
                raise Unwell(what, exchange, lane)
        elif now > deadline:
            problem = (
                f"Nothing answered at {lane.driver.url} within limits.startup "
                f"({config.limits.startup:g} s). It must listen on {{{{port}}}}, or $PORT."
            )
            if lane.tap.channels and lane.pool_size == 1:
                problem += " If it needs two connections to start, set service.pool_size = 2."
            raise SetupError(with_log(problem, process))
        await lane.until(lambda: False, min(0.1, max(0.008, (now - began) / 25)))


async def _set_up(lane: Lane, check: bool) -> None:
    values = {"case": placeholders.token()}
    for request in lane.config.setup:
        exchange = await _try(lane, "A setup request", request, "setup", values)
        if check and not exchange.ok:
            raise Unwell("A setup request", exchange, lane)
        lane.values |= exchange.captured
        for known in lane.stub.known.values():
            known.update(exchange.captured)
        captured = map(str, exchange.captured.values())
        lane.site.secrets.update(value for value in captured if len(value) >= SHORTEST_SECRET)


async def _try(
    lane: Lane, what: str, request: Request, role: Role, values: dict[str, str] | None = None
) -> Exchange:
    flight = lane.send(request, role, values)
    if await lane.finish(flight) and not lane.tap.connections_made - lane.connections_before:
        raise SetupError(ELSEWHERE.format(what=f"{what} ({request.request})"))
    return flight.exchange


def _has_values(request: Request, lane: Lane) -> bool:
    known = {*lane.values, "unique", "uuid", "case"}
    return all(name in known for name in placeholders.names(request.model_dump()))
