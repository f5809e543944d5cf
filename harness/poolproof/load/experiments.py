"""Control, fault, recovery: and steady traffic, for a moment or for hours."""

import asyncio
from collections.abc import Awaitable, Callable

from poolproof.checks import load as checks
from poolproof.checks.books import unbalanced
from poolproof.checks.load import Judgement
from poolproof.engine.trial import Inconclusive, Skipped, Trial
from poolproof.load import tables
from poolproof.load.faults import DELAY_FACTOR, FAULTS
from poolproof.load.phases import Phase
from poolproof.load.traffic import Traffic, open_traffic

ROUNDS = 3
BYSTANDERS, FEWEST_BYSTANDERS = 105, 3
LONGEST_SHORT_PHASE, LONG_PHASE, RECOVERY_SECONDS = 2.0, 3.0, 0.25
BACKLOG_ALLOWED = 0.05  # of a phase's operations, unfinished at its end
SOAK_WINDOW = 60.0
Round = Callable[[Traffic], Awaitable[tuple[Judgement, list[Phase]]]]


async def under_fault(trial: Trial, name: str, short: bool) -> None:
    async with open_traffic(trial, short) as traffic:
        if "provider" in name and not traffic.providers:
            if not short:
                raise Skipped("the bystander needs every provider that the operations call")
            trial.extras.notes.append("The bystander needs the providers, so none was slowed.")
            await _judge(traffic, lambda _: _steady(traffic, phase_seconds(traffic)))
        else:
            await _judge(traffic, lambda _: _faulted(traffic, name))
    await reconcile(trial, short)


async def steady(trial: Trial) -> None:
    async with open_traffic(trial, short=True) as traffic:
        await _judge(traffic, lambda _: _steady(traffic, phase_seconds(traffic)))
    await reconcile(trial, short=True)


async def soak(trial: Trial) -> None:
    async with open_traffic(trial) as traffic:
        await _judge(traffic, _soak, rounds=1)
    await reconcile(trial, short=False)


def phase_seconds(traffic: Traffic) -> float:
    """Long enough for a hundred bystanders, if the service can take them in the time we have."""
    rate, longest = traffic.mix.bystander, LONGEST_SHORT_PHASE if traffic.short else 10.0
    usual = max(min(BYSTANDERS / rate, longest), 0 if traffic.short else LONG_PHASE)
    return max(traffic.load.phase or usual, FEWEST_BYSTANDERS / rate)


async def _judge(traffic: Traffic, play: Round, rounds: int = ROUNDS) -> None:
    """Noise is no verdict: a round in doubt is played again, as is an unexplained failure."""
    trial, seen_before = traffic.trial, False
    for _ in range(rounds):
        judgement, shown = await play(traffic)
        trial.strike()
        if judgement.doubt:
            _ease(traffic)
        elif not judgement.findings or judgement.explained or seen_before:
            break
        seen_before |= bool(judgement.findings)
    else:
        if judgement.findings and rounds > 1:
            judgement = Judgement(doubt=f"seen in one round only: {judgement.findings[0].summary}")
    await traffic.finish()
    tables.describe(traffic, shown)
    for found in judgement.findings:
        found.operation = tables.culprit(traffic, shown) if found.kind == "pool-wait" else None
        trial.report(found)
    if judgement.doubt:
        raise Inconclusive(judgement.doubt)


def _ease(traffic: Traffic) -> None:
    """Rates of our own choosing may have been too much for this machine."""
    mix, load = traffic.mix, traffic.load
    mix.bystander = load.bystander_rate or mix.bystander / 2
    if not load.rate:
        mix.operations = {name: rate / 2 for name, rate in mix.operations.items()}


def judge_steady(traffic: Traffic, phase: Phase) -> Judgement:
    given = bool(traffic.load.rate or traffic.load.locustfile)
    return checks.judge_steady(phase.reading(), traffic.mix.bounds, given)


def carried(traffic: Traffic, phase: Phase) -> bool:
    """A queue that grows slowly stays within the limits for a while, so it is looked for too."""
    reading, bounds = phase.reading(), traffic.mix.bounds
    under_way = sum(traffic.mix.operations.get(p.name, 0) * p.cost for p in traffic.operations)
    under_way *= reading.rate / (traffic.mix.rate or 1)
    behind = reading.operations - reading.operations_failed - phase.completed
    usual = 2 * under_way + 2 + BACKLOG_ALLOWED * reading.operations
    return checks.meets_limits(reading, bounds) and (behind <= usual or not traffic.mix.rate)


async def _steady(traffic: Traffic, seconds: float) -> tuple[Judgement, list[Phase]]:
    phase = traffic.begin("steady", at_once=True)
    await traffic.run(seconds)
    await traffic.rest()
    return judge_steady(traffic, phase), [phase]


async def _soak(traffic: Traffic) -> tuple[Judgement, list[Phase]]:
    """In parts, so that a slow decline shows beside the start, and does not drown in it."""
    seconds = traffic.load.soak
    count = min(max(round(seconds / SOAK_WINDOW), 1), 10)
    webhooks, parts = asyncio.create_task(_deliver_webhooks(traffic.trial)), []
    try:
        for number in range(1, count + 1):
            parts.append(traffic.begin(f"soak {number}/{count}", at_once=number == 1))
            await traffic.run(seconds / count)
        await traffic.rest()
    finally:
        webhooks.cancel()
    judgements = [judge_steady(traffic, part) for part in parts]
    first, last, bounds = parts[0].reading(), parts[-1].reading(), traffic.mix.bounds
    if count > 1:  # whatever the rate, the service has shown that it could carry it
        judgements.append(checks.judge_fault(first, last, bounds, "pace"))
    return max(judgements, key=lambda j: (bool(j.findings), bool(j.doubt))), parts


async def _deliver_webhooks(trial: Trial) -> None:
    while True:
        await trial.books.deliver_webhooks()
        trial.history.exchanges.clear()
        await asyncio.sleep(1)


async def _faulted(traffic: Traffic, name: str) -> tuple[Judgement, list[Phase]]:
    fault, bounds, seconds = FAULTS[name], traffic.mix.bounds, phase_seconds(traffic)
    hurried = traffic.short and not traffic.load.phase
    control = traffic.begin("control", at_once=True)
    await traffic.run(max(seconds / 2, 2 / traffic.mix.bystander) if hurried else seconds)
    faulted = await inflict(traffic, name, seconds)
    recovered, after = await recover(traffic, fault.cuts)
    shown = [control, faulted, recovered]
    if (overloaded := judge_steady(traffic, control)).findings or overloaded.doubt:
        return overloaded, shown
    during = checks.judge_fault(control.reading(), faulted.reading(), bounds, fault.promise)
    afterwards = checks.judge_recovery(recovered.reading(), name, after, bounds)
    if name == "slow-provider" and not (during.findings or during.doubt or faulted.first_call):
        during.doubt = "the fault never fired: no provider was called"
    traffic.trial.extras.measures[f"load.{name}.recovery_seconds"] = round(after, 3)
    worst = max(afterwards, during, key=lambda j: (j.explained, bool(j.findings), bool(j.doubt)))
    return worst, shown


async def inflict(traffic: Traffic, name: str, seconds: float) -> Phase:
    fault, clock = FAULTS[name], traffic.trial.clock
    phase = traffic.begin(name)  # a kill or a freeze happens within it
    # So that the last operations of the phase before do not meet the fault.
    await traffic.run(min(3 * max(operation.cost for operation in traffic.operations), 0.1))
    async with fault.apply(traffic):
        if fault.promise != "nothing":  # others take a moment to put in force
            phase = traffic.begin(name, traffic.load.spike if fault.spike else 1, at_once=True)
        phase.providers_slowed = "provider" in name and bool(traffic.lane.provider_links)
        await traffic.run(phase.began + seconds - clock())
        if name == "slow-provider":
            # However late the first call came, it meets the whole delay, and so a timeout if any.
            await traffic.until(lambda: phase.first_call, traffic.trial.limits.request)
            felt = DELAY_FACTOR * traffic.mix.bounds.pool_wait + 1.5 * traffic.mix.bounds.allowance
            await traffic.run(phase.first_call + felt - clock())
    return phase


async def recover(traffic: Traffic, cuts: bool) -> tuple[Phase, float]:
    """Keep the usual traffic up until a stretch of it keeps pace. Return it, and when it began."""
    limits, bounds = traffic.trial.limits, traffic.mix.bounds
    limit = limits.reconnect if cuts else limits.reject_after + limits.release
    seconds = max(RECOVERY_SECONDS if traffic.short else 1.0, 1.1 / traffic.mix.bystander)
    stretch = traffic.begin("recovery")
    lifted = stretch.began
    while True:
        await traffic.run(stretch.began + seconds - traffic.trial.clock())
        following = traffic.begin("recovery")
        await traffic.land(stretch)
        if checks.keeps_pace(stretch.reading(), bounds) or stretch.began - lifted > limit:
            await traffic.rest()
            return stretch, stretch.began - lifted
        stretch = following


async def reconcile(trial: Trial, short: bool) -> None:
    """Load strands far more work than one request, so recovery.within is for each piece of it.

    The engine does as much by itself for a reconciler that is a separate process.
    """
    books = trial.books
    if not books.needed or trial.lane.down or (short and books.recovery.command):
        return
    if unbalanced(await books.read()):
        await books.reconcile(while_progressing=True)
        await books.stop_reconcilers()
