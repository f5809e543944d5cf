"""Sessions in words. No statement leaves here with its literals."""

import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote

from poolproof.durations import format_duration
from poolproof.live.pools import Episode
from poolproof.live.samples import Session
from poolproof.wire.literals import comments, strip_literals

_SHOWN = 5
_REQUEST_ID = re.compile(
    r"""(?:request|req|correlation|trace)[-_ ]?(?:id|parent)['"]?\s*[=:]\s*['"]?([\w.:-]{1,128})""",
    re.IGNORECASE,
)
_DOING = {
    "idle": "idle",
    "open": "idle in a transaction",
    "aborted": "idle in an aborted transaction",
    "running": "running",
    "locked": "waiting for a lock",
    "hidden": "not visible to this role",
    "untracked": "not tracked",
}


def statement(session: Session) -> str:
    text = strip_literals(session.query)
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def describe(episodes: Sequence[Episode], logged: Mapping[int, str]) -> list[str]:
    """A line for each of the first few. `logged` has the latest request id of each backend."""
    lines = []
    for session, seconds, ended in episodes[:_SHOWN]:
        line = f"pid {session.pid}, {session.pool}: {_DOING[session.activity]}"
        if session.wait and session.activity in ("running", "locked"):
            line += f" ({session.wait})"
        line += f", {format_duration(seconds)}"
        tagged = _REQUEST_ID.search(unquote(" ".join(comments(session.query))))
        # The backend of an episode that ended has moved on to other requests.
        if request := tagged[1] if tagged else None if ended else logged.get(session.pid):
            line += f"; request {request}"
        if session.activity not in ("idle", "hidden", "untracked"):
            line += f"; last statement: {statement(session)}"
        lines.append(line)
    if len(episodes) > _SHOWN:
        lines.append(f"and {len(episodes) - _SHOWN} more")
    return lines


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
