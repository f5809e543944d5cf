"""The harness's handle on Locust: its processes, the orders to them, and their sheets."""

import asyncio
import json
import os
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from poolproof.errors import SetupError
from poolproof.load.protocol import TOKEN_VARIABLE, Order, Script, Sheet
from poolproof.stack.address import LOOPBACK
from poolproof.stack.keeper import Keeper
from poolproof.stack.process import Process
from poolproof.stack.service import with_log

CHILD = [sys.executable, "-P", "-m", "poolproof.load.child"]
LONGEST_LINE = 2**26
QUIT_SECONDS = 2.0


class GeneratorLost(Exception):
    """Part of the traffic stopped, so the figures are not those of the load that was asked for."""


class Generator:
    def __init__(self, script: Script, on_sheet: Callable[[Sheet], None]) -> None:
        self.processes: list[Process] = []  # the leader first
        self.nodes: dict[str, Sheet] = {}  # the latest of each
        self._script, self._on_sheet = script, on_sheet
        self._token, self._lost = secrets.token_hex(), ""
        self._port: int | None = None
        self._changed = asyncio.Event()
        self._server: asyncio.Server | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._failure: Exception | None = None

    async def launch(self, keeper: Keeper, cwd: Path) -> None:
        """Returns at once, so that other work can overlap with Locust's import."""
        self._keeper, self._cwd = keeper, cwd
        self._server = await asyncio.start_server(self._listen, LOOPBACK, 0, limit=LONGEST_LINE)
        await self._spawn("lead", str(self._server.sockets[0].getsockname()[1]))

    async def ready(self, local_workers: int, timeout: float) -> None:
        script = self._script
        try:
            if local_workers and await self.until(lambda: self._port, timeout):
                host = script["bind"].rpartition(":")[0].replace("0.0.0.0", LOOPBACK)
                for _ in range(local_workers):
                    own = filter(None, [script["locustfile"]])
                    await self._spawn("work", host, str(self._port), *own)
            if await self.until(lambda: len(self.nodes) > script["workers"], timeout):
                return
            problem = f"Locust was not ready within limits.startup ({timeout:g} s)"
            problem += f", with all of its {script['workers']} workers" * bool(script["workers"])
        except GeneratorLost:
            problem = "Locust did not start"
        telling = max(self.processes, key=lambda p: (p.returncode is not None, bool(p.log())))
        raise SetupError(with_log(f"{problem}.", telling))

    def order(self, order: Order) -> None:
        self._send(order)

    def landed(self, phase: int) -> bool:
        """Whether every request that was due up to this phase has ended and been counted."""
        return all(
            sheet["last"] or min([sheet["phase"], *sheet["flying"]]) > phase
            for sheet in self.nodes.values()
        )

    async def until(self, condition: Callable[[], object], timeout: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self._check() and not condition():
                    self._changed.clear()
                    await self._changed.wait()
        return bool(condition())

    async def close(self) -> None:
        if self._server:
            self._server.close()
        try:
            if self._writer:
                self._writer.close()
                # A master sends its workers home, and a locustfile may listen for the end.
                if self._script["workers"] or self._script["locustfile"]:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self.processes[0].wait(), QUIT_SECONDS)
        finally:
            for process in self.processes:
                await process.kill()

    def _check(self) -> bool:
        if self._failure:
            raise self._failure
        for number, process in enumerate(self.processes):
            if process.returncode is not None:
                who = f"Locust worker {number} was lost" if number else "Locust stopped"
                last_words = "".join(f": {line}" for line in process.log(limit=1))
                raise GeneratorLost(f"{who} (exit code {process.returncode}){last_words}")
        if self._lost:
            raise GeneratorLost(f"Locust worker {self._lost} was lost: its heartbeat stopped")
        return True

    async def _spawn(self, *arguments: str) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("LOCUST_")}
        env[TOKEN_VARIABLE] = self._token
        process = await Process.start(
            self._keeper, [*CHILD, *arguments], cwd=self._cwd, env=env, on_exit=self._changed.set
        )
        self.processes.append(process)

    def _send(self, message: Script | Order) -> None:
        if self._writer and not self._writer.is_closing():
            self._writer.write(json.dumps(message, default=str).encode() + b"\n")

    async def _listen(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """The script holds the user's credentials, so only our own child is given it."""
        try:
            if secrets.compare_digest((await reader.readline()).strip(), self._token.encode()):
                self._writer = writer
                self._send(self._script)
                while (line := await reader.readline()).endswith(b"\n"):
                    self._hear(line)
        except OSError:
            pass  # the child is gone, which its exit tells better
        except Exception as error:
            self._failure = error
        finally:
            writer.close()
            self._changed.set()

    def _hear(self, line: bytes) -> None:
        message = json.loads(line)
        self._port, self._lost = message.get("port", self._port), message.get("lost", self._lost)
        if sheet := message.get("sheet"):
            self.nodes[sheet["node"]] = sheet
            self._on_sheet(sheet)
        self._changed.set()
