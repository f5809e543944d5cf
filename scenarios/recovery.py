"""Recovery in depth: retries, races, and faults inside the reconciler.

The cases are filed under the scenario of their fault.
"""

from collections.abc import Iterator

from poolproof.api import (
    Case,
    HeldCall,
    Plan,
    Recording,
    Step,
    Trial,
    errors,
    finish_requests,
    obstructs,
)


def cases(plan: Plan) -> Iterator[Case]:
    for step in plan.steps:
        if step.commits and any(other.effect for other in step.operation.steps):
            yield Case(
                step, "lost-reply+client-retry", lose_commit_and_retry, scenario="connections"
            )
        if step.effect:
            yield from around_an_effect(plan, step)
    seen: set[tuple[str, str]] = set()
    for work in plan.recoveries:
        for step in work.steps:
            if (work.request.name, step.text) not in seen or step.kind == "commit":
                yield from inside_the_reconciler(work, step)
        seen |= {(work.request.name, step.text) for step in work.steps}


def around_an_effect(plan: Plan, step: Step) -> Iterator[Case]:
    provider = plan.config.providers[step.provider or ""]
    if not step.after_reply:
        yield Case(step, "reset-after-effect+client-retry", reset_and_retry, scenario="providers")
        yield Case(step, "sigkill-after-effect+client-retry", kill_and_retry, scenario="kills")
        if plan.config.recovery:
            fault = "late-reply+reconciler"
            yield Case(step, fault, race_the_reconciler, scenario="providers", reconciles=True)
    if provider.keys_expire:
        fault = "sigkill-after-effect+expired-key"
        yield Case(step, fault, expire_keys, scenario="kills", reconciles=True)
    if any(route.webhook for route in provider.routes):
        yield Case(step, "early-webhook", early_webhook, scenario="providers")


def inside_the_reconciler(work: Recording, step: Step) -> Iterator[Case]:
    yield Case(step, "sigkill", sigkill, scenario="kills")
    if step.sql:
        if step.ordinary or step.commits:
            yield Case(step, "deadlock", fail_statement, scenario="exceptions")
        for how in ("reset", "lost-reply"):
            yield Case(step, how, cut, (how,), scenario="connections")
        return
    yield Case(step, "slow", slow, scenario="providers")
    yield Case(step, "500-before-effect", fail_call, (False,), scenario="providers")
    if work.source == "reconciler":
        yield Case(step, "second-reconciler", second_reconciler, scenario="saturation")
    if step.effect:
        yield Case(step, "500-after-effect", fail_call, (True,), scenario="providers")
        yield Case(step, "sigkill-after-effect", sigkill_after_effect, scenario="kills")


async def lose_commit_and_retry(trial: Trial) -> None:
    (await trial.hold_statement()).lose_reply()
    await retry(trial)


async def reset_and_retry(trial: Trial) -> None:
    (await trial.hold_call(effect=True)).reset()
    await retry(trial)


async def kill_and_retry(trial: Trial) -> None:
    await sigkill_after_effect(trial)
    await trial.restart()
    await retry(trial)


async def retry(trial: Trial) -> None:
    """The client does not know the outcome, so it sends the same request again."""
    if not await trial.replied():
        await trial.lane.finish(trial.bystander(), trial.limits.reconnect)
        await trial.replied(trial.send())


async def race_the_reconciler(trial: Trial) -> None:
    """The provider's answer comes just after the reconciler has dealt with the same work."""
    held = await trial.hold_call(effect=True)
    trial.reconciling = True
    await trial.books.advance()
    deadline = trial.clock() + trial.limits.release
    await trial.books.reconcile(unless=lambda: not held.waiting or trial.clock() > deadline)


async def expire_keys(trial: Trial) -> None:
    await sigkill_after_effect(trial)
    trial.lane.stub.ledger.expire_keys()
    trial.reconciling = True


async def early_webhook(trial: Trial) -> None:
    """The outcome arrives before the call's own answer, and once more after it."""
    await trial.hold_call(effect=True)
    webhooks = trial.lane.stub.ledger.webhooks
    duplicates = list(webhooks)
    for webhook in duplicates:
        flight = trial.lane.send(webhook.request, "webhook", webhook.values)
        await trial.until(lambda: flight.done, trial.limits.pool_wait)  # noqa: B023
    await trial.lane.lift()
    await trial.replied()
    await trial.books.deliver_webhooks()


async def sigkill(trial: Trial) -> None:
    await trial.hold()
    await trial.kill()


async def sigkill_after_effect(trial: Trial) -> None:
    await trial.hold_call(effect=True)
    await trial.kill()


async def fail_statement(trial: Trial) -> None:
    (await trial.hold_statement()).fail(errors.DEADLOCK)


async def cut(trial: Trial, how: str) -> None:
    await trial.cut(await trial.hold_statement(), how)


async def fail_call(trial: Trial, effect: bool) -> None:
    (await trial.hold_call(effect=effect)).fail(500)


async def slow(trial: Trial) -> None:
    for _ in range(2):
        held = await trial.hold_call(effect=True)
        if not await obstructs(trial, held.call, lambda: held.waiting, held.release):  # noqa: B023
            return
        await start_afresh(trial)


async def second_reconciler(trial: Trial) -> None:
    """Another starts while the first is in its call, and gets to take the work or leave it."""
    held = await trial.hold_call()
    await trial.books.start_reconciler()
    if not await other_decides(trial, held):
        # The first gave up sooner than another can start, so now both start together.
        await start_afresh(trial)
        trial.reconciler_copies = 2
        await other_decides(trial, await trial.hold_call())


async def other_decides(trial: Trial, held: HeldCall) -> bool:
    """Whether the other reconciler had its chance while the call was held."""
    history, began = trial.history, held.call.at
    claim = next((step.sql for step in trial.operation.steps if step.ordinary), None)

    def sent() -> list[object]:
        since = (s for s in history.statements if s.at > began and s.sql.ordinary)
        return [s.sql for s in since if s.connection.source == "reconciler"]

    def over() -> bool:
        called = any(call.at > began and call.done for call in history.calls)
        exited = any(process.returncode is not None for process in trial.books.reconcilers)
        return called or exited or sent().count(claim) > 1 or not held.waiting

    await trial.until(lambda: sent() or over(), trial.limits.startup)
    with trial.dozing():  # its first statements may be those of its start-up
        await trial.until(over, trial.limits.release + trial.lane.site.start_seconds)
    return held.waiting


async def start_afresh(trial: Trial) -> None:
    await trial.books.reconcile()
    await trial.books.stop_reconcilers()
    await finish_requests(trial)
    await trial.prepare()
