"""The difference between a condition and a spike."""

from collections.abc import Sequence
from itertools import groupby

from poolproof.live.settings import Limits

Readings = Sequence[tuple[float, bool]]  # in order of time

_FEWEST_READINGS = 3
_STEADY_SHARE = 0.75
_RECURRING_SHARE = 0.25
_RECURRENCES = 3


def lasting_time(window: float, limits: Limits) -> float:
    return limits.lasting or min(0.7 * window, 15.0)


def share(flags: Sequence[bool]) -> float:
    return sum(flags) / len(flags) if flags else 0.0


def lasts(readings: Readings, seconds: float) -> bool:
    """Whether it held for most of some stretch of `seconds`, or kept coming back."""
    return steady(readings, seconds) or _recurs(readings, seconds)


def steady(readings: Readings, seconds: float) -> bool:
    first = true = 0
    for last, (now, flag) in enumerate(readings):
        true += flag
        while first < last and now - readings[first + 1][0] >= seconds:
            true -= readings[first][1]
            first += 1
        spans = now - readings[first][0] >= seconds or last - first + 1 == len(readings)
        if spans and true >= max(_FEWEST_READINGS, _STEADY_SHARE * (last - first + 1)):
            return True
    return False


def _recurs(readings: Readings, seconds: float) -> bool:
    flags = [flag for _, flag in readings]
    times = [at for at, flag in readings if flag]
    return (
        sum(flag for flag, _ in groupby(flags)) >= _RECURRENCES
        and share(flags) >= _RECURRING_SHARE
        and times[-1] - times[0] >= seconds
    )
