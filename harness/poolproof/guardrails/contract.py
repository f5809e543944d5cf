"""Fail a statement as an [[errors]] rule says, and see what the client and the counters get."""

import aiohttp

from poolproof.api import Inconclusive, Plan, SqlError, Step, Trial, errors
from poolproof.config.guardrails import ErrorRule
from poolproof.history.guardrails import ErrorReply
from poolproof.taps import requests

NAMED = {
    error.name: error
    for error in (
        errors.STATEMENT_TIMEOUT,
        errors.LOCK_TIMEOUT,
        errors.CANCELED,
        errors.DEADLOCK,
        errors.SERIALIZATION,
        errors.CHECK_VIOLATION,
        errors.READ_ONLY,
        SqlError("lock-not-available", "55P03", 'could not obtain lock on row in relation "any"'),
        SqlError("permission-denied", "42501", "permission denied for table any"),
    )
}
ONLY_WRITES = ("23", "25006")  # SQLSTATEs, by their start
POLL_SECONDS = 0.02


def error_of(rule: ErrorRule) -> SqlError:
    if rule.error:
        return NAMED[rule.error]
    usual = (error.message for error in NAMED.values() if error.sqlstate == rule.sqlstate)
    message = rule.message or next(usual, "the server could not run the statement")
    return SqlError(rule.label, str(rule.sqlstate), message)


def steps_for(plan: Plan, rule: ErrorRule) -> list[Step]:
    """In each operation, the first write that can fail so, or else the first read."""
    kinds = ["write"] if error_of(rule).sqlstate.startswith(ONLY_WRITES) else ["write", "read"]
    chosen = []
    for operation in plan.operations:
        if not rule.operations or operation.name in rule.operations:
            steps = [s for s in plan.steps_of(operation) if s.kind in kinds and not s.after_reply]
            steps.sort(key=lambda step: kinds.index(step.kind))
            chosen += steps if plan.thorough else steps[:1]
    return chosen


async def declared_reply(trial: Trial, rule: ErrorRule) -> None:
    error, before = error_of(rule), await _counters(trial, rule)
    held = await trial.hold_statement()
    retries = trial.trap(trial.step.is_like, float("inf"), lambda retry: retry.fail(error))
    held.fail(error)
    await trial.replied()
    retries.disarm()
    exchange, deadline = trial.flight.exchange, trial.clock() + trial.limits.release
    while True:  # a counter may rise just after the reply
        rises = {
            name: None if value is None else value - (before[name] or 0)
            for name, value in (await _counters(trial, rule)).items()
        }
        if trial.lane.down or all(map(rises.get, rule.raises)) or trial.clock() > deadline:
            break
        await trial.until(bool, POLL_SECONDS)
    for name in rule.keeps:
        if rises[name] is None:
            trial.extras.notes.append(f"[[errors]] keeps {name}, which is not published.")
    trial.look(
        ErrorReply(
            rule.label,
            error.message,
            exchange,
            rule.status,
            rule.with_headers,
            rule.without_headers,
            _unmet(trial, rule),
            {name: rises[name] for name in rule.raises},
            {name: rises[name] for name in rule.keeps},
        )
    )


def _unmet(trial: Trial, rule: ErrorRule) -> str:
    if not rule.expect:
        return ""
    request = trial.config.bystander.model_copy(update={"expect": rule.expect, "capture": {}})
    prepared = requests.prepare(request, {}, {**trial.lane.values, **trial.values})
    return requests.judge(request, prepared, trial.flight.exchange.body)[0]


async def _counters(trial: Trial, rule: ErrorRule) -> dict[str, float | None]:
    names, lane, request = [*rule.raises, *rule.keeps], trial.lane, trial.config.guardrails.metrics
    if not names:
        return {}
    from poolproof.metrics import read_counter  # slow to import, and most runs have no use for it

    # Not through the driver, which keeps only the start of a reply.
    prepared = requests.prepare(request, trial.config.headers, {**lane.values, **trial.values})
    try:
        async with aiohttp.request(
            request.method,
            lane.driver.url + prepared.path,
            headers=prepared.headers,
            data=prepared.body,
            allow_redirects=False,
            timeout=aiohttp.ClientTimeout(trial.limits.request),
        ) as reply:
            if not request.accepts(reply.status):
                raise ValueError(f"it got status {reply.status}")
            scrape = await reply.text(errors="replace")
        return {name: read_counter(scrape, name) for name in names}
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        problem = str(error) or "it got no reply"
        raise Inconclusive(f"guardrails.metrics ({request.request}): {problem}") from None
