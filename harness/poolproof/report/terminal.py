"""The result on a terminal or in a CI log. Nothing is wrapped, so every line can be copied."""

from rich import box
from rich.console import Console
from rich.table import Table as Grid
from rich.text import Text

from poolproof.history.findings import Finding
from poolproof.history.result import Result, Table
from poolproof.report import digest
from poolproof.report.text import console_lines, plural

_STYLES = {
    "pass": "bold green",
    "fail": "bold red",
    "error": "bold red",
    "inconclusive": "bold yellow",
    "warning": "bold yellow",
}
_LABEL_WIDTH = 13
_LOG_WIDTH = 160


def print_result(result: Result) -> None:
    console = _console()
    for finding in digest.ranked(result):
        _print_finding(console, finding)
    for table in result.tables:
        print_table(table)
    console.print()
    for group in digest.unjudged(result):
        such_as = group.cases[0] if len(group.cases) == 1 else f"such as {group.cases[0]}"
        text = f"{plural(len(group.cases), 'case')}: {group.reason} ({such_as})"
        _labelled(console, group.verdict, text)
    for note in result.notes:
        _labelled(console, "note", note)
    for problem in digest.problems(result):
        _labelled(console, "problem", problem, "bold yellow")
    if coverage := digest.coverage(result):
        _labelled(console, "coverage", coverage)
    if result.stack:
        _labelled(console, "stack", result.stack)
    print_verdict(result.verdict, digest.tally(result))


def print_verdict(verdict: str, text: str) -> None:
    _headline(_console(), verdict, text)


def print_table(table: Table) -> None:
    grid = Grid(box=box.SIMPLE_HEAD, show_edge=False)
    for column in table.columns:
        grid.add_column(_text(column), overflow="fold")
    for row in table.rows:
        grid.add_row(*map(_text, row))
    console = _console()
    console.print()
    console.print(_text(table.title), style="bold")
    console.print(grid, soft_wrap=False)


def _console() -> Console:
    console = Console(soft_wrap=True, highlight=False)
    if not console.is_terminal:
        console.width = _LOG_WIDTH
    return console


def _text(text: str) -> Text:
    return Text("\n".join(console_lines(text)))


def _headline(console: Console, word: str, text: str) -> None:
    console.print(Text.assemble((word.upper(), _STYLES.get(word, "bold")), " ", _text(text)))


def _print_finding(console: Console, finding: Finding) -> None:
    console.print()
    _headline(console, digest.standing(finding), f"{digest.title(finding)}: {finding.summary}")
    shown = None
    for label, text in digest.details(finding):
        if finding.severity == "error" or label in ("accepted", "fix", "replay"):
            _labelled(console, "" if label == shown else f"  {label}", text)
            shown = label


def _labelled(console: Console, label: str, text: str, style: str = "dim") -> None:
    body = ("\n" + " " * _LABEL_WIDTH).join(console_lines(text))
    style = _STYLES.get(label, style)
    console.print(Text.assemble((label.ljust(_LABEL_WIDTH), style), body))
