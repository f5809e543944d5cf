"""Durations as people write them: 250ms, 3s, 2m, 1m30s, PT30S."""

import durationpy


def parse_duration(text: str) -> float:
    """Return seconds. A bare number is refused, since 250 could be seconds or milliseconds."""
    compact = "".join(text.lower().split()).removeprefix("pt")
    try:
        seconds = durationpy.from_str(compact).total_seconds()
    except ValueError, OverflowError:
        seconds = -1
    if seconds <= 0:
        raise ValueError(f"{text!r} is not a positive duration; write it like 250ms, 3s or 2m")
    return seconds


def format_duration(seconds: float) -> str:
    if seconds < 0.01:
        return f"{seconds * 1000:.1f} ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
