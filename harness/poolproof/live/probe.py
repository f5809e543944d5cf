"""One window from start to finish: sample, diagnose, and make the result."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime

from poolproof.history.result import CaseResult, Result
from poolproof.live import figures
from poolproof.live.addresses import server_address
from poolproof.live.collect import collect
from poolproof.live.diagnose import FAULTS, Diagnosis, diagnose
from poolproof.live.samples import Unreadable, Window
from poolproof.live.server import Server
from poolproof.live.settings import Settings

_NO_QUEUE_SOURCE = "only --url, --metrics or --pgbouncer can show a queue"


async def probe(server: Server, settings: Settings) -> Result:
    result = Result("probe", started=datetime.now(UTC).isoformat(timespec="seconds"))
    began = time.monotonic()
    window = await collect(server, settings)
    logged = await asyncio.to_thread(_logged_requests, settings, result)
    diagnosis = diagnose(window, settings.scope, settings.limits, logged)
    result.subject = f"{server_address(settings.dsn)}/{window.database}"
    result.stack = f"PostgreSQL {window.version}" if window.version else ""
    result.diagnosis = diagnosis.name
    result.findings = diagnosis.findings
    result.problems = diagnosis.problems
    result.notes += diagnosis.notes
    result.cases = _cases(diagnosis)
    result.measures = figures.measures(window, diagnosis)
    result.tables = figures.tables(window, diagnosis)
    result.charts = figures.charts(window, diagnosis, settings.limits.pool_wait)
    if settings.stable and diagnosis.pools:
        _compare(result, window, diagnosis, settings, settings.stable)
    await _drill(result, server, settings)
    if result.verdict == "inconclusive":
        result.diagnosis = "unknown"
    result.seconds = time.monotonic() - began
    return result


def _logged_requests(settings: Settings, result: Result) -> dict[int, str]:
    if settings.log:
        from poolproof.live.request_ids import read_request_ids

        try:
            return read_request_ids(settings.log, settings.log_pid, settings.log_request_id)
        except Unreadable as error:
            result.notes.append(str(error))  # the diagnosis does not depend on it
    return {}


def _case_id(check: str) -> str:
    return f"probe/-/{check}/-"


def _cases(diagnosis: Diagnosis) -> list[CaseResult]:
    for found in diagnosis.findings:
        found.cases = [_case_id(found.kind)]
    failed = {found.kind for found in diagnosis.findings if found.severity == "error"}
    cases = []
    for check in dict.fromkeys([*FAULTS, *(found.kind for found in diagnosis.findings)]):
        case = CaseResult(_case_id(check), "pass")
        if check in failed:
            case.verdict = "fail"
        elif diagnosis.problems or not diagnosis.pools:
            case.verdict, case.reason = "inconclusive", "the probe could not see enough"
        elif check == "pool-too-small" and not diagnosis.waiting.measured:
            case.verdict, case.reason = "skipped", _NO_QUEUE_SOURCE
        cases.append(case)
    return cases


def _compare(
    result: Result, window: Window, canary: Diagnosis, settings: Settings, application: str
) -> None:
    # The bystander and the metrics are the canary's, and say nothing of the stable release.
    database_only = replace(window, visits=[], scrapes=[], problems=[])
    scope = replace(settings.scope, application=application)
    stable = diagnose(database_only, scope, settings.limits)
    result.problems += [problem for problem in stable.problems if problem not in result.problems]
    result.measures["stable_diagnosis"] = stable.name
    result.tables.append(figures.comparison(window, {"canary": canary, "stable": stable}))
    shared = {found.kind for found in stable.findings}
    for found in result.findings if stable.pools else ():
        shows = "shows this too" if found.kind in shared else "does not show this"
        found.evidence.append(f"the stable release {shows}")


async def _drill(result: Result, server: Server, settings: Settings) -> None:
    if not (settings.failing and settings.url):
        return
    from poolproof.live.drill import drill

    case = CaseResult(_case_id("failing-request"), "pass")
    if result.verdict != "pass":
        case.verdict, case.reason = "skipped", "it is sent only to a service that was seen well"
    else:
        try:
            if found := await drill(server, settings, settings.url, settings.failing):
                case.verdict, found.cases = "fail", [case.id]
                result.findings.insert(0, found)
                result.diagnosis = found.kind if found.kind in FAULTS else "unknown"
        except Unreadable as error:
            case.verdict, case.reason = "inconclusive", str(error)
    result.cases.append(case)
