"""Everything known about one case: the input of every check."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field

from poolproof.history.events import Call, Connection, Exchange, Role, Sql, Statement, Strike


@dataclass(frozen=True)
class Usual:
    """What was learnt with no fault, and the limits that the case is held to."""

    operation: Mapping[Sql, int] = field(default_factory=dict)  # how often each statement runs
    in_transaction: Mapping[Sql, int] = field(default_factory=dict)  # of those
    bystander: Mapping[Sql, int] = field(default_factory=dict)
    background: frozenset[Sql] = frozenset()
    after_reply: frozenset[Sql] = frozenset()  # statements that the reply does not wait for
    pools: int = 1
    pool_wait: float = 0.25
    release: float = 1.0
    reject_after: float = 5.0
    shutdown: float = 10.0
    transaction_pooling: bool = False
    at_least_once: frozenset[str] = frozenset()  # ledgers in which a repeat does no harm
    rejects_at_once: bool = False  # the pool has no queue


@dataclass
class History:
    usual: Usual = field(default_factory=Usual)
    started: float = field(default_factory=time.monotonic)
    connections: list[Connection] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    strikes: list[Strike] = field(default_factory=list)
    looks: list[object] = field(default_factory=list)

    def seen[L](self, kind: type[L]) -> list[L]:
        return [look for look in self.looks if isinstance(look, kind)]

    def sent(self, *roles: Role) -> list[Exchange]:
        return [exchange for exchange in self.exchanges if exchange.role in roles]

    def during(self, exchange: Exchange) -> list[Statement]:
        """The service's statements while a request was in flight, whoever caused them."""
        end = exchange.done or float("inf")
        return [
            statement
            for statement in self.statements
            if exchange.sent <= statement.at <= end and statement.connection.source == "service"
        ]
