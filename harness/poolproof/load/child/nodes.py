"""The three parts that a Locust process can play: alone, master, or worker.

The bystander and the health check always come from the process that talks to the harness, since
their times are set beside the tap's and must be on this machine's clock.
"""

import json
import socket
from typing import Any

import gevent
import locust
from gevent.event import AsyncResult
from gevent.lock import Semaphore
from gevent.queue import Queue
from locust.env import Environment
from locust.runners import STATE_MISSING, MasterRunner, Runner
from locust.util.load_locustfile import load_locustfile

from poolproof.load.child.arrivals import Arrivals
from poolproof.load.protocol import PROBES, Order, Script

WATCH_SECONDS = 0.02


def _environment(locustfile: str | None) -> Environment:
    environment = Environment(events=locust.events)
    if locustfile:
        environment.user_classes = list(load_locustfile(locustfile)[0].values())
        if not environment.user_classes:
            raise SystemExit(f"{locustfile} has no User class")
    return environment


def _init(environment: Environment, runner: Runner) -> None:
    environment.events.init.fire(environment=environment, runner=runner, web_ui=None)  # type: ignore[no-untyped-call]


class Leader:
    """Takes the harness's orders, and passes every process's sheets back to it."""

    def __init__(self, harness: socket.socket) -> None:
        self._harness, self._lines, self._turn = harness, harness.makefile("rb"), Semaphore()
        self._script: Script = json.loads(self._lines.readline())
        self._environment = _environment(self._script["locustfile"])
        self._environment.host = self._script["url"]
        self._environment.stop_timeout = self._script["timeout"]
        self._workers: list[str] = []

    def run(self) -> None:
        script, environment = self._script, self._environment
        runner = self._gather_workers() if script["workers"] else environment.create_local_runner()
        if not self._workers:
            _init(environment, runner)
        arrivals = Arrivals(environment, script, "leader", lambda sheet: self._tell(sheet=sheet))
        gevent.spawn(arrivals.serve).link_exception(lambda _: self._harness.shutdown(2))
        users = 0
        for line in self._lines:
            order: Order = json.loads(line)
            own, shared = order["rates"], {}
            if self._workers:
                shared = {
                    n: rate / len(self._workers) for n, rate in own.items() if n not in PROBES
                }
                own = {name: rate for name, rate in own.items() if name in PROBES}
            arrivals.orders.put(order | {"rates": own})
            for worker in self._workers:
                runner.send_message("order", {**order, "rates": shared}, worker)
            if order["users"] != users:  # to zero too: after a stop, a worker is deaf for a while
                runner.start(order["users"], spawn_rate=max(order["users"], users))
            users = order["users"]
        runner.quit()

    def _gather_workers(self) -> MasterRunner:
        host, _, port = self._script["bind"].rpartition(":")
        runner = self._environment.create_master_runner(host, int(port))
        runner.register_message("sheet", lambda msg, **_: self._tell(sheet=msg.data))
        # Locust calls a worker ready before it can take our messages, and drops them until then.
        listening: Queue[str] = Queue()
        runner.register_message("listening", lambda msg, **_: listening.put(msg.node_id))
        _init(self._environment, runner)
        self._tell(port=runner.server.port)
        self._workers = [listening.get() for _ in range(self._script["workers"])]
        for worker in self._workers:
            runner.send_message("script", dict(self._script), worker)
        gevent.spawn(self._watch, runner)
        return runner

    def _watch(self, runner: MasterRunner) -> None:
        while True:
            gevent.sleep(WATCH_SECONDS)
            for worker in self._workers:
                if worker not in runner.clients or runner.clients[worker].state == STATE_MISSING:
                    return self._tell(lost=worker)

    def _tell(self, **message: Any) -> None:
        with self._turn:
            self._harness.sendall(json.dumps(message).encode() + b"\n")


def work(host: str, port: int, locustfile: str | None = None) -> None:
    environment = _environment(locustfile)
    runner = environment.create_worker_runner(host, port)
    started: AsyncResult[Arrivals] = AsyncResult()

    def on_script(msg: Any, **_: object) -> None:
        def send(sheet: Any) -> None:
            runner.send_message("sheet", sheet)

        started.set(Arrivals(environment, msg.data, runner.client_id, send))
        gevent.spawn(started.get().serve).link_exception(lambda _: runner.quit())

    runner.register_message("script", on_script)
    runner.register_message("order", lambda msg, **_: started.get().orders.put(msg.data))
    _init(environment, runner)
    runner.send_message("listening")
    runner.greenlet.join()
