"""What can go wrong while the traffic runs. Each fault lasts for the length of a block."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from poolproof.checks.load import Promise
from poolproof.config.load import LINK_FAULTS
from poolproof.engine.trial import Inconclusive, Skipped
from poolproof.history.events import Call, Statement
from poolproof.load.traffic import Traffic
from poolproof.stack.links import Link
from poolproof.taps.channel import HeldStatement
from poolproof.taps.journal import Trap
from poolproof.taps.provider import HeldCall
from poolproof.wire import errors

DELAY_FACTOR = 4  # a slow provider takes this many times the limit on pool wait
DATABASE_DELAY_MS = 20  # paid at every round trip
FREEZE_SECONDS = 2.0
Block = AbstractAsyncContextManager[None]


@dataclass(frozen=True)
class Fault:
    apply: Callable[[Traffic], Block]
    promise: Promise
    cuts: bool = False  # connections are lost, so recovery gets limits.reconnect
    spike: bool = False


def _toxic(link: Link, kind: str, delay_ms: int, kilobytes: int) -> Block:
    if kind == "partition":
        return link.partition()
    toxic, attributes = {
        "latency": ("latency", {"latency": delay_ms}),
        "jitter": ("latency", {"latency": delay_ms, "jitter": delay_ms}),
        "bandwidth": ("bandwidth", {"rate": kilobytes}),
        "slicing": ("slicer", {"average_size": 32, "size_variation": 16, "delay": 100 * delay_ms}),
        "reset": ("reset_peer", {"timeout": 0}),
    }[kind]
    return link.toxic(toxic, "downstream", **attributes)


@asynccontextmanager
async def _provider(kind: str, traffic: Traffic) -> AsyncIterator[None]:
    lane, names = traffic.lane, traffic.providers
    delay = DELAY_FACTOR * traffic.mix.bounds.wait

    def answer_late(held: HeldCall) -> None:
        asyncio.get_running_loop().call_later(delay, held.release)

    calls: Trap[Call, HeldCall] = Trap(lambda c: c.provider in names, float("inf"), answer_late)
    async with AsyncExitStack() as toxics:
        if lane.provider_links:
            for name in names:
                toxic = _toxic(lane.provider_links[name], kind, round(1000 * delay), 1)
                await toxics.enter_async_context(toxic)
        elif kind == "latency":  # with no Toxiproxy, the stub itself can be slow
            lane.stub.traps.append(calls)
            toxics.callback(lane.stub.traps.remove, calls)
        else:
            raise Skipped("Toxiproxy listens on loopback, which this service cannot reach")
        yield
    for held in lane.stub.in_flight:
        held.release()


@asynccontextmanager
async def _database(kind: str, traffic: Traffic) -> AsyncIterator[None]:
    assert traffic.lane.database_link
    traffic.trial.connections_dropped = True  # a slow link makes services discard them too
    async with _toxic(traffic.lane.database_link, kind, DATABASE_DELAY_MS, 20):
        yield


@asynccontextmanager
async def _failing_share(traffic: Traffic) -> AsyncIterator[None]:
    trial = traffic.trial
    steps = [step for op in trial.survey.operations for step in op.steps if step.ordinary]
    steps = [step for step in steps if step.sql not in trial.survey.bystander]
    in_transaction = any(step.in_transaction for step in steps)
    steps = [step for step in steps if step.in_transaction == in_transaction]
    if not steps:
        raise Skipped("the operations run no statement that the bystander does not")
    shapes = {step.sql for step in steps}
    counts = [sum(p.shapes[sql] for sql in shapes if sql) for p in traffic.operations]
    share = traffic.load.failing_share / (
        fmean(counts, [*traffic.mix.operations.values()] or None) or 1
    )
    owed, failed, trial.connections_dropped = 1.0, 0, True  # a pool may discard on any error

    def chosen(statement: Statement) -> bool:
        nonlocal owed, failed
        if statement.sql not in shapes or in_transaction > bool(statement.connection.transaction):
            return False
        owed += share
        if owed < 1:
            return False
        owed, failed = owed - 1, failed + 1
        return True

    trap: Trap[Statement, HeldStatement] = Trap(
        chosen, float("inf"), lambda held: held.fail(errors.STATEMENT_TIMEOUT)
    )
    trial.tap.traps.append(trap)
    try:
        yield
    finally:
        trial.tap.traps.remove(trap)
    if not failed:
        raise Inconclusive("the fault never fired: no operation reached a statement to fail")


@asynccontextmanager
async def _kill(traffic: Traffic) -> AsyncIterator[None]:
    """In mid-work: during a provider call if one comes, or else with a connection in use."""
    trial, stub = traffic.trial, traffic.lane.stub

    def at_work() -> bool:
        return any(held.call.took_effect for held in stub.in_flight)

    if not (traffic.providers and await trial.until(at_work, 1)):
        await trial.until(lambda: trial.busy, 1)
    await trial.kill()
    await trial.restart()
    stub.delay = traffic.load.provider_latency or 0
    yield


@asynccontextmanager
async def _freeze(traffic: Traffic) -> AsyncIterator[None]:
    traffic.trial.connections_dropped = True  # the server may time its sessions out meanwhile
    with traffic.trial.frozen():
        await traffic.run(FREEZE_SECONDS)
    yield


@asynccontextmanager
async def _nothing(_: Traffic) -> AsyncIterator[None]:
    yield


FAULTS = {
    "slow-provider": Fault(partial(_provider, "latency"), "pace"),
    **{f"provider-{kind}": Fault(partial(_provider, kind), "pace") for kind in LINK_FAULTS[1:]},
    **{f"database-{k}": Fault(partial(_database, k), "bound", cuts=True) for k in LINK_FAULTS},
    "spike": Fault(_nothing, "bound", spike=True),
    "failing-share": Fault(_failing_share, "pace", cuts=True),
    "kill": Fault(_kill, "nothing", cuts=True),
    "freeze": Fault(_freeze, "nothing", cuts=True),
}
