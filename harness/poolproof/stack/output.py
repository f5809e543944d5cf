"""The end of what a process has printed."""

import os
import select
import threading
import time
from collections import deque

KEPT_BYTES = 1 << 20
LONGEST_LINE = 2000
_CHUNK = 1 << 16


class Output:
    """Empties a pipe from a thread, so that the writer never waits for the event loop.

    Chunks are kept as they came, and are cut into lines only when someone asks.
    """

    def __init__(self, pipe: int) -> None:
        os.set_blocking(pipe, False)
        self._pipe: int | None = pipe
        self._chunks: deque[tuple[float, bytes]] = deque()
        self._size = 0
        self._lock = threading.Lock()
        threading.Thread(target=self._follow, args=(pipe,), daemon=True).start()

    def lines(self, since: float, limit: int) -> list[str]:
        with self._lock:
            self._take()
            chunks = list(self._chunks)
        recent = b"".join(data for at, data in chunks if at >= since)
        if not recent or limit <= 0:
            return []
        begun = b"".join(data for at, data in chunks if at < since).rpartition(b"\n")[2]
        lines = (begun + recent).rstrip(b"\r\n").rsplit(b"\n", limit)[-limit:]
        return [line[:LONGEST_LINE].decode(errors="replace").rstrip() for line in lines]

    def _follow(self, pipe: int) -> None:
        poll = select.poll()
        poll.register(pipe, select.POLLIN)
        while self._pipe is not None:
            poll.poll()
            with self._lock:
                self._take()
            time.sleep(0.002)  # a flood gets 500 turns a second, not a whole core
        os.close(pipe)

    def _take(self) -> None:
        if self._pipe is None:
            return
        try:
            data = os.read(self._pipe, _CHUNK)
        except BlockingIOError:
            return
        if not data:
            self._pipe = None
            return
        self._chunks.append((time.monotonic(), data))
        self._size += len(data)
        while self._size > KEPT_BYTES or len(self._chunks) > 10_000:
            self._size -= len(self._chunks.popleft()[1])
