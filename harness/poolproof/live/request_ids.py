"""Tie backends to requests through the service's JSON log."""

import json
import os
from contextlib import suppress
from pathlib import Path

import jmespath

from poolproof.live.samples import Unreadable

_TAIL = 16_000_000
_LONGEST_ID = 128


def read_request_ids(log: Path, pid_path: str, request_path: str) -> dict[int, str]:
    """Return the last request logged for each backend pid. Other lines are passed over."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
            lines = file.read(_TAIL).splitlines()
    except OSError as error:
        raise Unreadable(f"The log {log} cannot be read: {error.strerror}.") from None
    pid_in, request_in = jmespath.compile(pid_path), jmespath.compile(request_path)
    requests = {}
    for line in lines:
        with suppress(ValueError, TypeError, OverflowError, RecursionError):
            entry = json.loads(line)
            if isinstance(request := request_in.search(entry), str | int):
                requests[int(pid_in.search(entry))] = str(request)[:_LONGEST_ID]
    if not requests:
        raise Unreadable(
            f"No line of {log} is JSON with both {pid_path} and {request_path}; set log_pid and "
            "log_request_id in [probe]."
        )
    return requests
