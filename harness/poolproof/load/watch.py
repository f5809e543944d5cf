"""Turns what the taps, the server and Locust see into each phase's figures, as it happens.

It empties the history as it goes, so that a long run needs no more memory than a short one.
"""

import asyncio
from time import monotonic

from poolproof.engine.steps import label
from poolproof.engine.trial import Trial
from poolproof.history.events import Call, Sql, Statement
from poolproof.load.holds import Holds, Leg, Span
from poolproof.load.phases import Phase
from poolproof.load.profiles import Profile, pool_resets
from poolproof.load.protocol import BEFORE, HEALTH, PROBES, Sheet
from poolproof.load.timeline import Timeline
from poolproof.load.waits import Waits

TICK_SECONDS, SAMPLE_SECONDS = 0.02, 0.25
_SERVER = """
    with service as (
        select * from pg_stat_activity where datname = current_database()
        and backend_type = 'client backend' and usename <> current_user)
    select (select count(*) from service where state like 'idle in transaction%'),
           (select count(*) from pg_locks join service using (pid)
            where granted and locktype <> 'virtualxid'),
           (select coalesce(extract(epoch from clock_timestamp() - min(xact_start)), 0)::float8
            from service where backend_xmin is not null or backend_xid is not null)"""


class Watch:
    def __init__(self, trial: Trial) -> None:
        self.phases: list[Phase] = []
        self.timeline, self.waits = Timeline(), Waits(0, 0)
        self._trial, self._holds = trial, Holds(pool_resets(trial))
        self._legs: set[Leg] = set()
        self._likeliest: dict[Sql, Leg] = {}
        self._bystanders_providers: set[str] = set()
        self._open_calls: list[Call] = []
        self._last_write: list[Statement] = []
        self._last_call: list[Call] = []

    def expect(self, profiles: list[Profile]) -> None:
        """The bystander's comes first. After a fault, a known statement may lead somewhere new."""
        self._bystanders_providers = profiles[0].providers
        for profile in sorted(profiles, key=lambda profile: profile.holds_across_calls):
            self._legs.update(profile.legs)
            self._likeliest |= {leg[0]: leg for leg in profile.legs}

    async def keep_time(self) -> None:
        """Ticks are due at fixed times too, so a stall counts for every tick that it delays."""
        due = monotonic()
        while True:
            await asyncio.sleep(max(due - monotonic(), 0.001))
            now = monotonic()
            while due <= now:
                self._phase_at(due).harness_lag.add(now - due)
                due += TICK_SECONDS

    async def sample_server(self) -> None:
        trial, add = self._trial, self.timeline.add
        while True:
            [(idle, locks, age)] = await trial.lane.observer.fetch(_SERVER)
            now, phase = monotonic(), self.phases[-1]
            phase.locks, phase.snapshot_age = max(phase.locks, locks), max(phase.snapshot_age, age)
            add("count", "idle in transaction", now, idle)
            add("count", "locks held", now, locks)
            add("ms", "oldest snapshot", now, 1000 * age)
            for channel in trial.tap.channels:
                last = channel.connection.last
                if channel.connection.transaction and last and last.done:
                    self._paused(phase, now - max(last.done, phase.began), last.sql)
            await asyncio.sleep(SAMPLE_SECONDS)

    def take(self, sheet: Sheet) -> None:
        if not self.phases:
            return
        self._read_history()
        now = monotonic()
        for entry in sheet["entries"]:
            name = entry["name"]
            self.phases[entry["phase"]].requests[name].add(entry)
            if name == HEALTH:
                self.timeline.add("ms", "health check", now, 1000 * entry["longest"])
            elif name not in PROBES and not name.endswith(BEFORE):
                self.phases[sheet["phase"]].completed += entry["succeeded"]
        for number, lag in sheet["lags"]:
            self.phases[number].generator_lag.merge(lag)
        for number, due, sent, done, succeeded in sheet["bystanders"]:
            wait, phase = self.waits.wait(due, sent, done, succeeded), self.phases[number]
            phase.wait.add(wait)
            phase.mean_wait.add(wait)
            self.timeline.add("ms", "pool wait", due, 1000 * wait)
        self.waits.forget(now - 2 * self._trial.limits.request)

    def close(self) -> None:
        """The engine audits the data only after a case whose history shows that it wrote."""
        if self.phases:
            self._read_history()
        self._trial.history.statements[:0] = self._last_write
        self._trial.history.calls[:0] = self._last_call

    def _read_history(self) -> None:
        trial, history = self._trial, self._trial.history
        statements = [s for s in history.statements if s.connection.source == "service"]
        calls = [*self._open_calls, *history.calls]
        del history.statements[:], history.calls[:], history.connections[:-1]
        for traps in (trial.tap.traps, trial.lane.stub.traps):
            for trap in traps:
                trap.caught.clear()
        marker = trial.survey.parks_at
        self.waits.seen += [statement.at for statement in statements if statement.sql == marker]
        self._last_write = [s for s in statements if s.fate][-1:] or self._last_write
        self._last_call = calls[-1:] or self._last_call
        for span in self._holds.feed(statements):
            self._book(span)
        self._open_calls = [call for call in calls if not call.done]
        for call in calls:
            phase = self._phase_at(call.at)
            if call.provider not in self._bystanders_providers and not trial.is_foreign(
                label(call)
            ):
                phase.first_call = phase.first_call or call.at
            if call.done:
                phase.calls[label(call)].add(call.done - call.at)

    def _book(self, span: Span) -> None:
        phase = self._phase_at(span.at)
        phase.busy += span.held
        self._paused(phase, span.held - span.query, span.leg[0])
        if leg := span.leg if span.leg in self._legs else self._likeliest.get(span.leg[0]):
            phase.held[leg].add(span.held)
            phase.queries[leg].add(span.query)

    def _paused(self, phase: Phase, seconds: float, after: Sql) -> None:
        if not (after.ordinary and self._trial.is_foreign(after)):
            phase.paused(seconds, after)

    def _phase_at(self, moment: float) -> Phase:
        return next((p for p in reversed(self.phases) if p.began <= moment), self.phases[0])
