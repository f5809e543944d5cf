"""No fault, many times over: a leak that needs no help, however slow, shows here."""

from collections.abc import Iterator

from poolproof.api import NO_FAULT, Case, Plan, Trial, finding, looks, transactions_end

FEWEST, MOST, SECONDS = 12, 60, 0.5


def cases(plan: Plan) -> Iterator[Case]:
    for operation in [None, *plan.operations]:
        yield Case(operation, NO_FAULT, repeat)


async def repeat(trial: Trial) -> None:
    survey, operation = trial.survey, trial.case.operation
    trial.inspect_sessions = True
    if deadlock := survey.deadlocks.get(operation.name if operation else None):
        trial.look(deadlock)
    if not (operation or survey.capacity):
        summary = "nothing limits the service's connections, so a burst can use up the server's"
        trial.report(finding("guardrail", summary, fix="Use one pool, with a maximum size."))

    usual = operation.seconds if operation else survey.bystander_seconds
    repeats = max(FEWEST, min(MOST, int(SECONDS / usual)))
    connections = len(trial.tap.channels)
    for _ in range(repeats):
        await trial.prepare()
        if not await trial.replied(trial.send()):
            trial.look(looks.Comeback([trial.flight.exchange]))
            return
        if not await transactions_end(trial):
            return
    await trial.until(
        lambda: len(trial.tap.channels) < connections + FEWEST / 2, trial.limits.release
    )
    trial.look(
        looks.ConnectionCount(connections, len(trial.tap.channels), repeats, survey.countable)
    )
