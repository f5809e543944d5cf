"""report.html: one file that loads nothing, and reads the same with scripts turned off."""

import base64
import hashlib
from pathlib import Path
from statistics import median
from typing import NamedTuple

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from poolproof.durations import format_duration
from poolproof.history.result import Chart, Result
from poolproof.report import digest
from poolproof.report.grid import grids
from poolproof.report.text import plural
from poolproof.report.timeline import lay_out

_TEMPLATES = Path(__file__).with_name("templates")


class Figure(NamedTuple):
    chart: Chart
    svg: Markup
    legend: dict[str, str]  # each series in words, for those who cannot see the lines
    limit: str | None


def render_html(result: Result) -> str:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(plural=plural, duration=format_duration)
    environment.globals.update(digest=digest, lay_out=lay_out)
    script = (_TEMPLATES / "report.js").read_text("utf-8")
    return environment.get_template("report.html.j2").render(
        result=result,
        grids=grids(result),
        figures=[_figure(chart) for chart in result.charts],
        style=Markup((_TEMPLATES / "report.css").read_text("utf-8")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _figure(chart: Chart) -> Figure:
    from poolproof.report.charts import number, render_chart  # most runs have no chart

    def in_words(series: list[float | None]) -> str:
        if not (values := [value for value in series if value is not None]):
            return "no values"
        return f"median {number(median(values))}, highest {number(max(values))}"

    legend = {name: in_words(series) for name, series in chart.series.items()}
    limit = None if chart.limit is None else number(chart.limit)
    return Figure(chart, Markup(render_chart(chart)), legend, limit)
