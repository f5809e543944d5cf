"""summary.md, short enough for a pull request comment or a job summary."""

import re

from poolproof.history.findings import Finding
from poolproof.history.result import Result, Table
from poolproof.report import digest
from poolproof.report.text import plural

# GitHub drops a job summary of more than 1 MiB.
_MAX_ITEMS = 50
_MAX_BLOCK = 4000
_MARKUP = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )")


def render_markdown(result: Result) -> str:
    blocks = [f"## poolproof {result.command}: {result.verdict.upper()}"]
    blocks.append(_escape(": ".join(filter(None, [result.subject, digest.tally(result)]))))
    findings = digest.ranked(result)
    for finding in findings[:_MAX_ITEMS]:
        blocks += _finding(finding)
    blocks += _left_out(len(findings), "finding")
    blocks += [render_table(table) for table in result.tables]
    remarks = [
        *(("problem", problem) for problem in digest.problems(result)),
        *(
            (group.verdict, f"{plural(len(group.cases), 'case')}: {group.reason}")
            for group in digest.unjudged(result)
        ),
        *(("note", note) for note in result.notes),
    ]
    about = [("coverage", digest.coverage(result) or ""), ("stack", result.stack)]
    blocks += ["### This run", _bullets(remarks[:_MAX_ITEMS] + about)]
    blocks += _left_out(len(remarks), "remark")
    return "\n\n".join(filter(None, blocks)) + "\n"


def render_table(table: Table) -> str:
    rows = [[_escape(cell) for cell in row] for row in [table.columns, *table.rows[:_MAX_ITEMS]]]
    rows.insert(1, ["---"] * len(table.columns))
    grid = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"### {_escape(table.title)}", grid, *_left_out(len(table.rows), "row")])


def _finding(finding: Finding) -> list[str]:
    seen = [("seen", line) for line in finding.evidence]
    blocks = [
        f"### {digest.standing(finding).capitalize()}: {_escape(digest.title(finding))}",
        _escape(finding.summary),
        _bullets([*digest.facts(finding), *seen, ("fix", finding.fix)]),
    ]
    if finding.log:
        log = _fenced("\n".join(finding.log)[-_MAX_BLOCK:], "text")
        blocks.append(f"<details><summary>Service log</summary>\n\n{log}\n\n</details>")
    return [*blocks, _fenced(finding.replay, "sh") if finding.replay else ""]


def _left_out(count: int, noun: str) -> list[str]:
    extra = count - _MAX_ITEMS
    return [f"See report.html for {plural(extra, f'more {noun}')}."] if extra > 0 else []


def _bullets(items: list[tuple[str, str]]) -> str:
    return "\n".join(f"- **{label}:** {_escape(text)}" for label, text in items if text)


def _escape(text: str) -> str:
    line = " ".join(text.split())
    return _MARKUP.sub(r"\\\g<0>", line if len(line) < _MAX_BLOCK else line[:_MAX_BLOCK] + "...")


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}\n{fence}"
