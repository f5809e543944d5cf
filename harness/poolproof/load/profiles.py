"""What each request costs when it has the service to itself."""

from collections import Counter
from dataclasses import dataclass, field
from statistics import median

from poolproof.config import placeholders
from poolproof.config.request import Request
from poolproof.engine.startup import Unwell
from poolproof.engine.steps import Recording, label
from poolproof.engine.trial import Trial
from poolproof.history.events import Call, Exchange, Sql, Statement
from poolproof.load.holds import Holds, Leg
from poolproof.load.waits import Waits

RUNS, BYSTANDER_RUNS, ENOUGH_SECONDS = 3, 15, 0.08


@dataclass
class Profile:
    """An operation, or the bystander. Times are medians, in seconds."""

    name: str
    cost: float = 0.0  # an arrival from start to end, `before` steps and later work included
    seconds: float = 0.0  # the request alone, as are the rest
    held: float = 0.0
    provider: float = 0.0
    legs: Counter[Leg] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    holds_across_calls: bool = False
    shapes: Counter[Sql] = field(default_factory=Counter)  # these two include the `before` steps
    providers: set[str] = field(default_factory=set)


@dataclass
class _Run:
    began: float
    exchange: Exchange
    statements: list[Statement]
    calls: list[Call]


def pool_resets(trial: Trial) -> bool:
    return any(sql.kind == "reset" for sql in trial.survey.bystander)


async def profile_bystander(trial: Trial) -> tuple[Profile, Waits]:
    marker = trial.survey.parks_at
    runs = await _repeat(trial, [trial.config.bystander], BYSTANDER_RUNS, None)
    marks = [
        (run.exchange, statement.at)
        for run in runs
        for statement in [s for s in run.statements if s.sql == marker][:1]
    ]
    lead = median([at - exchange.sent for exchange, at in marks] or [runs[0].exchange.seconds])
    profile = _profile(trial, "bystander", runs)
    each = trial.survey.bystander[marker] if marker else 1
    return profile, Waits(lead, max(profile.seconds - lead, 0), each)


async def profile_operation(trial: Trial, operation: Recording) -> Profile:
    requests = [*operation.request.before, operation.request]
    return _profile(trial, operation.name, await _repeat(trial, requests, RUNS, operation))


async def _repeat(
    trial: Trial, requests: list[Request], most: int, operation: Recording | None
) -> list[_Run]:
    name = operation.name if operation else None
    if name not in trial.lane.warm:
        await _run(trial, requests, operation)
        trial.lane.warm.add(name)
    runs = [await _run(trial, requests, operation)]
    while len(runs) < most and trial.clock() - runs[0].began < ENOUGH_SECONDS:
        runs.append(await _run(trial, requests, operation))
    return runs


async def _run(trial: Trial, requests: list[Request], operation: Recording | None) -> _Run:
    lane, history, began = trial.lane, trial.history, trial.clock()
    values, statements, calls = {"case": placeholders.token()}, history.statements, history.calls
    del statements[:], calls[:]
    for request in requests:
        flight = lane.send(request, "before", values)
        if not await lane.finish(flight):
            raise Unwell("A request", flight.exchange, lane)
        values |= flight.exchange.captured
    if operation and any(step.after_reply for step in operation.steps):
        await lane.quiet(0.005 + 1.5 * operation.longest_pause, trial.limits.release)
    history.exchanges.clear()
    return _Run(began, flight.exchange, list(statements), list(calls))


def _profile(trial: Trial, name: str, runs: list[_Run]) -> Profile:
    profile, costs, held, provider = Profile(name), [], [], []
    pollers = {s for s in trial.survey.background if isinstance(s, Sql) and s.ordinary}
    for run in runs:
        statements = [s for s in run.statements if s.sql not in pollers]
        calls = [call for call in run.calls if not trial.is_foreign(label(call))]
        profile.shapes |= Counter(statement.sql for statement in statements)
        profile.providers |= {call.provider for call in calls}
        late = [s.done or s.at for s in statements if not trial.is_foreign(s.sql)]
        costs.append(max([run.exchange.done or 0, *late]) - run.began)
        holds = Holds(pool_resets(trial))
        spans = [*holds.feed(s for s in statements if s.at >= run.exchange.sent), *holds.flush()]
        calls = [call for call in calls if call.at >= run.exchange.sent]
        held.append(sum(span.held for span in spans))
        provider.append(sum((call.done or call.at) - call.at for call in calls))
        profile.legs, profile.calls = Counter(s.leg for s in spans), Counter(map(label, calls))
        profile.holds_across_calls = any(s.at < c.at < s.at + s.held for s in spans for c in calls)
    profile.cost, profile.held, profile.provider = median(costs), median(held), median(provider)
    profile.seconds = median(run.exchange.seconds for run in runs)
    return profile
