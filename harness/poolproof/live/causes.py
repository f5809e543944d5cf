"""The ways in which one pool's connections can be tied up, each as a finding or None."""

from collections.abc import Mapping
from dataclasses import dataclass

from poolproof.durations import format_duration
from poolproof.history.findings import Finding, finding
from poolproof.live.evidence import count, describe, statement
from poolproof.live.lasting import share
from poolproof.live.locks import root_blockers
from poolproof.live.pools import SPARE_AFTER, Episode, Pool
from poolproof.live.samples import Window
from poolproof.live.settings import Limits
from poolproof.live.waiting import Waiting

_LARGE_SHARE = 0.35  # of a pool's busy time: enough to be why it is full
_MOSTLY_UNUSED = 0.2
_CLOCK_SLACK = 0.005


@dataclass
class Causes:
    pool: Pool
    others: list[Pool]
    window: Window
    waiting: Waiting
    limits: Limits
    logged: Mapping[int, str]

    @property
    def suspect(self) -> bool:
        """Whether somebody waits, and could be waiting for this pool."""
        elsewhere = self.pool.frozen and self.waiting.bystander_served and not self._alone
        return self.waiting.somebody and not elsewhere

    @property
    def _starving(self) -> bool:
        return self.suspect and (self.pool.full or self.waiting.queue_seen)

    @property
    def _may_starve(self) -> bool:
        """Nothing shows the queue, but any new request would have had to join it."""
        # One session beside pools that work is more likely a console or a job than a service.
        service = self.pool.size > 1 or self._alone
        return not self.waiting.measured and self.pool.full and service

    @property
    def _job_beside_a_queue(self) -> bool:
        """Whether it is one long statement, while another pool is full and explains the wait."""
        crowded = any(other.full and not other.frozen for other in self.others)
        return self.pool.size == 1 and self.pool.frozen and crowded

    @property
    def _alone(self) -> bool:
        return all(len(other.unused) == other.size for other in self.others)

    def leak(self) -> Finding | None:
        pool = self.pool
        if leaked := pool.abandoned:
            certain = any(episode.session.activity == "aborted" for episode in leaked)
            unwatched = not self.waiting.measured and len(leaked) > 1
            harmful = certain or unwatched or self.suspect or self._may_starve
            if not harmful and pool.size == 1 and self.waiting.measured:
                return None  # not in a pool: somebody's console or script
            summary = f"{pool.key} left {count(len(leaked), 'transaction')} open"
            return self._found("leaked-transaction", summary, leaked, harmful)
        if pool.reused:
            harmful = self._serves_bystander() or (self.suspect and (pool.size > 1 or self._alone))
            if harmful or (self._alone and self._may_starve):
                summary = f"{pool.key} runs new statements in a transaction that never ends"
                return self._found("leaked-transaction", summary, pool.reused, harmful)
        return None

    def _serves_bystander(self) -> bool:
        """Whether the bystander's statements land in a transaction that is older than it."""
        visits = [visit for visit in self.window.visits if visit.served]
        if len(visits) < 3:
            return False
        reused = {episode.session.pid for episode in self.pool.reused}
        if self._alone and len(reused | self.pool.dormant) == self.pool.size:
            return True  # nothing else ran a statement
        if sum(visit.seconds for visit in visits) > self.window.seconds / 4:
            return False  # coincidences would be likely
        for pid in reused:
            moves = {
                s.since: sample.at - sample.age(s.since) for sample, s in self.pool.history(pid)
            }
            during = [
                any(v.start - _CLOCK_SLACK <= at <= v.end + _CLOCK_SLACK for v in visits)
                for at in moves.values()
            ]
            if sum(during) >= 3 and share(during) >= 0.7:
                return True
        return False

    def lock_contention(self) -> Finding | None:
        waits = self.pool.doing("locked", self.limits.pool_wait)
        if not waits.lasting:
            # On a hot row every wait is short, yet together they can fill the pool.
            waits = self.pool.doing("locked", 0)
            if not (waits.lasting and self._starving and waits.share >= _LARGE_SHARE):
                return None
        # A standby worker waits on an advisory lock for as long as the leader lives.
        standby = all(episode.session.wait == "Lock:advisory" for episode in waits.episodes)
        if standby and self.waiting.nobody:
            return None
        roots, prepared = root_blockers(self.pool)
        summary = f"{self.pool.key} waits for locks"
        summary += f" held by pid {roots[0].session.pid}" if roots else ""
        found = self._found("lock-contention", summary, waits.episodes, harmful=True)
        found.evidence[:0] = [f"at the root: {line}" for line in describe(roots[:3], self.logged)]
        if prepared:
            found.evidence.insert(0, "at the root: a prepared transaction; see pg_prepared_xacts")
        return found

    def hold(self) -> Finding | None:
        # With a queue behind them, pauses too short to mention otherwise are the cause.
        holds = self.pool.holds(self.limits.hold / 3)
        harmful = self._starving and holds.share >= _LARGE_SHARE
        if not harmful:
            holds = self.pool.holds(self.limits.hold)
            harmful = self._may_starve and holds.share >= _LARGE_SHARE
        if not holds.lasting:
            return None
        summary = (
            f"{self.pool.key} keeps pausing inside transactions: {len(holds.episodes)} pauses of "
            f"up to {format_duration(holds.episodes[0].seconds)}"
        )
        return self._found("held-across-call", summary, holds.episodes, harmful)

    def slow_query(self) -> Finding | None:
        # With a queue, a statement is slow if it alone takes longer than a waiter may wait.
        limit = self.limits.slow_query
        slow = self.pool.doing("running", min(limit, self.limits.pool_wait * 1.2))
        harmful = self._starving and slow.share >= _LARGE_SHARE and not self._job_beside_a_queue
        if not harmful:
            slow = self.pool.doing("running", limit)
            at_once = len({episode.session.pid for episode in slow.episodes})
            if self.waiting.measured or slow.share < _LARGE_SHARE or at_once < self.pool.size / 2:
                return None
            harmful = self._may_starve
        if not slow.lasting:
            return None
        longest = format_duration(slow.episodes[0].seconds)
        summary = f"{self.pool.key} spends its connections on statements of up to {longest}"
        return self._found("slow-query", summary, slow.episodes, harmful)

    def checked_out_idle(self) -> Finding | None:
        """The pool says that it has a queue while the server sees its connections do nothing."""
        pool = self.pool
        if not self.waiting.queue_seen or pool.full or pool.busy >= _MOSTLY_UNUSED:
            return None
        if pool.frozen:
            summary = f"{pool.key} has a queue, yet never uses its connections"
            kind, idle = "leaked-connection", pool.doing("idle", pool.lasting)
        else:
            summary = f"{pool.key} keeps connections checked out while it sends them nothing"
            kind, idle = "held-across-call", pool.doing("idle", SPARE_AFTER)
        return self._found(kind, summary, idle.episodes, harmful=True) if idle.lasting else None

    def too_small(self) -> Finding | None:
        pool = self.pool
        working = pool.busy >= _MOSTLY_UNUSED or (self.waiting.queue_seen and pool.full)
        if not (self.waiting.queued and self._starving and working) or pool.dormant - pool.unused:
            return None
        free = min(sample.allowances[0].free for sample in self.window.samples)
        return finding(
            "pool-too-small",
            f"{pool.key} has more short work than {count(pool.size, 'connection')} can do",
            *self.waiting.evidence,
            f"its connections were busy {pool.busy:.0%} of the time, and no leak, pause, lock or "
            "slow statement accounts for that",
            f"the server has room for {count(free, 'more connection')}",
        )

    def long_transaction(self) -> Finding | None:
        slow = self.pool.doing("running", self.limits.slow_query)
        episodes = self.pool.old_transactions or (slow.episodes if slow.lasting else [])
        if not episodes:
            return None
        age = format_duration(episodes[0].seconds)
        summary = f"{self.pool.key} has kept a transaction open for {age}"
        return self._found("long-transaction", summary, episodes, harmful=False)

    def _found(self, kind: str, summary: str, episodes: list[Episode], harmful: bool) -> Finding:
        evidence = describe(episodes, self.logged)
        if self.pool.full:
            evidence.append(f"it had no connection to spare, of {self.pool.size}")
        evidence += self.waiting.evidence if harmful else ["nobody was seen waiting for it"]
        found = finding(kind, summary, *evidence, severity="error" if harmful else "warning")
        if episodes[0].session.activity != "idle":
            found.statement = statement(episodes[0].session)
        return found
