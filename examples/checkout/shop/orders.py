"""Products and orders."""

from typing import Any

import asyncpg

from shop.database import Database
from shop.errors import Refusal


async def product(database: Database, product_id: int) -> dict[str, Any]:
    async with database.connection() as connection:
        row = await connection.fetchrow(
            "select id, name, cents from products where id = $1", product_id
        )
    if row is None:
        raise Refusal(404, "no such product")
    return dict(row)


async def show(database: Database, order_id: int) -> dict[str, Any]:
    async with database.connection() as connection:
        row = await connection.fetchrow(
            "select id, status, cents from orders where id = $1", order_id
        )
    if row is None:
        raise Refusal(404, "no such order")
    return dict(row)


async def create(database: Database, ref: str, quantities: dict[int, int]) -> int:
    """A client that missed the reply sends the same ref again, and gets the same order."""
    async with database.transaction() as connection:
        order_id: int | None = await connection.fetchval(
            "insert into orders (ref) values ($1) on conflict (ref) do nothing returning id", ref
        )
        if order_id is None:
            return int(await connection.fetchval("select id from orders where ref = $1", ref))
        items = await connection.fetch(
            """insert into items (order_id, product_id, quantity, cents)
               select $1, id, quantity, cents::bigint * quantity
               from unnest($2::bigint[], $3::integer[]) as wanted (id, quantity)
               join products using (id)
               returning cents""",
            order_id,
            list(quantities),
            list(quantities.values()),
        )
        if len(items) != len(quantities):
            raise Refusal(422, "no such product")
        total = sum(item["cents"] for item in items)
        await connection.execute("update orders set cents = $2 where id = $1", order_id, total)
        return order_id


async def cancel(database: Database, order_id: int) -> None:
    async with database.transaction() as connection:
        status = await lock(connection, order_id)
        if status not in ("open", "cancelled"):
            raise Refusal(409, f"the order is {status}")
        await connection.execute("update orders set status = 'cancelled' where id = $1", order_id)


async def lock(connection: asyncpg.Connection, order_id: int) -> str:
    """Return the order's status, which cannot change until the transaction ends."""
    status: str | None = await connection.fetchval(
        "select status from orders where id = $1 for update", order_id
    )
    if status is None:
        raise Refusal(404, "no such order")
    return status
