"""Place a finding's spans in lanes, as percentages of the time that they cover."""

from dataclasses import replace
from itertools import groupby
from typing import NamedTuple, get_args

from poolproof.durations import format_duration
from poolproof.history.findings import Span, SpanLane

_NARROWEST_BAR = 0.8
_LABEL_CHARACTER = 1.5  # roughly, in percent of a track
_MAX_ROWS = 6
_MAX_UNFOLDED = 3


class Bar(NamedTuple):
    span: Span
    left: float
    width: float
    times: int  # how many like spans, one after another, the bar stands for
    label_on_right: bool  # its label ends where the bar does, as there is more room to the left


class Timeline(NamedTuple):
    lanes: dict[str, list[list[Bar]]]  # spans that would collide go in separate rows
    ticks: list[str]
    crowded: int  # spans that fit no row, and are only listed


def lay_out(spans: list[Span]) -> Timeline:
    origin = min(span.start for span in spans)
    length = max(max(span.end for span in spans) - origin, 1e-6)
    lanes: dict[str, list[list[Bar]]] = {lane: [] for lane in get_args(SpanLane)}
    crowded = 0
    for span, times in _folded(spans):
        left = min(100 * (span.start - origin) / length, 100 - _NARROWEST_BAR)
        width = max(100 * (span.end - span.start) / length, _NARROWEST_BAR)
        bar = Bar(span, round(left, 2), round(width, 2), times, left > 55)
        rows = lanes[span.lane]
        free = next((row for row in rows if _extent(row[-1])[1] <= _extent(bar)[0]), None)
        if free is not None:
            free.append(bar)
        elif len(rows) < _MAX_ROWS or span.state == "open":
            rows.append([bar])
        else:
            crowded += 1
    ticks = ["0", format_duration(length / 2), format_duration(length)]
    return Timeline({lane: rows for lane, rows in lanes.items() if rows}, ticks, crowded)


def _folded(spans: list[Span]) -> list[tuple[Span, int]]:
    """A bystander that is sent again and again to the same end is one bar."""
    ordered = sorted(spans, key=lambda span: (span.lane, span.start))
    runs = []
    for _, alike in groupby(ordered, lambda span: (span.lane, span.label, span.state)):
        run = list(alike)
        runs += [run] if len(run) > _MAX_UNFOLDED else [[span] for span in run]
    return [(replace(run[0], end=max(span.end for span in run)), len(run)) for run in runs]


def _extent(bar: Bar) -> tuple[float, float]:
    room = max(bar.width, (len(bar.span.label) + 12) * _LABEL_CHARACTER)
    right = bar.left + bar.width
    return (right - room, right) if bar.label_on_right else (bar.left, bar.left + room)
