"""What the providers have really done, and the idempotency keys that they remember."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from poolproof.config.request import Request


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: dict[str, str]


@dataclass
class Key:
    request: Any  # what it was first used for
    stored: Reply | None = None  # None while that first call is in flight


class Webhook(NamedTuple):
    request: Request
    values: dict[str, Any]


@dataclass
class Ledger:
    keys: dict[tuple[str, str], Key] = field(default_factory=dict)  # by provider and key
    webhooks: list[Webhook] = field(default_factory=list)  # still to be delivered
    entries: list[tuple[str, str]] = field(default_factory=list)  # ledger and reference, in order
    _replies: dict[tuple[str, str], list[Any]] = field(default_factory=lambda: defaultdict(list))

    def enter(self, ledger: str, reference: str, reply: Any) -> None:
        self.entries.append((ledger, reference))
        self._replies[ledger, reference].append(reply)

    def matches(self, ledger: str, reference: str) -> list[Any]:
        return self._replies.get((ledger, reference), [])

    def counts(self, ledger: str, start: int = 0) -> dict[str, int]:
        return Counter(reference for name, reference in self.entries[start:] if name == ledger)

    def expire_keys(self) -> None:
        self.keys = {name: key for name, key in self.keys.items() if not key.stored}
