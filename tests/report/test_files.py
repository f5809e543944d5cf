import json
import resource
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from poolproof.errors import HarnessError, SetupError
from poolproof.history.findings import Span, finding
from poolproof.history.result import Chart, Result
from poolproof.report.files import NAMES, check_writable, read_result, write_reports
from report.results import HOLDING, LEAKING, failing, measured, passing, saying

HOSTILE = (
    "<img src=x>](http://a.b) ``` | **b** ]]> \x00\x1b]0;t\x07\u202e\udc80\n# h\n```\n<script>é"
)


@pytest.fixture(autouse=True)
def _no_job_summary(monkeypatch):
    monkeypatch.delenv("GITHUB_STEP_SUMMARY", raising=False)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def junit(result, folder):
    write_reports(result, folder)
    return ElementTree.parse(folder / "junit.xml").getroot()


@pytest.mark.parametrize("result", [failing(), measured(), Result("probe", diagnosis="unknown")])
def test_a_result_is_read_back_as_it_was(tmp_path, result):
    write_reports(result, tmp_path)
    assert set(contents(tmp_path)) == set(NAMES)
    assert read_result(tmp_path) == result
    saved = json.loads((tmp_path / "report.json").read_text())
    assert (saved["format"], saved["verdict"]) == (1, result.verdict)
    assert ("diagnosis" in saved) == (result.command == "probe")


def test_format_1_always_opens(tmp_path):
    result = read_result(Path(__file__).with_name("format-1.json"))
    assert result.verdict == "fail"
    assert result.findings[0].timeline[1].state == "open"
    assert result.charts[0].bands == [("control", 0, 1)]
    write_reports(result, tmp_path)
    assert "leaked-transaction in pay" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"format": 1', '"format": 2', "upgrade poolproof"),
        ('"format": 1', '"form": 1', "not a report.json"),
        ('"measures": {}', "", "not JSON"),
        ('"severity": "error"', '"severity": 3', "findings.1.severity"),
        ('"severity": "error"', '"severity": "warning"', "its verdict is 'fail'"),
    ],
)
def test_a_damaged_report_is_refused(tmp_path, old, new, cause):
    write_reports(failing(), tmp_path)
    path = tmp_path / "report.json"
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SetupError, match=cause):
        read_result(path)


def test_a_write_that_runs_out_of_room_leaves_the_earlier_reports(tmp_path):
    write_reports(failing(), tmp_path)
    earlier = contents(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))  # only report.html is larger
    try:
        with pytest.raises(HarnessError, match=r"could not write the reports.*too large"):
            write_reports(Result(), tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == earlier


def test_a_folder_that_cannot_take_reports_is_refused_beforehand(tmp_path):
    check_writable(tmp_path / "new" / "folder")
    assert contents(tmp_path / "new" / "folder") == {}
    (tmp_path / "file").touch()
    with pytest.raises(SetupError, match="not a folder"):
        check_writable(tmp_path / "file")
    (tmp_path / "junit.xml").mkdir()
    with pytest.raises(SetupError, match=r"junit\.xml is a folder"):
        check_writable(tmp_path)


def test_the_job_summary_is_appended_to(tmp_path, monkeypatch):
    job = tmp_path / "job.md"
    job.write_text("earlier step\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(job))
    write_reports(failing(), tmp_path)
    assert job.read_text().startswith("earlier step\n## poolproof run: FAIL")
    assert (tmp_path / "summary.md").read_text() in job.read_text()


def test_junit_fails_the_cases_of_each_error(tmp_path):
    root = junit(failing(), tmp_path)
    failed = {case.get("name"): case[0] for case in root.iterfind(".//testcase[failure]")}
    assert set(failed) == {*LEAKING, HOLDING}
    assert "backend 4242" in failed[LEAKING[0]].text
    assert [root.get(count) for count in ("failures", "errors", "skipped")] == ["3", "0", "5"]


def test_junit_is_red_exactly_when_the_run_is(tmp_path):
    accepted, caseless, troubled = failing(), passing(), passing()
    for found in accepted.findings:
        found.severity, found.accepted = "warning", "known"
    caseless.findings.append(finding("slow-query", "belongs to no case"))
    troubled.problems.append("PostgreSQL died")
    for result, red in [(accepted, 0), (passing(), 0), (caseless, 1), (troubled, 1), (Result(), 1)]:
        root = junit(result, tmp_path)
        assert int(root.get("failures")) + int(root.get("errors")) == red
        assert (result.verdict != "pass") == red


def test_markup_and_control_characters_stay_text(tmp_path):
    message = junit(saying(HOSTILE), tmp_path).find(".//failure").get("message")
    assert message.startswith("<img src=x>")
    assert "\\x00\\x1b]0;t\\x07\\u202e" in message
    for name, content in contents(tmp_path).items():
        assert not set(content.decode()) & set("\0\x1b\x07\u202e"), name
    page = MarkdownIt().enable("table").render((tmp_path / "summary.md").read_text())
    assert "&lt;img src=x&gt;" in page
    for markup in ("<img", "<script", "<a ", "<h1", "<strong>b<"):
        assert markup not in page
    assert page.count("<td>") == 1


@pytest.mark.parametrize(
    "values", [[], [None], [0.0], [5.0, 5.0], [float("nan"), 1.0], [-3.0, -1.0], [1e-9, 2e12]]
)
def test_a_chart_of_any_values_is_drawn(tmp_path, values):
    chart = Chart("wait", "ms", list(range(len(values))), {"a": values, "b": []}, limit=1)
    chart.bands = [("all", -5, 50)]
    write_reports(Result(charts=[chart]), tmp_path)
    assert ('<svg viewBox="0 0 480' in (tmp_path / "report.html").read_text()) == (
        values not in ([], [None])
    )
    assert "NaN" not in (tmp_path / "report.json").read_text()


def test_a_repeated_span_is_one_bar(tmp_path):
    result = failing()
    result.findings[1].timeline += [Span("bystander", "refused", t, t + 1) for t in range(2, 17)]
    write_reports(result, tmp_path)
    assert "refused <i>15 times in</i> <i>15.0 s</i>" in (tmp_path / "report.html").read_text()


def test_libraries_are_imported_only_when_needed(tmp_path):
    script = f"""
import sys, pathlib
from poolproof.report import files, progress
files.check_writable(pathlib.Path({str(tmp_path)!r}))
print(sorted({{"rich", "jinja2", "pydantic", "pygal"}} & set(sys.modules)))
files.write_reports(files.Result(), pathlib.Path({str(tmp_path)!r}))
print(sorted({{"rich", "jinja2", "pydantic", "pygal"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n['jinja2']\n"
