"""A new connection: does it get its timeouts, and what if the SQL that sets it up fails?"""

from poolproof.api import HeldStatement, Skipped, Statement, Trial, errors
from poolproof.guardrails.timeouts import park, read
from poolproof.history.events import Connection, Sql
from poolproof.history.guardrails import FailedInitialisation

PATIENCE = 5.0  # a pool that takes longer is for the connections scenario to judge
CLOSE_SECONDS = 0.1


async def _renew(trial: Trial) -> list[HeldStatement]:
    await trial.drop_connections()
    await trial.noticed()
    return await park(trial, trial.survey.countable, min(trial.limits.reconnect, PATIENCE))


def _sets_timeout(sql: Sql) -> bool:
    return "_timeout" in sql.text.lower()


def _initialisation(trial: Trial) -> Sql | None:
    """The SET that a new connection got before its first use; for choice, that of a timeout."""
    used: set[Connection] = set()
    found = []
    for statement in trial.history.statements:
        sql, connection = statement.sql, statement.connection
        if sql.ordinary:
            used.add(connection)
        own = sql not in trial.usual.bystander and not trial.is_foreign(sql)
        if own and sql.kind == "set" and sql.stateful and connection in trial.history.connections:
            if _sets_timeout(sql):
                return sql
            found += [sql] * (connection not in used)
    return found[0] if found else None


async def after_reconnect(trial: Trial, any_set: bool) -> None:
    """Without `any_set`, only a timeout's SET is worth failing, as that can cost a restart."""
    await read(trial, await _renew(trial), "after a reconnect")
    if (sql := _initialisation(trial)) and (any_set or _sets_timeout(sql)):
        trial.clues.add("init")


async def fail_initialisation(trial: Trial) -> None:
    await _renew(trial)
    sql = _initialisation(trial)
    await trial.holders[-1].release()
    if not sql:
        raise Skipped
    old = {channel.connection for channel in trial.tap.channels}
    trap = trial.trap(
        lambda event: (
            isinstance(event, Statement) and event.sql == sql and event.connection not in old
        ),
        then=lambda held: held.fail(errors.CANCELED),
    )
    whole = len(await _renew(trial)) >= trial.survey.countable
    trap.disarm()
    whole &= await trial.holders[-1].release()
    if not trap.caught:
        raise Skipped
    await trial.noticed()
    service, failed = trial.lane.service, trap.caught[0].statement
    assert service
    recovered = whole and not service.exited and not service.worker_died()
    trial.look(FailedInitialisation(failed, recovered))
    # A SET rarely fails, so whatever damage it did stays a warning: start afresh.
    if not (recovered and await trial.until(lambda: failed.connection.closed, CLOSE_SECONDS)):
        await trial.kill()
