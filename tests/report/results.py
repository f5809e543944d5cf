"""Results written out by hand, for the reports to draw."""

import math

from poolproof.history.findings import Span, finding
from poolproof.history.result import CaseResult, Chart, Coverage, Result, StepCoverage, Table

STEPS = {
    "begin": "BEGIN",
    "select-orders": "SELECT id, total, status FROM orders WHERE id = ? FOR UPDATE",
    "update-orders": "UPDATE orders SET status = ? WHERE id = ?",
    "post-charges": "POST /charges",
    "commit": "COMMIT",
}
LEAKING = ["exceptions/pay/update-orders/deadlock", "exceptions/pay/update-orders/read-only"]
HOLDING = "providers/pay/post-charges/slow"


def cases(operation):
    ids = [f"baseline/{operation}/-/-", f"exceptions/{operation}/update-orders/deadlock+reset"]
    for step, text in STEPS.items():
        faults = ["connections/reset", "connections/terminate", "connections/lost-reply"]
        if step == "post-charges":
            faults = ["providers/slow", "providers/silent", "providers/500-after-effect"]
        elif "orders" in text:
            faults += ["exceptions/deadlock", "exceptions/lock-timeout", "exceptions/read-only"]
        ids += [fault.replace("/", f"/{operation}/{step}/") for fault in [*faults, "kills/sigkill"]]
    return [CaseResult(id, "pass", 0.02) for id in ids]


def passing(operations=("pay", "refund")):
    steps = [StepCoverage(name, text, True) for name, text in STEPS.items()]
    return Result(
        subject="poolproof.toml",
        started="2027-01-02T10:00:00+00:00",
        seconds=4.2,
        stack="PostgreSQL 17 and Toxiproxy 2.11, local processes",
        cases=[case for operation in operations for case in cases(operation)],
        coverage=[Coverage(operation, list(steps)) for operation in operations],
        background=["SELECT id FROM jobs FOR UPDATE SKIP LOCKED"],
    )


def failing():
    result = passing()
    leak = finding(
        "leaked-transaction",
        "an aborted transaction was still open 1.0 s after its request ended",
        "backend 4242 is idle in transaction (aborted), for 1.0 s",
        "the bystander waited 1.0 s, against a limit of 250 ms",
    )
    leak.operation, leak.cases, leak.step = "pay", list(LEAKING), "update-orders"
    leak.statement, leak.fault = STEPS["update-orders"], "deadlock (40P01)"
    leak.log = ["Error handling request", "DeadlockDetectedError: deadlock detected"]
    leak.replay = f"poolproof run {'services/checkout/' * 8}poolproof.toml --only {LEAKING[0]}"
    leak.timeline = [
        Span("request", "POST /orders/7/pay: 500", 0, 0.012, "failed"),
        Span("transaction", "aborted", 0.002, 1.3, "open"),
        Span("fault", "deadlock", 0.008, 0.008, "failed"),
        Span("bystander", "GET /products/1", 1.0, 1.3, "open"),
    ]
    held = finding("held-across-call", "the transaction stays open while payments is awaited")
    held.operation, held.cases, held.statement = "pay", [HOLDING], "POST /charges"
    held.timeline = [
        Span("request", "POST /orders/7/pay: 200", 0, 0.56),
        Span("connection", "backend 4243", 0.01, 0.55),
        Span("transaction", "BEGIN to COMMIT", 0.02, 0.54),
        Span("provider", "POST /charges", 0.05, 0.5),
        Span("bystander", "GET /products/1", 0.08, 0.57),
    ]
    warning = finding("guardrail", "statement_timeout is not set", "SHOW gave 0")
    result.findings = [warning, leak, held]
    for case in result.cases:
        if case.id in [*LEAKING, HOLDING]:
            case.verdict = "fail"
        elif case.id.startswith("kills/refund"):
            case.verdict, case.reason = "skipped", "no recovery is configured"
    result.notes = ["the pool's capacity is 1"]
    return result


def measured():
    x = [second / 2 for second in range(120)]
    wait = [None if 50 < t < 53 else 4 + 400 * (20 < t < 40) + 30 * math.sin(t) ** 2 for t in x]
    series = {"p95": wait, "median": [w and w / 3 for w in wait]}
    bands = [("control", 0, 20), ("slow provider", 20, 40), ("recovery", 40, 60)]
    return Result(
        command="load",
        seconds=60,
        cases=[CaseResult("load/-/-/slow-provider", "pass", 60)],
        charts=[
            Chart("Bystander's pool wait", "ms", x, series, limit=250, bands=bands),
            Chart("Throughput", "requests/s", [1, 2, 4, 8], {"ok": [90, 170, 300, 1310]}, "size"),
        ],
        tables=[Table("Pool sizes", ["size", "p95 wait"], [["1", "412 ms"], ["2", "12 ms"]])],
    )


def saying(text):
    """A result with this text wherever a user's or a service's words can get."""
    found = finding("crash", text, text, fix=text)
    found.operation = found.step = found.statement = found.fault = found.replay = text
    found.cases, found.log = [f"kills/{text}/{text}/{text}"], [text]
    found.timeline = [Span("request", text, 0, 1)]
    return Result(
        subject=text,
        stack=text,
        cases=[CaseResult(found.cases[0], "fail"), CaseResult(f"a/{text}", "skipped", 0, text)],
        findings=[found],
        coverage=[Coverage(text, [StepCoverage(text, text)])],
        background=[text],
        notes=[text],
        problems=[text],
        tables=[Table(text, [text], [[text]])],
        charts=[Chart(text, text, [0, 1], {text: [1, 2]}, text, 1, [(text, 0, 1)])],
        measures={text: [text]},
    )
