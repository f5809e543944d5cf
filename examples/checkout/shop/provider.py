"""The payment provider. A charge succeeds, fails for good, or has an unknown outcome."""

import logging
from dataclasses import dataclass
from typing import Literal

import aiohttp

from shop.settings import Settings

log = logging.getLogger(__name__)

# No reply, an error status, or a body that is not what was promised.
NO_ANSWER = (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError)


@dataclass(frozen=True)
class Attempt:
    """One try at paying for an order. It is committed before the provider hears of it."""

    order_id: int
    ref: str
    number: int
    cents: int

    @property
    def key(self) -> str:
        """The same for every retry of this attempt, and new after a decline."""
        return f"{self.ref.encode().hex()}-{self.number}"


@dataclass(frozen=True)
class Outcome:
    state: Literal["charged", "failed", "unknown"]
    charge_id: str | None = None


class Provider:
    def __init__(self, settings: Settings) -> None:
        self.url = f"{settings.payments_url}/charges"
        self.session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=self.timeout(settings)
        )

    def timeout(self, settings: Settings) -> aiohttp.ClientTimeout:
        return aiohttp.ClientTimeout(total=settings.provider_timeout)

    async def aclose(self) -> None:
        await self.session.close()

    async def charge(self, attempt: Attempt) -> Outcome:
        body = {"order": attempt.order_id, "cents": attempt.cents}
        try:
            async with self.session.post(
                self.url, json=body, headers=self.headers(attempt)
            ) as reply:
                if reply.status == 402:
                    return Outcome("failed")
                replayed = reply.headers.get("Idempotent-Replayed") == "true"
                if not (reply.status >= 500 and replayed):
                    reply.raise_for_status()
                    return Outcome("charged", (await reply.json())["id"])
            # A stored server error: this key will never do anything more, but it may have
            # charged before it failed.
            return await self.find(attempt) or Outcome("failed")
        except NO_ANSWER as error:
            return unknown(attempt, error)

    async def recover(self, attempt: Attempt) -> Outcome:
        """Look first, since the provider forgets old keys.

        Finding nothing does not mean failure, as the first call may still be on its way. Sending
        it again under the same key settles that.
        """
        try:
            return await self.find(attempt) or await self.charge(attempt)
        except NO_ANSWER as error:
            return unknown(attempt, error)

    async def find(self, attempt: Attempt) -> Outcome | None:
        async with self.session.get(self.url, params={"order": attempt.order_id}) as reply:
            reply.raise_for_status()
            charges = (await reply.json())["data"]
        return Outcome("charged", charges[0]["id"]) if charges else None

    def headers(self, attempt: Attempt) -> dict[str, str]:
        return {"Idempotency-Key": attempt.key}


def unknown(attempt: Attempt, error: Exception) -> Outcome:
    log.warning("order %s: outcome unknown: %s %s", attempt.order_id, type(error).__name__, error)
    return Outcome("unknown")
