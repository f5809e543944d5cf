"""Start the service and learn it, on the smallest pool that it works on."""

from poolproof.engine.preflight import preflight
from poolproof.engine.record import record
from poolproof.engine.site import Site
from poolproof.engine.spares import Spares
from poolproof.engine.startup import Unwell, open_lane, refuse_broken_pooling
from poolproof.engine.station import Station
from poolproof.engine.survey import Survey
from poolproof.errors import SetupError
from poolproof.history.events import Statement
from poolproof.history.looks import Stall

WAITED_SECONDS = 0.2  # a request that fails sooner was not waiting for the pool
MOST_EXTRA_CONNECTIONS = 2


async def survey_service(site: Site, spares: Spares) -> Station:
    """A station whose survey is complete but for the reconciler. The caller closes it."""
    stalled: list[Unwell] = []
    while True:
        try:
            station = await _survey(site, spares)
            break
        except Unwell as error:
            stalled.append(error)
            waited = error.exchange.seconds >= WAITED_SECONDS
            extra = MOST_EXTRA_CONNECTIONS if waited else int((error.exchange.status or 0) >= 500)
            if len(stalled) > extra + bool(extra):
                raise stalled[0] from None
            # The first failure is confirmed on a fresh process before the pool is blamed.
            site.pool_size += len(stalled) > 1
    site.certificate.settled.add("service")
    survey = station.survey
    for failure in stalled[1:2]:
        statements: list[Statement] = failure.history.during(failure.exchange)
        own = [s for s in statements if s.sql.ordinary and s.sql not in survey.background]
        stall = Stall(failure.exchange, failure.exchange.seconds, own[-1] if own else None, True)
        survey.deadlocks[failure.operation] = stall
        for operation in survey.operations:
            operation.nests = failure.operation in (None, operation.name)
    return station


async def _survey(site: Site, spares: Spares) -> Station:
    station = await Station.on(await open_lane(site), Survey(site.config))
    try:
        async with spares.starting():
            await preflight(station.lane, station.survey)
            await record(station)
            await station.auditor.rule_off()
    except BaseException as error:
        await station.close()
        if isinstance(error, SetupError):
            refuse_broken_pooling(station.lane)
        raise
    return station


def remarks(site: Site, survey: Survey) -> list[str]:
    notes, size = [], site.pool_size
    if size > site.config.service.pool_size:
        notes.append(
            f"A request fails on a smaller pool, so the run went on with {size} connections."
        )
    if survey.workers > 1:
        notes.append(
            f"{survey.workers} worker processes each have a pool. One worker gives sharper results."
        )
    elif survey.capacity and survey.capacity > size:
        notes.append(
            f"{survey.capacity} connections with pool_size {size}: is an overflow allowed, or "
            "{{pool_size}} not passed on? The run parks bystanders on the others."
        )
    return notes
