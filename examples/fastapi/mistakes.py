"""Classic mistakes. BUG=<name> swaps one of them in for the correct part. Copy nothing here."""

import sys

from models import Order
from store import Store, find


class SessionPerRequest(Store):
    """What `Depends(get_session)` gives: the first read begins a transaction, unasked."""

    async def order(self, product_id: int) -> Order:
        async with self.sessions() as session:
            order = await self.draft(await find(session, product_id))
            session.add(order)
            await session.commit()
            return order


MISTAKES: dict[str, type[Store]] = {"session-per-request": SessionPerRequest}


def store_for(bug: str) -> type[Store]:
    if bug and bug not in MISTAKES:
        sys.exit(f"BUG={bug} is unknown; choose from {', '.join(MISTAKES)}")
    return MISTAKES.get(bug, Store)
