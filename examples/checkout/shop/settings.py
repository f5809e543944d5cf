"""Settings from the environment. One that would switch a safeguard off stops the start."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

MILLISECONDS = {"ms": 1, "s": 1000, "min": 60_000}
MAX_MILLISECONDS = 2**31 - 1  # PostgreSQL's own limit


class SettingsError(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    """Durations are in seconds."""

    database_url: str = field(repr=False)
    payments_url: str
    port: int
    pool_size: int
    checkout_timeout: float
    query_deadline: float
    statement_timeout: float
    lock_timeout: float
    idle_in_transaction_timeout: float
    transaction_timeout: float
    provider_timeout: float
    payment_lease: float
    reconcile_lease: float
    reconcile_every: float

    @classmethod
    def from_environment(cls, env: Mapping[str, str]) -> Self:
        settings = cls(
            database_url=_required(env, "DATABASE_URL"),
            payments_url=_required(env, "PAYMENTS_URL").rstrip("/"),
            port=_count(env, "PORT", "8000", most=65535),
            pool_size=_count(env, "POOL_SIZE", "10", most=1000),
            checkout_timeout=_duration(env, "CHECKOUT_TIMEOUT", "1s"),
            query_deadline=_duration(env, "QUERY_DEADLINE", "1s"),
            statement_timeout=_duration(env, "STATEMENT_TIMEOUT", "500ms"),
            lock_timeout=_duration(env, "LOCK_TIMEOUT", "250ms"),
            idle_in_transaction_timeout=_duration(env, "IDLE_IN_TRANSACTION_TIMEOUT", "2s"),
            transaction_timeout=_duration(env, "TRANSACTION_TIMEOUT", "3s"),
            provider_timeout=_duration(env, "PROVIDER_TIMEOUT", "750ms"),
            payment_lease=_duration(env, "PAYMENT_LEASE", "1min"),
            reconcile_lease=_duration(env, "RECONCILE_LEASE", "2s"),
            reconcile_every=_duration(env, "RECONCILE_EVERY", "100ms"),
        )
        if settings.lock_timeout >= settings.statement_timeout:
            raise SettingsError("LOCK_TIMEOUT must be below STATEMENT_TIMEOUT, or it never fires")
        # PostgreSQL ignores whichever of these is not below transaction_timeout.
        longest = max(settings.statement_timeout, settings.idle_in_transaction_timeout)
        if longest >= settings.transaction_timeout:
            raise SettingsError(
                "TRANSACTION_TIMEOUT must be above STATEMENT_TIMEOUT"
                " and IDLE_IN_TRANSACTION_TIMEOUT"
            )
        return settings


def _required(env: Mapping[str, str], name: str) -> str:
    if not env.get(name):
        raise SettingsError(f"{name} is not set")
    return env[name]


def _count(env: Mapping[str, str], name: str, default: str, most: int) -> int:
    text = env.get(name, default).strip()
    if not text.isdecimal() or not 1 <= int(text) <= most:
        raise SettingsError(f"{name} must be a number from 1 to {most}, not {text!r}")
    return int(text)


def _duration(env: Mapping[str, str], name: str, default: str) -> float:
    """Whole milliseconds only: PostgreSQL rounds anything finer, and reads zero as no limit."""
    text = env.get(name, default)
    match = re.fullmatch(r"(\d+) ?(ms|s|min)", text.strip())
    milliseconds = int(match[1]) * MILLISECONDS[match[2]] if match else 0
    if not 0 < milliseconds <= MAX_MILLISECONDS:
        raise SettingsError(f"{name} must be a positive duration in ms, s or min, not {text!r}")
    return milliseconds / 1000
