"""`held_stack.py BACKEND` starts all that a run does, reports it, and waits for a line."""

import asyncio
import json
import os
import sys
from pathlib import Path

import psutil
import uvloop

from poolproof.stack import programs
from poolproof.stack.process import Process
from poolproof.stack.stack import open_stack


async def main(backend):
    async with open_stack(backend=backend) as stack:
        postgres = stack.postgres
        if not stack.links_missing:
            await stack.link(postgres.tcp)
        if programs.find("pgbouncer", "/usr/sbin"):
            await stack.pooler("postgres", "transaction", postgres.address)
        await Process.start(stack.keeper, ["sleep", "300"], cwd=stack.keeper.folder, env=os.environ)
        children = psutil.Process().children(recursive=True)
        started = {
            "description": stack.description,
            "pids": [child.pid for child in children],
            "folders": [str(stack.keeper.folder)],
            "containers": [],
        }
        if stack.description.startswith("local"):
            lines = Path(postgres.address.host, "data/postmaster.pid").read_text().splitlines()
            started["segment"] = lines[6].split()[1]
            started["postmaster"] = int(lines[0])
            started["folders"].append(postgres.address.host)
        else:
            servers = (postgres.cluster, stack.toxiproxy.server, stack._poolers[0].server)
            started["containers"] = [server.container.get_container_id() for server in servers]
            started["volume"] = servers[0].container.get_wrapped_container().attrs["Mounts"][0]
        print(json.dumps(started), flush=True)
        lines = asyncio.StreamReader()
        protocol = asyncio.StreamReaderProtocol(lines)
        await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, sys.stdin)
        if await lines.readline() == b"fail\n":
            raise RuntimeError("the run failed")


uvloop.run(main(sys.argv[1]))
