"""A small real service to point the probe at."""

import asyncio
import itertools
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import asyncpg
import psutil
from aiohttp import web

MONITOR_PASSWORD = "m0nitor-s3cret"
CARD = "4242-4242-4242-4242"
UPDATE = f"update accounts set card = '{CARD}' where id = $1"
_numbers = itertools.count()


class Service:
    """Its pool hands out connections as they came back, open transactions and all."""

    def __init__(self, postgres, database, held):
        self.postgres, self.database, self.held = postgres, database, held
        self.free = asyncio.Queue()
        self.size = self.pending = 0
        self.requests, self.tasks = [], []
        self.on_failure = "rollback"
        self.extra_delay = 0
        self.address = postgres.tcp

    async def connect(self, application="shop"):
        connection = await asyncpg.connect(
            host=self.address.host,
            port=self.address.port,
            user=self.postgres.user,
            password=self.postgres.password,
            database=self.database,
            ssl=False,
            statement_cache_size=0,
            server_settings={"application_name": application},
        )
        self.held.callback(connection.terminate)
        return connection

    async def put_behind_pgbouncer(self, stack):
        """Give the pooler one server connection, and return the address of its console."""
        pooler = await stack.pooler(self.database, "session", self.postgres.tcp)
        self.held.push_async_callback(pooler.close)
        host, port = self.address = pooler.address
        users = Path(psutil.Process(pooler.server.process.pid).cwd(), "users.txt").read_text()
        password = users.split()[-1].strip('"')
        console = f"postgresql://admin:{password}@{host}:{port}/pgbouncer"
        admin = await asyncpg.connect(console, ssl=False)
        await admin.execute("set default_pool_size = 1")
        await admin.execute("set pool_mode = 'transaction'")
        admin.terminate()
        return console

    async def grow(self, size):
        self.size += size
        for _ in range(size):
            self.free.put_nowait(await self.connect())

    @asynccontextmanager
    async def borrow(self):
        self.pending += 1
        try:
            connection = await self.free.get()
        finally:
            self.pending -= 1
        try:
            yield connection
        finally:
            self.free.put_nowait(connection)

    def spawn(self, work):
        self.tasks.append(asyncio.ensure_future(work))

    async def stop(self):
        # All at once, or one client would inherit the transaction that another was cancelled in.
        for task in self.tasks:
            task.cancel()
        for task in self.tasks:
            with suppress(asyncio.CancelledError):
                await task

    def clients(self, number, request, think=0.0):
        async def client(row):
            while True:
                async with self.borrow() as connection:
                    await request(connection, row)
                await asyncio.sleep(think)

        for row in range(1, number + 1):
            self.spawn(client(row))

    async def listen(self):
        app = web.Application()
        app.router.add_get("/products", self._products)
        app.router.add_get("/metrics", self._metrics)
        app.router.add_post("/fail", self._fail)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        self.held.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        self.origin = f"http://127.0.0.1:{runner.addresses[0][1]}"
        self.url, self.metrics = f"{self.origin}/products", f"{self.origin}/metrics"

    async def _products(self, request):
        self.requests.append(request)
        await asyncio.sleep(self.extra_delay)
        async with self.borrow() as connection:
            try:
                await connection.execute("select 1")
            except asyncpg.PostgresError:
                return web.Response(status=500)
        return web.Response()

    async def _metrics(self, request):
        return web.Response(text=f'hikaricp_connections_pending{{pool="main"}} {self.pending}\n')

    async def _fail(self, request):
        self.requests.append(request)
        async with self.borrow() as connection:
            await connection.execute("begin")
            await connection.execute(UPDATE, 1)
            if self.on_failure == "rollback":
                await connection.execute("rollback")
            elif self.on_failure == "abort":
                await abort(connection)
        return web.Response(status=500)


@asynccontextmanager
async def running_service(postgres, grant="in role pg_read_all_stats"):
    """Yield a service with no connections yet. Its `dsn` is that of a monitoring role."""
    database, role = await postgres.create_database(), f"monitor_{next(_numbers)}"
    async with AsyncExitStack() as held:
        held.push_async_callback(postgres.drop_database, database)
        admin = await postgres.connect(database)
        await admin.execute(
            f"create role {role} login password '{MONITOR_PASSWORD}' {grant};"
            f"set role {postgres.user};"
            "create table accounts as select generate_series(1, 100) id, '' card"
        )
        await admin.close()
        service = Service(postgres, database, held)
        service.role = role
        host, port = postgres.tcp
        service.dsn = f"postgresql://{role}:{MONITOR_PASSWORD}@{host}:{port}/{database}"
        await service.listen()
        try:
            yield service
        finally:
            await service.stop()


async def abort(connection):
    with suppress(asyncpg.DivisionByZeroError):
        await connection.execute("select 1 / 0")
