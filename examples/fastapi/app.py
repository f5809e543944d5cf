"""A small shop on FastAPI and SQLAlchemy that keeps its pool whole under any fault."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
from database import make_engine
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from mistakes import store_for
from sqlalchemy.exc import TimeoutError as CheckoutTimeout
from store import Store

PROVIDER_TIMEOUT = aiohttp.ClientTimeout(total=0.75)

make_store = store_for(os.environ.get("BUG", ""))


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[dict[str, Store]]:
    engine = make_engine(os.environ["DATABASE_URL"], int(os.environ.get("POOL_SIZE", "10")))
    async with aiohttp.ClientSession(os.environ["SHIPPING_URL"], timeout=PROVIDER_TIMEOUT) as http:
        yield {"store": make_store(engine, http)}
    await engine.dispose()


app = FastAPI(lifespan=lifespan)


@app.exception_handler(CheckoutTimeout)
async def busy(request: Request, error: CheckoutTimeout) -> JSONResponse:
    return JSONResponse({"detail": "busy"}, 503)


@app.get("/health")
async def health() -> dict[str, bool]:
    return {"ok": True}


@app.get("/products/{product_id}")
async def show_product(request: Request, product_id: int) -> dict[str, Any]:
    product = await request.state.store.product(product_id)
    return {"id": product.id, "name": product.name, "cents": product.cents}


@app.post("/products/{product_id}/orders", status_code=201)
async def place_order(request: Request, product_id: int) -> dict[str, int]:
    order = await request.state.store.order(product_id)
    return {"id": order.id}
