"""The backend that runs each server as a process on this machine."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from poolproof.stack import programs
from poolproof.stack.address import LOOPBACK
from poolproof.stack.backend import Cluster, Server
from poolproof.stack.keeper import Keeper
from poolproof.stack.local_cluster import LocalCluster, LocalServer, server_folder
from poolproof.stack.process import Process

NO_TOXIPROXY = (
    "Toxiproxy was not found. Start Docker, or put toxiproxy-server on PATH "
    "(`brew install toxiproxy`, or github.com/Shopify/toxiproxy/releases), "
    "or install Go and run `make chaos`, which builds it."
)
NO_PGBOUNCER = "Install it (`apt install pgbouncer`, `brew install pgbouncer`), or start Docker."


class LocalBackend:
    name = "local"
    bind = host = LOOPBACK
    publishes_ports = False

    def __init__(self, keeper: Keeper, version: str | None) -> None:
        self._keeper = keeper
        self._version = version
        self._toxiproxy = programs.find("toxiproxy-server") or ""
        self.links_missing = None if self._toxiproxy else NO_TOXIPROXY

    async def postgres(self, port: int, locale: str, options: Sequence[str]) -> Cluster:
        binaries = await programs.find_postgres(self._keeper, self._version)
        return await LocalCluster.start(self._keeper, binaries, port, locale, options)

    async def toxiproxy(self, arguments: Sequence[str], ports: Sequence[int]) -> Server:
        argv = [self._toxiproxy, *arguments]
        env = {"LOG_LEVEL": "error"}
        return LocalServer(await Process.start(self._keeper, argv, cwd=Path("/"), env=env))

    async def toxiproxy_version(self) -> str:
        _, said = await programs.run(self._keeper, [self._toxiproxy, "-version"])
        return said.rpartition(" ")[2]

    async def pgbouncer(self, files: Mapping[str, str], port: int) -> Server:
        program = programs.find("pgbouncer", "/usr/sbin", "/usr/local/sbin")
        if not program:
            binaries = await programs.fetch(self._keeper, "pgbouncer", "1", NO_PGBOUNCER)
            program = str(binaries / "pgbouncer")
        folder = server_folder(self._keeper)
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o644)
        process = await Process.start(
            self._keeper,
            [program, "pgbouncer.ini"],
            cwd=folder,
            env=programs.SERVER_ENV,
            account=programs.server_account(),
        )
        return LocalServer(process)
