"""Every series on one clock, in a fixed number of points however long the run."""

from collections import defaultdict
from time import monotonic

from poolproof.history.result import Chart

MOST_POINTS = 240


class Timeline:
    """A point is the largest value of its interval, so that thinning keeps every peak."""

    def __init__(self) -> None:
        self.began, self._width = monotonic(), 0.25
        self._series: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)

    def add(self, unit: str, name: str, at: float, value: float) -> None:
        while (index := int(max(at - self.began, 0) / self._width)) >= MOST_POINTS:
            self._thin()
        points = self._series[unit, name]
        points[index] = max(points.get(index, value), value)

    def chart(self, title: str, unit: str, bands: list[tuple[str, float, float]]) -> Chart:
        count = 1 + max((max(points) for points in self._series.values()), default=0)
        series = {
            name: [round(points[n], 2) if n in points else None for n in range(count)]
            for (its_unit, name), points in self._series.items()
            if its_unit == unit
        }
        shifted = [(name, start - self.began, end - self.began) for name, start, end in bands]
        return Chart(title, unit, [n * self._width for n in range(count)], series, bands=shifted)

    def _thin(self) -> None:
        self._width *= 2
        for key, points in self._series.items():
            merged = self._series[key] = {}
            for index, value in points.items():
                merged[index // 2] = max(merged.get(index // 2, value), value)
