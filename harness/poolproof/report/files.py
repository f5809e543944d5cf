"""Save a result in every format, and read one back."""

import json
import os
import sys
import tempfile
from pathlib import Path

from poolproof.errors import HarnessError, SetupError
from poolproof.history.result import FORMAT, Result
from poolproof.report.text import inert

NAMES = ("report.json", "junit.xml", "summary.md", "report.html")


def check_writable(out: Path) -> None:
    """Fail now, rather than after a run whose reports could not be kept."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=out, buffering=0) as trial:
            trial.write(b"\n")
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise SetupError(f"cannot write reports to {out}: {cause}; change --out") from None
    for name in NAMES:
        if (out / name).is_dir():
            raise SetupError(f"cannot write reports to {out}: {name} is a folder; change --out")


def write_reports(result: Result, out: Path) -> None:
    # Imported here so that check_writable, which comes before a run, costs nothing.
    from poolproof.report.html import render_html
    from poolproof.report.junit import render_junit
    from poolproof.report.markdown import render_markdown

    shown = inert(result)
    summary = render_markdown(shown)
    texts = (_render_json(shown), render_junit(shown), summary, render_html(shown))
    _replace_together(out, dict(zip(NAMES, texts, strict=True)))
    append_job_summary(summary)


def append_job_summary(markdown: str) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as summary:
                summary.write(markdown + "\n")
        except OSError as error:  # The reports are safe by now, so the verdict stands.
            print(f"poolproof: GITHUB_STEP_SUMMARY was not written: {error}", file=sys.stderr)


def saved_file(path: Path) -> Path:
    return path / "report.json" if path.is_dir() else path


def read_result(path: Path) -> Result:
    """Read a report.json, or the one in a folder."""
    from pydantic import TypeAdapter, ValidationError

    path = saved_file(path)
    try:
        saved = json.loads(path.read_bytes())
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{path} is not JSON, or was cut short: {error}") from None
    if not isinstance(saved, dict) or not {"format", "verdict", "cases", "findings"} <= set(saved):
        raise SetupError(f"{path} is not a report.json written by poolproof")
    if saved["format"] != FORMAT:
        raise SetupError(
            f"{path} has format {saved['format']!r} and this poolproof reads format {FORMAT}; "
            "upgrade poolproof"
        )
    try:
        result = TypeAdapter(Result).validate_python(saved)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise SetupError(f"{path} is damaged at {where}: {first['msg']}") from None
    if result.verdict != saved["verdict"]:
        raise SetupError(
            f"{path} is damaged: its verdict is {saved['verdict']!r}, "
            f"but its cases and findings give {result.verdict!r}"
        )
    return inert(result)


def _render_json(result: Result) -> str:
    document = {"format": FORMAT, "verdict": result.verdict, **vars(result)}
    if result.diagnosis is None:
        del document["diagnosis"]
    return json.dumps(document, indent=1, ensure_ascii=False, default=_plain) + "\n"


def _plain(value: object) -> object:
    return vars(value) if hasattr(value, "__dataclass_fields__") else str(value)


def _replace_together(out: Path, texts: dict[str, str]) -> None:
    """No earlier file is touched until every new one is whole on the disk."""
    drafts = {name: out / f".{name}.{os.getpid()}.tmp" for name in texts}
    try:
        out.mkdir(parents=True, exist_ok=True)
        try:
            for name, draft in drafts.items():
                with draft.open("w", encoding="utf-8") as file:
                    file.write(texts[name])
                    file.flush()
                    os.fsync(file.fileno())
            for name, draft in drafts.items():
                draft.replace(out / name)
        finally:
            for draft in drafts.values():
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise HarnessError(f"could not write the reports to {out}: {error.strerror}") from None
