"""Before a release: timeouts, idempotency keys, headroom, the error contract, bad settings."""

from collections.abc import Iterator

from poolproof.api import Case, Plan, Trial
from poolproof.guardrails import contract, deployment, reconnect, timeouts


def cases(plan: Plan) -> Iterator[Case]:
    config = plan.config
    yield Case(None, "timeouts", timeouts.after_release)
    writes = [step for step in plan.statements if step.kind == "write" and not step.after_reply]
    for step in writes if plan.thorough else writes[:1]:
        yield Case(step, "timeouts", timeouts.at_a_write)
    yield Case(None, "slow-statement", timeouts.prove, ("statement_timeout",), pace="slow")
    yield Case(None, "held-lock", timeouts.prove, ("lock_timeout",), pace="slow")
    yield (renewed := Case(None, "reconnect", reconnect.after_reconnect, (not plan.slow_start,)))
    yield Case(None, "failed-init", reconnect.fail_initialisation, needs=renewed.if_seen("init"))

    for step in plan.calls:
        if step.effect:
            yield Case(step, "idempotency-key", lose_the_answer)
    pooled = "the pooler, not the pools, decides this" if config.database.pooler else None
    yield Case(None, "headroom", deployment.headroom, skip=pooled)
    yield Case(None, "start-up-log", deployment.start_up_log)
    if config.guardrails.invalid:
        yield Case(None, "invalid-settings", deployment.invalid_settings)
    for rule in config.errors:
        if not (steps := contract.steps_for(plan, rule)):
            nowhere = "none of its operations has a statement that can fail so"
            yield Case(None, f"error-{rule.label}", contract.declared_reply, skip=nowhere)
        for step in steps:
            yield Case(step, f"error-{rule.label}", contract.declared_reply, (rule,))


async def lose_the_answer(trial: Trial) -> None:
    """Invite a retry. The keys are checked in this and in every other case."""
    (await trial.hold_call(effect=True)).reset()
