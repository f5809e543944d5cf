import asyncio
from time import monotonic

import pytest

from poolproof.taps.vigil import EVENTS_OF_REST, Vigil


@pytest.fixture
def hear(monkeypatch):
    """Tell a vigil of events, and get the callbacks by which it keeps the loop awake."""
    vigil, ready = Vigil(), []
    loop = type("Loop", (), {"call_soon": staticmethod(ready.append)})
    monkeypatch.setattr(asyncio, "get_running_loop", lambda: loop)

    def hear(speakers, when):
        for speaker in speakers:
            vigil.heard(speaker, monotonic() + when)
        return ready

    return hear


def test_it_keeps_the_loop_awake_for_one_busy_connection_until_another_speaks(hear):
    ready = hear([1] * (EVENTS_OF_REST + 5), when=3600)
    for _ in range(3):
        ready.pop()()
        assert len(ready) == 1
    hear([2], when=3600).pop()()
    assert not hear([1, 2] * 100, when=3600)


def test_a_vigil_with_no_news_ends_and_is_followed_by_a_rest(hear):
    hear([1] * (EVENTS_OF_REST + 2), when=-1).pop()()
    assert not hear([1] * EVENTS_OF_REST, when=-1)
    assert hear([1], when=-1)
