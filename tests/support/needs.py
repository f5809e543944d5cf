"""Marks that skip a test, with the reason, when the machine lacks something.

Use one as a decorator, as `pytestmark`, or in `pytest.param(..., marks=...)`.
"""

import pytest

from poolproof.stack.programs import find
from support import engine


def needs(*programs):
    missing = [name for name in programs if not find(name, "/usr/sbin", "/usr/local/sbin")]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)} on PATH")


needs_toxiproxy = needs("toxiproxy-server")
needs_pgbouncer = needs("pgbouncer")
needs_docker = engine.needs_docker
