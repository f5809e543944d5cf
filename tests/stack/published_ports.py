"""The way that Docker Desktop is used, on the tests' engine.

The bridge's gateway stands in for host.docker.internal, so the stub listens there.
"""

import asyncio
import dataclasses

from poolproof.stack import docker_engine
from poolproof.stack.address import Address
from poolproof.stack.stack import open_stack

engine = dataclasses.replace(docker_engine.connect(), in_vm=True)
docker_engine.connect = lambda: engine
gateway = engine.client.networks.get("bridge").attrs["IPAM"]["Config"][0]
gateway = gateway.get("Gateway") or gateway["Subnet"].replace(".0/16", ".1")


async def main():
    async with open_stack(backend="docker") as stack:
        assert stack._backend.host == "host.docker.internal"
        stack._backend.host = gateway
        await stack.postgres.restart()
        await stack.check()
        stub = await asyncio.start_server(lambda _, writer: writer.write(b"hello"), gateway, 0)
        link = await stack.link(Address("127.0.0.1", stub.sockets[0].getsockname()[1]))
        async with link.toxic("limit_data", bytes=2):
            reader, _ = await asyncio.open_connection(*link.address)
            assert await reader.read() == b"he"
        for server in (stack.postgres.cluster, stack.toxiproxy.server):
            published = server.container.get_wrapped_container().ports.values()
            assert {binding["HostIp"] for port in published for binding in port} == {"127.0.0.1"}


asyncio.run(main())
