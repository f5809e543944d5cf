"""Cutting a byte stream into messages, and building the few that the tap sends itself."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

CANCEL_REQUEST, SSL_REQUEST, GSS_REQUEST = 80877102, 80877103, 80877104
MAX_OPENING, MAX_MESSAGE = 10_000, 2**30  # the server's own limits
length_at = struct.Struct("!I").unpack_from
header_at = struct.Struct("!BI").unpack_from


class ProtocolError(Exception):
    """The bytes are not PostgreSQL's protocol."""


class SqlError(NamedTuple):
    """An error as the server words it."""

    name: str
    sqlstate: str
    message: str
    severity: str = "ERROR"

    def encode(self) -> bytes:
        fields = {"S": self.severity, "V": self.severity, "C": self.sqlstate, "M": self.message}
        return message(b"E", _strings(key + value for key, value in fields.items()) + b"\0")


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def _strings(texts: Iterable[str]) -> bytes:
    return b"".join(text.encode(errors="surrogateescape") + b"\0" for text in texts)


def query(sql: str) -> bytes:
    return message(b"Q", _strings([sql]))


def execute(portal: str) -> bytes:
    return message(b"E", _strings([portal]) + bytes(4))


def run_named(name: str, sql: str) -> list[bytes]:
    """Run SQL under a name of our own, which leaves the client's unnamed statement alone."""
    closing = [message(b"C", what + _strings([name])) for what in (b"P", b"S")]
    return [
        *closing,  # an earlier run that failed never got to its own
        message(b"P", _strings([name, sql]) + bytes(2)),
        message(b"B", _strings([name, name]) + bytes(6)),
        execute(name),
        *closing,
    ]


def two_strings(message: bytes) -> tuple[bytes, bytes]:
    """The first two fields of a Parse or a Bind."""
    first = message.find(0, 5)
    second = message.find(0, first + 1)
    if first < 0 or second < 0:
        raise ProtocolError("a name that does not end")
    return message[5:first], message[first + 1 : second]


def sqlstate(body: bytes) -> str:
    fields = {field[:1]: field[1:] for field in body.split(b"\0")}
    return fields.get(b"C", b"XX000").decode("ascii", "replace")


def is_fatal(body: bytes) -> bool:
    return not {b"VFATAL", b"VPANIC", b"SFATAL"}.isdisjoint(body.split(b"\0"))


def row(body: bytes) -> list[str | None]:
    values: list[str | None] = []
    position = 2
    while position < len(body):
        size = int.from_bytes(body[position : position + 4], signed=True)
        start, position = position + 4, position + 4 + max(size, 0)
        values.append(None if size < 0 else body[start:position].decode(errors="replace"))
    return values


def opening(buffer: bytes) -> tuple[int, bytes] | None:
    """The code and the whole of a connection's first packet, once it is all there."""
    if len(buffer) < 8:
        return None
    (size,), (code,) = length_at(buffer), length_at(buffer, 4)
    if not 8 <= size <= MAX_OPENING:
        raise ProtocolError(f"an opening packet of {size} bytes")
    return (code, buffer[:size]) if len(buffer) >= size else None


class Framer:
    """Cuts the client's stream into whole messages."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []
        self._missing = 0
        self.buffered = 0

    def feed(self, data: bytes) -> list[bytes]:
        if self.buffered:
            self._pieces.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                self.buffered += len(data)
                return []
            data = b"".join(self._pieces)
        whole, start, size = [], 0, len(data)
        while (end := start + 5) <= size:
            end = start + 1 + length_at(data, start + 1)[0]
            if not 5 <= end - start <= MAX_MESSAGE:
                raise ProtocolError(f"a message of {end - start} bytes")
            if end > size:
                break
            whole.append(data[start:end])
            start = end
        self.buffered = size - start
        if self.buffered or self._pieces:
            self._pieces, self._missing = [data[start:]] if self.buffered else [], end - size
        return whole
