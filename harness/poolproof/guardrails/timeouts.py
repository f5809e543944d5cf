"""Read the timeouts where the service's statements meet them, and make the short ones fire."""

from typing import Literal

from poolproof.api import HeldStatement, Missed, Skipped, Trial
from poolproof.durations import format_duration
from poolproof.history.guardrails import Proof, Settings, Timeout, Timeouts
from poolproof.taps.timeouts import timeouts_at

LOCK_KEY = int.from_bytes(b"poolprf")
MARGIN_SECONDS = 2.0
SHARED_SOURCES = {"database", "user", "database user", "global"}
# Each block catches the one error that it hopes for, so the service's transaction is unharmed.
WAITS = {
    "statement_timeout": ("pg_sleep({seconds})", "query_canceled"),
    "lock_timeout": (f"pg_advisory_xact_lock_shared({LOCK_KEY})", "lock_not_available"),
}
BLOCK = """do $$ begin
    perform pg_catalog.{wait}; raise 'the wait was not cut short';
    exception when {error} then null; end $$"""


async def park(trial: Trial, count: int, timeout: float) -> list[HeldStatement]:
    """Stop up to `count` bystanders, each at its statement on a connection of its own."""
    holders = trial.new_holders()
    await holders.fill(count, timeout)
    holders.close()
    trial.strike()
    return holders.parked


async def read(trial: Trial, parked: list[HeldStatement], moment: str) -> Settings:
    """Note each one's timeouts for the checks, and return the last one's."""
    wanted = trial.config.guardrails
    required = list(dict.fromkeys([*wanted.timeouts, *wanted.at_most]))
    last: Settings = {}
    for held in parked:
        if settings := await timeouts_at(held):
            trial.look(Timeouts(held.statement, moment, settings, required, wanted.at_most))
            last = settings
    if not last:
        raise Skipped(f"no connection could be read {moment}")
    return last


async def after_release(trial: Trial) -> None:
    count, limit = trial.survey.countable, trial.limits.request
    await park(trial, count, limit)
    await trial.holders[-1].release()
    settings = await read(trial, await park(trial, count, limit), "after a release")
    trial.extras.measures["timeouts"] = {name: s.seconds for name, s in settings.items()}
    _note_migrations(trial, settings)


async def at_a_write(trial: Trial) -> None:
    """Writes may have a pool of their own, or a SET LOCAL."""
    try:
        held = await trial.hold_statement()
    except Missed as missed:
        raise Skipped(str(missed)) from None
    await read(trial, [held], f"at {trial.step.name} in {trial.operation.name}")


def _note_migrations(trial: Trial, settings: Settings) -> None:
    if seen := trial.lane.site.migration_timeouts:
        who = "The migrations of service.prepare run"
    else:
        who = "Migrations that use the service's role and database would run"
        seen = {name: s for name, s in settings.items() if s.source in SHARED_SOURCES}
    # A lock timeout is good for a migration, and an idle one cannot stop it while it works.
    names = [name for name in ("statement_timeout", "transaction_timeout") if name in seen]
    if limits := [f"{n} ({format_duration(seen[n].seconds)})" for n in names if seen[n].seconds]:
        trial.extras.notes.append(
            f"{who} under {' and '.join(limits)}, which would cut a long one short."
        )


async def prove(trial: Trial, name: Timeout) -> None:
    """Wait for real on the service's connection, in front of a statement of its own."""
    parked = await park(trial, 1, trial.limits.request)
    settings = await timeouts_at(parked[0]) if parked else {}
    if not (limit := settings[name].seconds if settings else 0):
        raise Skipped
    if limit > trial.config.guardrails.prove_up_to:
        raise Skipped(f"{name} is {format_duration(limit)}, above guardrails.prove_up_to")
    held, observer, cancels = parked[0], trial.lane.observer, trial.tap.cancels
    connection, flights = held.statement.connection, trial.holders[-1].flights
    pooled = trial.usual.transaction_pooling and not connection.transaction
    if pooled and settings[name].source == "session":
        raise Skipped(f"{name} is a SET, which transaction pooling does not keep")
    wait, error = WAITS[name]
    block = BLOCK.format(wait=wait.format(seconds=limit + MARGIN_SECONDS), error=error)
    await observer.fetch("select pg_advisory_lock($1)", LOCK_KEY)
    began = trial.clock()
    try:
        with trial.dozing():
            answer = await held.channel.ask(block, limit + 2 * MARGIN_SECONDS)
    finally:
        await observer.fetch("select pg_advisory_unlock($1)", LOCK_KEY)
    seconds = trial.clock() - began

    def gave_up() -> bool:
        return connection.closed_by_service or trial.tap.cancels > cancels

    if answer.error:  # a cancel ends the statement before the tap hears that it was delivered
        await trial.until(gave_up, MARGIN_SECONDS)
    ended_by: Literal["timeout", "service", "other"] = "timeout"
    if not gave_up() and (answer.error or not answer.done or connection.closed):
        ended_by = "other"
    elif gave_up() or all(flight.done for flight in flights):
        ended_by = "service"
    trial.look(Proof(name, limit, seconds, ended_by))
