"""Ports that stay ours while their server is down."""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from poolproof.errors import HarnessError
from poolproof.stack.address import LOOPBACK

# Below the ephemeral ranges of Linux and macOS, so no outgoing connection takes one.
PORTS = range(20000, 30000)
# Not the shared generator: two runs with one seed would try the same ports in step.
_random = random.SystemRandom()


@contextmanager
def reserve_port() -> Iterator[int]:
    """A free TCP port. Holding the UDP port of that number tells other runs that it is taken."""
    for _ in range(1000):
        port = _random.choice(PORTS)
        with socket.socket(type=socket.SOCK_DGRAM) as claim:
            try:
                claim.bind((LOOPBACK, port))
                with socket.socket() as trial:
                    trial.bind((LOOPBACK, port))
            except OSError as error:
                reason = error.strerror
                continue
            yield port
            return
    raise HarnessError(f"no free port from {PORTS[0]} to {PORTS[-1]} on {LOOPBACK}: {reason}")
