"""Each class of SQL error at each statement, a failing COMMIT, and a ROLLBACK that then fails."""

from collections.abc import Iterator

from poolproof.api import (
    Case,
    HeldStatement,
    Plan,
    SqlError,
    Statement,
    Step,
    Trial,
    errors,
    keep_failing,
)


def possible_errors(step: Step, strict: bool) -> list[SqlError]:
    """Only what a real server can answer here. Not 23505: it would mean that the row exists."""
    conflicts = [errors.DEADLOCK, *[errors.SERIALIZATION] * (step.strict or strict)]
    timeouts = [errors.STATEMENT_TIMEOUT, errors.LOCK_TIMEOUT]
    if step.kind == "write":
        return [errors.CHECK_VIOLATION, *conflicts, *timeouts, errors.READ_ONLY]
    if step.kind == "read":
        return [*conflicts, *timeouts]
    if step.kind == "commit" and step.commits:  # deferred constraints and triggers run now
        return [errors.CHECK_VIOLATION, *conflicts]
    return conflicts[1:] if step.kind == "commit" and step.in_transaction else []


def cases(plan: Plan) -> Iterator[Case]:
    for step in plan.statements:
        possible = possible_errors(step, plan.survey.strict)
        firsts = {error: Case(step, error.name, fail, (error,)) for error in possible}
        yield from firsts.values()
        for error, first in firsts.items():
            if plan.thorough or error in (errors.DEADLOCK, errors.SERIALIZATION):
                name = f"{error.name}+{error.name}"
                yield Case(step, name, fail_every_retry, (error,), needs=first.if_seen("retry"))
        for error in possible if plan.thorough else possible[:1]:
            for second in ("reset", "terminated", "lost-reply"):
                needs = firsts[error].if_seen("rollback")
                yield Case(
                    step, f"{error.name}+{second}", fail_rollback, (error, second), needs=needs
                )
            for later in range(1, 5) if plan.thorough else ():
                name, needs = f"{error.name}+reset-{later}", firsts[error].if_seen("more-sql")
                yield Case(step, name, reset_later, (error, later), needs=needs)


async def fail(trial: Trial, error: SqlError) -> None:
    (await trial.hold_statement()).fail(error)


async def fail_every_retry(trial: Trial, error: SqlError) -> None:
    await keep_failing(trial, "a failing statement", lambda held: held.fail(error))


async def fail_rollback(trial: Trial, error: SqlError, how: str) -> None:
    held = await trial.hold_statement()
    trap = trial.trap_rollback(held)
    held.fail(error)
    await trial.cut(await trial.hold_next(trap), how)


async def reset_later(trial: Trial, error: SqlError, position: int) -> None:
    held, seen = await trial.hold_statement(), len(trial.history.statements)
    trap = trial.trap(
        lambda event: (
            isinstance(event, Statement) and len(trial.history.statements) == seen + position
        )
    )
    held.fail(error)
    second: HeldStatement = await trial.hold_next(trap)
    second.reset()
