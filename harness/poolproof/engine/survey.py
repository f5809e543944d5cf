"""What preflight and recording learn of a service."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from poolproof.config import references
from poolproof.config.request import Request
from poolproof.config.settings import Config
from poolproof.engine.steps import Recording, Step
from poolproof.history.events import Sql
from poolproof.history.history import Usual
from poolproof.history.looks import Stall


@dataclass
class Survey:
    config: Config
    bystander: Counter[Sql] = field(default_factory=Counter)
    bystander_seconds: float = 0.0
    parks_at: Sql | None = None  # holding this statement keeps a bystander's connection
    capacity: int | None = 1  # None if no number of held connections blocks the next request
    workers: int = 1  # processes that each have a pool
    pools: int = 1
    rejects_at_once: bool = False
    health: Request | None = None  # a route that runs no SQL; None is an unknown path
    background: set[Hashable] = field(default_factory=set)  # shapes, and labels of calls
    settings: dict[str, set[str]] = field(default_factory=dict)  # as the bystander finds them
    varying_settings: frozenset[str] = frozenset()
    advisory_locks: set[tuple[int, ...]] = field(default_factory=set)  # held from start-up
    irregular: set[Step] = field(default_factory=set)  # recorded, but then found missing
    works_after_reply: bool = False
    deadlocks: dict[str | None, Stall] = field(default_factory=dict)  # on a smaller pool
    strict: bool = False  # the default isolation is above READ COMMITTED
    operations: list[Recording] = field(default_factory=list)
    recoveries: list[Recording] = field(default_factory=list)  # the reconciler's work

    @property
    def countable(self) -> int:
        """The capacity that parking can be relied on to reach.

        Which worker accepts a request is the kernel's choice, so with several there is none.
        """
        return (self.capacity or 1) if self.workers == 1 else 1

    def usual(self, operation: Recording | None) -> Usual:
        limits, steps = self.config.limits, operation.steps if operation else []
        return Usual(
            operation.statements if operation else {},
            Counter(step.sql for step in steps if step.sql and step.in_transaction),
            self.bystander,
            frozenset(shape for shape in self.background if isinstance(shape, Sql)),
            frozenset(step.sql for step in steps if step.sql and step.after_reply),
            self.pools,
            limits.pool_wait,
            limits.release,
            limits.reject_after,
            limits.shutdown,
            self.config.database.pooler == "transaction",
            frozenset(name for name, lax in references.ledgers(self.config).items() if lax),
            rejects_at_once=self.rejects_at_once,
        )
