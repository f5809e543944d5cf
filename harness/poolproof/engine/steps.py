"""Steps: the statements and calls that an operation makes every time, and how to know each again.

"Statement 7" is no address, since pollers share the pool. An ordinary statement is known by its
shape and occurrence. BEGIN, COMMIT and the like are the same for everybody, so they are known by
the operation's statement that they follow.
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from poolproof.config.request import Operation
from poolproof.history.events import Call, Connection, Source, Sql, Statement
from poolproof.wire.shapes import step_name

Event = Statement | Call
_FOREIGN = object()


@dataclass(eq=False)
class Recording:
    """What an operation does when nothing goes wrong."""

    name: str
    request: Operation
    steps: list[Step] = field(default_factory=list)
    statements: Counter[Sql] = field(default_factory=Counter)
    seconds: float = 0.0
    longest_pause: float = 0.0  # between two of the steps before its reply
    trailing_seconds: float = 0.0  # from its reply to its last step
    streams: bool = False  # its reply comes in more than one piece
    does_damage: bool = False  # to the pool, even with no fault
    nests: bool = False  # it needs more than one connection at once
    source: Source = "service"
    stranded_by: str | None = None  # for the reconciler's work: what leaves the operation stuck


@dataclass(eq=False)
class Step:
    operation: Recording = field(repr=False)
    name: str
    address: Hashable = field(repr=False)
    text: str
    sql: Sql | None = None  # None for a provider call
    provider: str | None = None
    effect: bool = False
    in_transaction: bool = False
    strict: bool = False  # above READ COMMITTED
    commits: bool = False  # it makes a write durable
    after_reply: bool = False
    repeat: bool = False  # neither the first nor the last of a run of the same statement

    @property
    def kind(self) -> str:
        return self.sql.kind if self.sql else "call"

    @property
    def ordinary(self) -> bool:
        return self.kind in ("read", "write")

    def is_like(self, event: Event) -> bool:
        return event.sql == self.sql if isinstance(event, Statement) else self.text == label(event)


def label(event: Event) -> str:
    return event.sql.text if isinstance(event, Statement) else f"{event.provider}: {event.route}"


class Locator:
    """Gives each event its address. It must see all of them, in order, from the request on."""

    def __init__(self, own: Collection[Sql]) -> None:
        self._own = own
        self._counts: Counter[Hashable] = Counter()
        self._latest: Hashable = None
        self._anchors: dict[Connection, Hashable] = {}

    def address(self, event: Event) -> Hashable:
        if isinstance(event, Call):
            return self._numbered(label(event))
        sql, connection = event.sql, event.connection
        if sql.ordinary:
            if sql not in self._own:
                self._anchors[connection] = _FOREIGN
                return None
            self._latest = self._anchors[connection] = self._numbered(sql)
            return self._latest
        anchor = self._anchors.get(connection)
        if sql.kind in ("begin", "ping") or (sql.kind == "set" and anchor is _FOREIGN):
            anchor = self._anchors[connection] = None
        if anchor is _FOREIGN:
            return None
        return self._numbered(("after", anchor, sql) if anchor else ("before", self._latest, sql))

    def _numbered(self, key: Hashable) -> Hashable:
        self._counts[key] += 1
        return key, self._counts[key]


def without_foreign(
    events: Sequence[Event], own: Collection[Sql], background: Collection[Hashable]
) -> list[Event]:
    """Leave out the BEGINs and pings that, as only hindsight shows, led to another's statement.

    So too those of a poller whose statement had not come when the recording ended.
    """
    kept: list[Event] = []
    leads_to_foreign: dict[Connection, bool] = {}
    for event in reversed(events):
        if isinstance(event, Statement):
            if event.sql.ordinary:
                leads_to_foreign[event.connection] = event.sql not in own
            elif event.connection not in leads_to_foreign:
                if event.sql.kind in ("begin", "ping") and event.sql in background:
                    continue
            elif leads_to_foreign[event.connection]:
                if event.sql.kind in ("begin", "ping", "set"):
                    continue
                if event.sql.kind in ("commit", "reset"):
                    leads_to_foreign[event.connection] = False
        kept.append(event)
    return kept[::-1]


def add_steps(
    recording: Recording,
    runs: Sequence[tuple[Sequence[Event], float]],
    background: Collection[Hashable],
) -> None:
    """Fill in what every run had in common. Each run is its events and the time of its reply."""
    counts = [Counter(e.sql for e in events if isinstance(e, Statement)) for events, _ in runs]
    own = {sql for sql in counts[0] if sql not in background and all(sql in c for c in counts)}
    located: list[dict[Hashable, Event]] = []
    for events, _ in runs:
        locator = Locator(own)
        kept = without_foreign(events, own, background)
        located.append({locator.address(event): event for event in kept})
    common = [
        (address, event)
        for address, event in located[-1].items()
        if address and all(address in run for run in located) and label(event) not in background
    ]
    events, _ = runs[-1]
    statements = [event for event in events if isinstance(event, Statement)]
    writing = {s.transaction for s in statements if s.fate}
    totals = Counter(
        event.sql if isinstance(event, Statement) else label(event) for _, event in common
    )
    seen: Counter[Hashable] = Counter()
    names: Counter[str] = Counter()
    for address, event in common:
        if isinstance(event, Statement):
            step = Step(
                recording, step_name(event.sql), address, label(event) or "(empty)", event.sql
            )
            transaction = event.transaction
            step.in_transaction = bool(transaction)
            step.strict = transaction.strict if transaction else event.connection.strict
            commit = bool(transaction) and "commit" in event.sql.parts
            step.commits = (
                transaction in writing if commit else bool(event.fate and not transaction)
            )
            recording.statements[event.sql] += 1
        else:
            name = "-".join(re.findall(r"[a-z0-9]+", event.route.lower()))[:48]
            step = Step(recording, name, address, label(event), None, event.provider)
            step.effect = event.ledger is not None
            step.in_transaction = any(
                s.transaction and s.sql in own and s.at < event.at < (s.transaction.ended or 0)
                for s in statements
            )
        step.after_reply = any(
            run[address].at > replied for run, (_, replied) in zip(located, runs, strict=True)
        )
        key = step.sql or step.text
        seen[key] += 1
        names[step.name] += 1
        step.name += f"-{names[step.name]}" if names[step.name] > 1 else ""
        # Each transaction's BEGIN and COMMIT are steps of their own, unless in a loop.
        looped = step.ordinary or not step.sql or (recording.steps and recording.steps[-1].repeat)
        step.repeat = bool(looped) and 1 < seen[key] < totals[key]
        recording.steps.append(step)
    for run, (_, replied) in zip(located, runs, strict=True):
        times = [run[address].at for address, _ in common]
        pauses = [later - earlier for earlier, later in pairwise(times) if later < replied]
        trailing = [time - replied for time in times]
        recording.trailing_seconds = max([recording.trailing_seconds, *trailing])
        recording.longest_pause = max([recording.longest_pause, *pauses])
