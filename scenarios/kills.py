"""The process is killed, or asked to leave, at each step. Then it restarts and must recover."""

from collections.abc import Iterator

from poolproof.api import Case, Plan, Step, Trial

SAME_AS_ANOTHER = "the service starts slowly, and another step leaves the same data; see --thorough"


def cases(plan: Plan) -> Iterator[Case]:
    for step in plan.calls:
        yield Case(step, "sigkill-after-effect", sigkill_during_call, (True,))
        if step.effect:
            yield Case(step, "sigkill-before-effect", sigkill_during_call, (False,))
    for operation in plan.operations:
        steps = plan.steps_of(operation)
        for previous, step in zip([None, *steps], steps, strict=False):
            skip = (
                SAME_AS_ANOTHER
                if plan.slow_start and not is_a_turning_point(previous, step)
                else None
            )
            if step.sql:
                yield Case(step, "sigkill", sigkill, skip=skip)
            yield Case(step, "sigterm", sigterm, skip=skip)


def is_a_turning_point(previous: Step | None, step: Step) -> bool:
    """Between two of these, a kill leaves the database and the providers just the same."""
    return not previous or previous.commits or previous.effect or step.commits or not step.sql


async def sigkill(trial: Trial) -> None:
    await trial.hold()
    await trial.kill()


async def sigkill_during_call(trial: Trial, effect: bool) -> None:
    await trial.hold_call(effect=effect)
    await trial.kill()


async def sigterm(trial: Trial) -> None:
    await trial.shut_down(await trial.hold())
