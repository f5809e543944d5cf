"""The providers' ledgers beside the database, and the reconciler that must make them agree."""

from time import monotonic

from poolproof.checks.books import unbalanced
from poolproof.config import references
from poolproof.config.providers import Recovery
from poolproof.engine.lane import Lane
from poolproof.history.looks import Books
from poolproof.stack.process import Process
from poolproof.taps.journal import Condition
from poolproof.taps.observer import Blocked

POLL_SECONDS = 0.02


class Bookkeeper:
    """Counts only what has changed since it last ruled off."""

    def __init__(self, lane: Lane) -> None:
        self.recovery = lane.config.recovery or Recovery()
        self.reconcilers: list[Process] = []
        self._lane = lane
        self._ledgers = references.ledgers(lane.config)
        self._at_least_once = frozenset(name for name, lax in self._ledgers.items() if lax)
        self._old = Books()
        self._first_entry = 0
        self._ruled_off = False

    @property
    def needed(self) -> bool:
        return bool(self._ledgers or self.recovery.stuck)

    @property
    def crashed(self) -> Process | None:
        failed = (process for process in self.reconcilers if process.returncode)
        return next(failed, None) if self.recovery.mode == "daemon" else None

    async def rule_off(self) -> None:
        self._old, self._ruled_off = Books(), False
        self._first_entry = len(self._lane.stub.ledger.entries)
        self._old, self._ruled_off = await self.read(), True

    async def read(self) -> Books:
        lane, old, books = self._lane, self._old, Books(at_least_once=self._at_least_once)
        if self.recovery.stuck:
            books.stuck = await self._references("recovery.stuck", self.recovery.stuck) - old.stuck
        for name, sql in self.recovery.settled.items():
            found = await self._references(f"recovery.settled.{name}", sql)
            books.settled[name] = found - old.settled.get(name, set())
        for name in self._ledgers:
            counts = lane.stub.ledger.counts(name, self._first_entry)
            books.effects[name] = {
                reference: len(lane.stub.ledger.matches(name, reference)) for reference in counts
            }
            if name in books.settled:  # a repeat of what was settled earlier is no orphan
                books.settled[name] |= old.settled.get(name, set()) & counts.keys()
                # Nor is an earlier effect that has been settled only now.
                late = books.settled[name] - counts.keys()
                books.settled[name] -= {ref for ref in late if lane.stub.ledger.matches(name, ref)}
        lane.site.seen_stuck |= bool(books.stuck) and self._ruled_off
        return books

    async def advance(self) -> bool:
        try:
            if self.recovery.advance:
                await self._lane.observer.run("recovery.advance", self.recovery.advance)
        except Blocked:
            return False
        return True

    async def start_reconciler(self) -> None:
        if command := self.recovery.command:
            lane = self._lane
            process = await lane.install("reconciler").start(command, lane.journal.changed)
            self.reconcilers.append(process)

    async def stop_reconcilers(self) -> None:
        while self.reconcilers:
            await self.reconcilers.pop().kill()
        if tap := self._lane.taps.get("reconciler"):
            await self._lane.journal.until(lambda: not tap.channels, 1)

    async def deliver_webhooks(self) -> None:
        lane = self._lane
        webhooks = lane.stub.ledger.webhooks
        for webhook in list(webhooks):
            if await lane.finish(lane.send(webhook.request, "webhook", webhook.values)):
                webhooks.remove(webhook)

    async def reconcile(
        self, while_progressing: bool = False, unless: Condition = bool, copies: int = 1
    ) -> Books:
        """Let recovery run until the books balance or `recovery.within` has passed.

        With many cases' work waiting, `while_progressing` gives each piece of it that long.
        """
        lane, within = self._lane, self.recovery.within
        tap = lane.taps.get("reconciler")
        began = advanced = monotonic()
        connected = tap.connections_made if tap else 0
        fewest, started, due = None, bool(self.reconcilers) or not tap, True
        while True:
            await self.deliver_webhooks()
            books, now = await self.read(), monotonic()
            books.waited, books.final = now - began, True
            if not (open_items := len(unbalanced(books))) or unless():
                return books
            if not started:  # the clock starts when the reconciler has, however slow that is
                assert tap
                started = tap.connections_made > connected
                started |= any(process.returncode is not None for process in self.reconcilers)
                # It is seldom slower to start than the service, and may never connect at all.
                began = now if now - advanced < 1 + 4 * lane.site.start_seconds else began
            if while_progressing and fewest is not None and open_items < fewest:
                began = now
            fewest = min(open_items, fewest or open_items)
            if now - began > within or self.crashed:
                return books
            # Again later, for the lease of a reconciler that failed; never under one at work.
            due |= started and now - advanced > min(within / 4, 0.5)
            if due and not lane.stub.in_flight and await self.advance():
                advanced, due = now, False
            running = any(process.returncode is None for process in self.reconcilers)
            if not running and (self.recovery.mode == "once" or not self.reconcilers):
                await self.stop_reconcilers()
                for _ in range(copies):
                    await self.start_reconciler()
            await lane.journal.until(unless, POLL_SECONDS)

    async def _references(self, key: str, sql: str) -> set[str]:
        return {row[0] if row else "" for row in await self._lane.observer.rows(key, sql)}
