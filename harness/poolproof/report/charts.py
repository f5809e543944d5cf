"""Charts as inline SVG. Pygal draws the shapes; the page's style sheet colours them."""

from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import pygal
from pygal.etree import etree
from pygal.style import Style

from poolproof.history.result import Chart

_MAX_POINTS = 600
_DOTS_UP_TO = 30
Point = tuple[float, float | None]


def render_chart(chart: Chart) -> str:
    """Return the SVG, or nothing if there is no value to draw."""
    lines = [_thinned(list(zip(chart.x, ys, strict=False))) for ys in chart.series.values()]
    values = [y for line in lines for _, y in line if y is not None]
    if not values:
        return ""
    etree.to_etree()  # Pygal would take lxml where that happens to be installed.
    first, last = min(chart.x), max(chart.x)
    plot = pygal.XY(
        width=480,
        height=250,
        margin=8,
        margin_right=20,
        margin_top=22 if chart.bands else 10,
        css=[],
        js=[],
        style=Style(label_font_size=14, major_label_font_size=14),
        show_legend=False,
        allow_interruptions=True,
        dots_size=3,
        range=(min(0, *values), 1.05 * max(*values, chart.limit or 0) or 1),
        xrange=(first, last if last > first else first + 1),
        min_scale=3,
        max_scale=7,
        truncate_label=-1,
        value_formatter=number,
        x_value_formatter=number,
    )
    for line in lines:
        drawn = sum(y is not None for _, y in line)
        plot.add("", line, show_dots=drawn <= _DOTS_UP_TO or _has_lone_point(line))
    plot.add_xml_filter(lambda svg: _annotated(svg, plot.view, chart))
    return _shapes_only(plot.render_tree())


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _thinned(points: list[Point]) -> list[Point]:
    """Keep the highest point of each stretch: a spike is what the reader looks for."""
    stride = -(-len(points) // _MAX_POINTS) or 1
    return [
        max(points[start : start + stride], key=lambda point: (point[1] is not None, point[1] or 0))
        for start in range(0, len(points), stride)
    ]


def _has_lone_point(line: list[Point]) -> bool:
    return " . " in f" {''.join(' ' if y is None else '.' for _, y in line)} "


def _annotated(svg: Element, view: Any, chart: Chart) -> Element:
    """Add the bands behind the lines, and the limit."""
    area = next(group for group in svg.iter("g") if group.get("class") == "plot")
    layer = Element("g")
    area.insert(1, layer)

    def add(tag: str, css_class: str, text: str = "", **place: float) -> None:
        attributes = {name: f"{value:.1f}" for name, value in place.items()}
        SubElement(layer, tag, {"class": css_class, **attributes}).text = text

    for index, (label, start, end) in enumerate(chart.bands):
        left, right = (min(max(view.x(x), 0), view.width) for x in (start, end))
        add("rect", f"band band-{index % 2}", x=left, y=0, width=right - left, height=view.height)
        fits = int((right - left) / 7)
        add("text", "band-label", label[:fits], x=(left + right) / 2, y=-7)
    if chart.limit is not None:
        y = view.y(chart.limit)
        add("line", "limit", x1=0, x2=view.width, y1=y, y2=y)
    return svg


def _shapes_only(svg: Element) -> str:
    for parent in list(svg.iter()):
        parent[:] = [
            child
            for child in parent
            if isinstance(child.tag, str) and child.tag not in ("defs", "desc", "title")
        ]
    svg.attrib = {"viewBox": svg.attrib["viewBox"], "aria-hidden": "true"}
    return tostring(svg, encoding="unicode")
