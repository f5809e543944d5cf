"""The HTTP side: routes, and what a failure looks like to the client."""

import asyncio
import logging

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from shop import orders
from shop.database import Database
from shop.errors import Failures, Refusal
from shop.metrics import Metrics, current_route
from shop.payments import Payments

log = logging.getLogger(__name__)

DRAIN_SECONDS = 8
MAX_REF_BYTES = 100
MAX_QUANTITY = 1000
ID = r"{id:\d{1,18}}"
PAYMENT_REPLIES = {"charged": (200, "paid"), "failed": (402, "open"), "unknown": (202, "charging")}


class Api:
    def __init__(self, database: Database, payments: Payments, failures: Failures) -> None:
        self.database = database
        self.payments = payments
        self.failures = failures
        self.metrics = Metrics(database)

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self.answer])
        app.router.add_get("/health", self.health)
        app.router.add_get("/metrics", self.scrape)
        app.router.add_get("/metrics/acquires", self.acquires)
        app.router.add_get(f"/products/{ID}", self.product)
        app.router.add_post("/orders", self.create_order)
        app.router.add_get(f"/orders/{ID}", self.order)
        app.router.add_post(f"/orders/{ID}/pay", self.pay)
        app.router.add_post(f"/orders/{ID}/cancel", self.cancel)
        return app

    @web.middleware
    async def answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        resource = request.match_info.route.resource
        route = f"{request.method} {resource.canonical}" if resource else "unmatched"
        current_route.set(route)
        try:
            response = await handler(request)
        except (Refusal, web.HTTPException) as refusal:
            response = web.json_response({"error": refusal.reason}, status=refusal.status)
        except Exception as error:
            response = self.failed(route, error)
        self.metrics.requests.labels(route, response.status).inc()
        return response

    def failed(self, route: str, error: Exception) -> web.Response:
        log.error("%s failed: %r", route, error)  # the cause goes here, and not to the client
        failure = self.failures.explain(error)
        if failure.timeout:
            self.metrics.timeouts.labels(failure.timeout).inc()
        body = {"error": failure.reason}
        return web.json_response(body, status=failure.status, headers=failure.headers)

    async def health(self, request: web.Request) -> web.Response:
        return web.json_response({"ok": True})

    async def scrape(self, request: web.Request) -> web.Response:
        body = generate_latest(self.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def acquires(self, request: web.Request) -> web.Response:
        return web.json_response(list(self.metrics.acquires))

    async def product(self, request: web.Request) -> web.Response:
        return web.json_response(await orders.product(self.database, path_id(request)))

    async def order(self, request: web.Request) -> web.Response:
        return web.json_response(await orders.show(self.database, path_id(request)))

    async def create_order(self, request: web.Request) -> web.Response:
        ref, quantities = await read_order(request)  # before borrowing: a client may be slow
        order_id = await orders.create(self.database, ref, quantities)
        return web.json_response({"id": order_id}, status=201)

    async def pay(self, request: web.Request) -> web.Response:
        outcome = await self.payments.pay(path_id(request))
        status, order_status = PAYMENT_REPLIES[outcome.state]
        return web.json_response({"status": order_status}, status=status)

    async def cancel(self, request: web.Request) -> web.Response:
        await orders.cancel(self.database, path_id(request))
        return web.json_response({"status": "cancelled"})


def path_id(request: web.Request) -> int:
    return int(request.match_info["id"])


async def read_order(request: web.Request) -> tuple[str, dict[int, int]]:
    try:
        body = await request.json()
        ref, items = body["ref"], body["items"]
        quantities = {int(item["product"]): int(item["quantity"]) for item in items}
        valid = (
            0 < len(ref.encode()) <= MAX_REF_BYTES
            and ref.isprintable()
            and 0 < len(quantities) == len(items)
            and all(0 < p < 2**63 and 0 < n <= MAX_QUANTITY for p, n in quantities.items())
        )
    except ValueError, LookupError, TypeError, AttributeError, OverflowError:
        valid = False
    if not valid:
        raise Refusal(400, "expected a ref, and items that each have a product and a quantity")
    return ref, quantities


async def serve(api: Api, port: int, stop: asyncio.Event) -> None:
    runner = web.AppRunner(
        api.application(),
        handler_cancellation=True,  # a client that has left gives up its place in the queue
        shutdown_timeout=DRAIN_SECONDS,
        access_log=None,
    )
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", port).start()
        await stop.wait()
    finally:
        await runner.cleanup()
