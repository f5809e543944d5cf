"""Whether the server, a database or a role has run out of connections."""

from collections import Counter
from collections.abc import Iterator

from poolproof.history.findings import Finding, finding
from poolproof.live.evidence import count
from poolproof.live.lasting import lasts
from poolproof.live.pools import Pool
from poolproof.live.samples import Allowance, Window
from poolproof.live.waiting import Waiting

KIND = "server-connections-exhausted"
_NEARLY_FULL = 0.9
_USERS_SHOWN = 5


def server_exhausted(window: Window, lasting: float) -> Finding | None:
    refused = [(at, True) for at, _ in window.refusals]
    full = [(sample.at, sample.allowances[0].free == 0) for sample in window.samples]
    if not lasts(sorted(refused + full), lasting):
        return None
    evidence = [f"the probe was refused too: {message}" for _, message in window.refusals[-1:]]
    if window.samples:
        fullest = max(window.samples, key=lambda sample: sample.allowances[0].used)
        users = Counter(session.pool for session in fullest.sessions if not session.worker)
        evidence.append(_usage(fullest.allowances[0]))
        evidence += [
            f"{pool} has {count(number, 'connection')}"
            for pool, number in users.most_common(_USERS_SHOWN)
        ]
    return finding(KIND, "The server has no connection left to give", *evidence)


def tight_allowances(
    window: Window, pools: list[Pool], waiting: Waiting, lasting: float
) -> Iterator[Finding]:
    """A role or database at its CONNECTION LIMIT, and a server that is nearly full."""
    ours = {("role", p.key.role) for p in pools} | {("database", p.key.database) for p in pools}
    series: dict[tuple[str, str], list[tuple[float, Allowance]]] = {}
    for sample in window.samples:
        for allowance in sample.allowances:
            series.setdefault((allowance.kind, allowance.name), []).append((sample.at, allowance))
    for (kind, name), readings in series.items():
        usage = _usage(max((allowance for _, allowance in readings), key=lambda a: a.used))
        if kind == "server":
            if lasts([(at, a.used >= _NEARLY_FULL * a.limit) for at, a in readings], lasting):
                yield finding(KIND, "The server is nearly full", usage, severity="warning")
        elif (kind, name) in ours and lasts([(at, a.free == 0) for at, a in readings], lasting):
            yield finding(
                KIND,
                f"The {kind} {name} is at its connection limit",
                usage,
                *waiting.evidence,
                severity="warning" if waiting.nobody else "error",
                fix=f"Keep pool size x instances under the {kind}'s CONNECTION LIMIT.",
            )


def _usage(allowance: Allowance) -> str:
    return f"{allowance.used} connections are open, where ordinary roles may have {allowance.limit}"
