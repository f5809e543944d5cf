"""Telling an operation's steps from a poller's, on runs that are written out."""

import pytest

from poolproof.config.request import Operation
from poolproof.engine.steps import Recording, add_steps
from poolproof.history.events import Connection, Statement
from poolproof.wire.shapes import shape

PING, WRITE = shape(b"select 1"), shape(b"insert into orders default values")


@pytest.mark.parametrize(
    ("background", "steps"),
    [({PING}, ["ping", "insert-orders"]), (set(), ["ping", "insert-orders", "ping-2"])],
)
def test_a_last_ping_is_the_operations_only_if_no_poller_pings(background, steps):
    connection = Connection("service", 0)
    events = [Statement(connection, sql, at) for at, sql in enumerate([PING, WRITE, PING])]
    recording = Recording("order", Operation(name="order", request="POST /orders"))
    add_steps(recording, [(events, 1.5)] * 3, background)
    assert [step.name for step in recording.steps] == steps
