"""When requests are due. Nothing that the service does can move these times."""

import itertools
from collections.abc import Iterator
from random import Random

FIRST_WITHIN = 0.1


def due_times(
    name: str, rate: float, start: float, poisson: bool, at_once: bool, random: Random
) -> Iterator[tuple[float, str]]:
    """Even arrivals are random within their slots, so that no two streams fall into step."""
    due = start
    for slot in itertools.count():
        due = due + random.expovariate(rate) if poisson else start + (slot + random.random()) / rate
        if at_once and not slot:
            due = min(due, start + random.uniform(FIRST_WITHIN / 2, FIRST_WITHIN))
        yield due, name
