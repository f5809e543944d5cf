"""Durations to within 1%, in fixed memory. Merging two loses nothing."""

import warnings

# Its import warns of a ctypes change, which would fail a pytest run that makes warnings errors.
with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    from hdrh.histogram import HdrHistogram

MICROSECONDS = 1_000_000
LONGEST = 3600 * MICROSECONDS


class Histogram:
    def __init__(self) -> None:
        self._counts = HdrHistogram(1, LONGEST, 2)

    @property
    def count(self) -> int:
        return int(self._counts.get_total_count())

    def add(self, seconds: float) -> None:
        self._counts.record_value(min(max(int(seconds * MICROSECONDS), 0), LONGEST))

    def percentile(self, percent: float) -> float:
        return float(self._counts.get_value_at_percentile(percent)) / MICROSECONDS

    def encode(self) -> str:
        return str(self._counts.encode().decode())

    def merge(self, encoded: str) -> None:
        self._counts.decode_and_add(encoded.encode())
