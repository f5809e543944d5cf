"""How each pool spent the window: the measurements that a diagnosis is chosen from."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from poolproof.live.lasting import lasts, share, steady
from poolproof.live.samples import Activity, PoolKey, Sample, Session, Window
from poolproof.live.settings import Scope

# A pool with a queue lends a returned connection at once. One idle for this long was not wanted.
SPARE_AFTER = 0.1
PAUSED: tuple[Activity, ...] = ("open", "aborted")


class Episode(NamedTuple):
    """One pause, statement or transaction of a session, as it was last seen."""

    session: Session
    seconds: float
    ended: bool = False


class Pattern(NamedTuple):
    episodes: list[Episode]  # the longest first
    lasting: bool
    share: float  # of the time for which the pool's connections were busy


@dataclass
class Pool:
    key: PoolKey
    views: list[tuple[Sample, list[Session]]]
    lasting: float

    @cached_property
    def size(self) -> int:
        return max(len(sessions) for _, sessions in self.views)

    @cached_property
    def dormant(self) -> set[int]:
        """The sessions that did nothing new from the first sample to the last."""
        first = {(session.pid, session.since) for session in self.views[0][1]}
        return {s.pid for s in self.views[-1][1] if (s.pid, s.since) in first}

    @property
    def frozen(self) -> bool:
        return len(self.dormant) == self.size

    @cached_property
    def unused(self) -> set[int]:
        return {s.pid for s in self.views[-1][1] if s.activity == "idle"} & self.dormant

    @cached_property
    def busy(self) -> float:
        """The share of the time that the connections in use spent in statements or transactions."""
        seen = [s for _, sessions in self.views for s in sessions if s.pid not in self.unused]
        return share([session.activity != "idle" for session in seen])

    @cached_property
    def full(self) -> bool:
        """Whether it lastingly had no connection to spare."""
        readings = []
        for sample, sessions in self.views:
            used = [session for session in sessions if session.pid not in self.unused]
            spare = [s for s in used if s.activity == "idle" and sample.age(s.since) > SPARE_AFTER]
            readings.append((sample.at, bool(used) and not spare))
        # Services keep the odd connection outside their pool, for a scheduler or a health check.
        outside = max(1, self.size // 5) if self.busy >= 0.7 else 0
        return len(self.unused) <= outside and steady(readings, self.lasting)

    @cached_property
    def old_transactions(self) -> list[Episode]:
        """Those still open that have lasted, and far outlasted any that was seen to end."""
        sample, sessions = self.views[-1]
        still_open = {(session.pid, session.transaction) for session in sessions}
        usual = max(
            (
                earlier.age(session.transaction)
                for earlier, others in self.views
                for session in others
                if session.activity == "open"
                and (session.pid, session.transaction) not in still_open
            ),
            default=0.0,
        )
        old = [
            Episode(session, seconds)
            for session in sessions
            if (seconds := self._transaction_age(session, sample)) >= max(self.lasting, 2 * usual)
        ]
        return sorted(old, key=lambda episode: -episode.seconds)

    def _transaction_age(self, session: Session, last: Sample) -> float:
        if session.activity != "aborted":
            return last.age(session.transaction)
        # It has no start time, and each statement that it rejects resets its only timestamp.
        began = session.since
        for _, sessions in reversed(self.views):
            earlier = next((s for s in sessions if s.pid == session.pid), None)
            if not earlier or earlier.activity in ("idle", "open"):
                break
            began = earlier.since if earlier.activity == "aborted" else began
        return last.age(began)

    @cached_property
    def abandoned(self) -> list[Episode]:
        """The old transactions in which nothing more can or does happen."""
        last = self.views[-1][0]
        return [
            old
            for old in self.old_transactions
            if old.session.activity == "aborted"
            or (old.session.activity == "open" and last.age(old.session.since) >= self.lasting)
        ]

    @cached_property
    def reused(self) -> list[Episode]:
        """The old transactions that mostly pause but still get statements.

        Each is a batch job, or a leak that went back to the pool and now serves other requests.
        """
        return [
            old
            for old in self.old_transactions
            if old not in self.abandoned
            and share([s.activity == "open" for _, s in self.history(old.session.pid)]) >= 0.5
        ]

    def history(self, pid: int) -> list[tuple[Sample, Session]]:
        return [(sample, s) for sample, sessions in self.views for s in sessions if s.pid == pid]

    def holds(self, at_least: float) -> Pattern:
        """Long pauses in transactions that do end, and are followed by others."""
        old = {episode.session.pid for episode in self.abandoned + self.reused}
        found = self.pattern(lambda s: s.activity in PAUSED and s.pid not in old, at_least)
        transactions = {e.session.transaction or e.session.since for e in found.episodes}
        turnover = len(transactions) > 1 and any(episode.ended for episode in found.episodes)
        return found._replace(lasting=found.lasting and turnover)

    def doing(self, activity: Activity, at_least: float) -> Pattern:
        return self.pattern(lambda session: session.activity == activity, at_least)

    def pattern(self, wanted: Callable[[Session], bool], at_least: float) -> Pattern:
        last = self.views[-1][0]
        episodes = {
            (session.pid, session.since): Episode(session, seconds, sample is not last)
            for sample, sessions in self.views
            for session in sessions
            if wanted(session) and (seconds := sample.age(session.since)) >= at_least
        }
        counts = [
            (sample.at, sum((s.pid, s.since) in episodes for s in sessions))
            for sample, sessions in self.views
        ]
        busy = sum(s.activity != "idle" for _, sessions in self.views for s in sessions)
        return Pattern(
            sorted(episodes.values(), key=lambda episode: -episode.seconds),
            lasts([(at, count > 0) for at, count in counts], self.lasting),
            sum(count for _, count in counts) / max(1, busy),
        )


def pools_in(window: Window, scope: Scope, lasting: float) -> list[Pool]:
    members: dict[PoolKey, list[list[Session]]] = defaultdict(lambda: [[] for _ in window.samples])
    for index, sample in enumerate(window.samples):
        for session in sample.sessions:
            listens = session.activity == "idle" and session.query.lower().startswith("listen")
            visible = session.activity not in ("hidden", "untracked")
            if visible and not listens and scope.covers(session, window.database):
                members[session.pool][index].append(session)
    return [
        Pool(key, list(zip(window.samples, sessions, strict=True)), lasting)
        for key, sessions in sorted(members.items())
    ]
