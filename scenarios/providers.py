"""Each provider call is slow, silent, declined or broken, before and after its effect."""

from collections.abc import Iterator
from typing import Literal

from poolproof.api import (
    Case,
    Plan,
    Skipped,
    Trial,
    finish_requests,
    gives_up,
    keep_failing,
    obstructs,
    open_transactions,
)


def cases(plan: Plan) -> Iterator[Case]:
    for step in plan.calls:
        yield Case(step, "slow", slow)
        yield Case(step, "latency", latency, linked=True, pace="slow")
        silent = Case(step, "silent", never_answer, (True,), pace="slowest")
        yield silent
        yield (limited := Case(step, "429", answer, (429, False)))
        yield Case(step, "429+429", keep_answering, (429,), needs=limited.if_seen("retry"))
        yield (failed := Case(step, "500-before-effect", answer, (500, False)))
        yield Case(step, "500+500", keep_answering, (500,), needs=failed.if_seen("retry"))
        yield Case(step, "reset-after-effect", reset)
        yield Case(step, "garbled", garble)
        if step.in_transaction:
            yield Case(step, "idle-in-transaction-timeout", server_timeout)
        if step.effect:
            yield Case(step, "402", answer, (402, False))
            yield Case(step, "500-after-effect", answer, (500, True))
            needs = silent.if_seen("gave-up", "the service never gives up on this provider")
            yield Case(
                step, "silent-before-effect", never_answer, (False,), needs=needs, pace="slow"
            )


async def slow(trial: Trial) -> None:
    """Park the call and see whether anything is held meanwhile. If so, make sure of it."""
    for _ in range(2):
        held = await trial.hold_call(effect=True)
        if not await obstructs(trial, held.call, lambda: held.waiting, held.release):  # noqa: B023
            return
        await finish_requests(trial)
        await trial.prepare()


async def latency(trial: Trial) -> None:
    """The link itself is slow and jittery, through Toxiproxy."""
    link = trial.lane.provider_links.get(trial.step.provider or "")
    if not link:
        raise Skipped("Toxiproxy listens on loopback, which this service cannot reach")
    delay = int(1600 * trial.limits.pool_wait)
    trial.link_seconds = 1.1 * delay / 1000
    async with link.toxic("latency", latency=delay, jitter=delay // 10):
        for _ in range(2):
            held = await trial.hold_call()
            held.release()
            began = trial.clock()

            def in_transit() -> bool:
                return trial.clock() - began < 0.85 * delay / 1000  # noqa: B023

            if not await obstructs(trial, held.call, in_transit, lambda: None):
                break
            await finish_requests(trial)
            await trial.prepare()
        await finish_requests(trial)


async def never_answer(trial: Trial, effect: bool) -> None:
    held = await trial.hold_call(effect=effect)
    if await gives_up(trial, held) and not effect:
        held.reset()  # the service may reply before it hangs up, and letting go would take effect


async def answer(trial: Trial, status: Literal[402, 429, 500], effect: bool) -> None:
    (await trial.hold_call(effect=effect)).fail(status)


async def keep_answering(trial: Trial, status: Literal[429, 500]) -> None:
    await keep_failing(trial, f"a call that gets {status}", lambda held: held.fail(status))


async def reset(trial: Trial) -> None:
    (await trial.hold_call(effect=True)).reset()


async def garble(trial: Trial) -> None:
    (await trial.hold_call(effect=True)).garble()


async def server_timeout(trial: Trial) -> None:
    """The server's own idle_in_transaction_session_timeout ends the session during the call."""
    await trial.hold_call(effect=True)
    waiting = {transaction.connection for transaction in open_transactions(trial)}
    for channel in [channel for channel in trial.tap.channels if channel.connection in waiting]:
        await channel.ask("set local idle_in_transaction_session_timeout = '20ms'")
    await trial.until(lambda: all(c.closed for c in waiting), trial.limits.release)
    await trial.noticed()
