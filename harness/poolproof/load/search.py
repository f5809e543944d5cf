"""The breaking point: the highest rate that meets the limits, and the most that gets through."""

from dataclasses import dataclass

from poolproof.checks import load as checks
from poolproof.durations import format_duration
from poolproof.engine.trial import Inconclusive, Skipped, Trial
from poolproof.history.result import Table
from poolproof.load import tables
from poolproof.load.experiments import carried, judge_steady, phase_seconds, reconcile
from poolproof.load.phases import Phase
from poolproof.load.traffic import Traffic, open_traffic

MOST_STEPS, CLOSE_ENOUGH = 12, 1.1
BYSTANDERS_PART = 0.1  # of the pool's time, at most
OVERLOAD, MOST_OVERLOADS = 1.15, 6
SATURATED = 0.8  # of the pool's time
COLUMNS = ["operations/s", "served/s", "failed", "pool wait p95", "pool in use", "result"]


@dataclass
class Step:
    rate: float
    phase: Phase
    meets: bool
    ours: str | None  # why the step measured us, and not the service


async def search(trial: Trial) -> None:
    if trial.config.load.locustfile:
        raise Skipped("a locustfile's users set their own pace, so there is no rate to raise")
    async with open_traffic(trial) as traffic:
        await _search(traffic)
    await reconcile(trial, short=False)


async def _search(traffic: Traffic) -> None:
    trial, mix, seconds = traffic.trial, traffic.mix, phase_seconds(traffic)
    size = trial.survey.capacity
    if size and traffic.bystander.held and not traffic.load.bystander_rate:
        mix.bystander = min(mix.bystander, BYSTANDERS_PART * size / traffic.bystander.held)
    trial.strike()
    steps = [await _step(traffic, mix.rate, seconds)]
    usual, predicted = (
        judge_steady(traffic, steps[0].phase),
        tables.ceiling(traffic, steps[0].phase),
    )
    while not usual.doubt and len(steps) < MOST_STEPS and (rate := _next(steps, predicted)):
        steps.append(await _step(traffic, rate, seconds))
    # The busier the step, the more holds it timed. But a full pool would predict itself.
    roomy = [step for step in steps if step.meets and _in_use(traffic, step.phase) < SATURATED]
    if roomy:
        predicted = tables.ceiling(traffic, max(roomy, key=lambda step: step.rate).phase)
    best = max((step.rate for step in steps if step.meets), default=0.0)
    broken = min((s for s in steps if not s.meets), key=lambda s: s.rate, default=None)
    doubt = usual.doubt or (broken.ours if broken else "no rate that was tried broke the limits")
    flood = await _flood(traffic, broken.rate, seconds) if broken and not doubt else None
    await traffic.finish()

    extras, measured = trial.extras, flood and flood.completed / flood.seconds
    rows = [_row(traffic, step) for step in sorted(steps, key=lambda step: step.rate)]
    extras.tables.append(Table("The search for the highest rate", COLUMNS, rows))
    tables.draw(traffic)
    extras.measures["load.search"] = {
        "highest_rate": best,
        "predicted_ceiling": predicted,
        "measured_ceiling": measured,
    }
    for found in usual.findings:
        trial.report(found)
    if doubt:
        reached = f"the limits hold up to {best:.0f} operations a second; beyond that, "
        raise Inconclusive(reached * bool(best) + doubt)
    words = [f"The highest rate that meets the limits is {best:.0f} operations a second."]
    if predicted:
        words.append(f"The ceiling of a pool of {size}, size / hold time, is {predicted:.0f}.")
    if flood:
        words.append(f"Overloaded, the service got through {measured:.0f}.")
        if size and (used := _in_use(traffic, flood)) < SATURATED:
            words.append(
                f"Its pool was then seen in use {used:.0%} of the time: look elsewhere too."
            )
    extras.notes.append(" ".join(words))


def _next(steps: list[Step], predicted: float | None) -> float | None:
    low = max((step.rate for step in steps if step.meets), default=None)
    high = min((step.rate for step in steps if not step.meets), default=None)
    if low and high:
        return float((low * high) ** 0.5) if high > CLOSE_ENOUGH * low else None
    if high:
        return high / 2 if high > steps[0].rate / 16 else None
    assert low
    return min(max(predicted or 2 * low, 1.25 * low), 4 * low)


async def _step(traffic: Traffic, rate: float, seconds: float) -> Step:
    phase = traffic.begin(f"{rate:.0f}/s", rate / traffic.mix.rate, at_once=True)
    await traffic.run(seconds)
    await traffic.rest()
    await traffic.settle()
    reading, bounds = phase.reading(), traffic.mix.bounds
    ours = checks.bottleneck(reading, bounds)
    return Step(rate, phase, not ours and carried(traffic, phase), ours)


async def _flood(traffic: Traffic, rate: float, seconds: float) -> Phase | None:
    """A stretch in which more operations arrive than the service can take, and nothing else."""
    for _ in range(MOST_OVERLOADS):
        rate *= OVERLOAD
        traffic.begin("overload", rate / traffic.mix.rate, bystanders=0)
        await traffic.run(seconds / 3)
        phase = traffic.begin("overload", rate / traffic.mix.rate, bystanders=0)
        await traffic.run(seconds)
        await traffic.rest()
        await traffic.settle()
        if checks.bottleneck(phase.reading(), traffic.mix.bounds):
            return None
        if phase.completed < 0.93 * rate * phase.seconds:
            return phase
    return None


def _in_use(traffic: Traffic, phase: Phase) -> float:
    return phase.busy / phase.seconds / (traffic.trial.survey.capacity or float("inf"))


def _row(traffic: Traffic, step: Step) -> list[str]:
    phase, reading, size = step.phase, step.phase.reading(), traffic.trial.survey.capacity
    return [
        f"{step.rate:.0f}",
        f"{phase.completed / phase.seconds:.0f}",
        str(reading.operations_failed + reading.bystanders_failed),
        format_duration(reading.wait),
        f"{_in_use(traffic, phase):.0%}" if size else "-",
        step.ours or ("meets the limits" if step.meets else "too much"),
    ]
