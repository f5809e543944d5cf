"""A session lasts for one piece of database work, and never for a whole request."""

import aiohttp
from fastapi import HTTPException
from models import Item, Order, Product
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession, async_sessionmaker


class Store:
    def __init__(self, engine: AsyncEngine, shipping: aiohttp.ClientSession) -> None:
        self.sessions = async_sessionmaker(engine, expire_on_commit=False)
        self.shipping = shipping

    async def product(self, product_id: int) -> Product:
        async with self.sessions() as session:
            return await find(session, product_id)

    async def order(self, product_id: int) -> Order:
        product = await self.product(product_id)
        order = await self.draft(product)  # no connection is held here
        async with self.sessions.begin() as session:
            session.add(order)
        return order

    async def draft(self, product: Product) -> Order:
        async with self.shipping.get("/quote", params={"product": product.id}) as reply:
            reply.raise_for_status()
            quote = await reply.json()
        item = Item(product_id=product.id, cents=product.cents)
        return Order(shipping=quote["cents"], items=[item])


async def find(session: AsyncSession, product_id: int) -> Product:
    product = await session.get(Product, product_id)
    if product is None:
        raise HTTPException(404, "no such product")
    return product
