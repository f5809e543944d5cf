"""`lead PORT`, where the harness listens, or `work HOST PORT [LOCUSTFILE]`, where a master does."""

import locust  # noqa: F401  # first: it patches the standard library

# isort: split
import contextlib
import gc
import os
import resource
import signal
import socket
import sys

from poolproof.load.child.arrivals import MOST_IN_FLIGHT
from poolproof.load.child.nodes import Leader, work
from poolproof.load.protocol import TOKEN_VARIABLE

soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
with contextlib.suppress(ValueError):
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(2 * MOST_IN_FLIGHT, hard)), hard))
gc.freeze()  # a full collection over Locust's imports would show as the service's latency

match sys.argv[1:]:
    case ["lead", port]:
        harness = socket.create_connection(("127.0.0.1", int(port)))
        harness.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        harness.sendall(os.environ.pop(TOKEN_VARIABLE).encode() + b"\n")
        Leader(harness).run()
    case ["work", host, port, *locustfile]:
        work(host, int(port), *locustfile)
    case ["keep-working", host, port, *locustfile]:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        try:
            work(host, int(port), *locustfile)
        except ConnectionError:
            print(f"poolproof: no master answered at {host}:{port}", file=sys.stderr)
            sys.exit(2)
        os.execv(sys.executable, sys.orig_argv)  # each case has a master of its own
