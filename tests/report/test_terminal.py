import io

from poolproof.history.findings import finding
from poolproof.history.result import CaseResult, Result
from poolproof.report import progress as progress_module
from poolproof.report.progress import open_progress
from poolproof.report.terminal import print_result
from report.results import failing, measured, passing, saying


def printed(result, capsys):
    print_result(result)
    return capsys.readouterr().out


def test_each_finding_is_told_once_with_errors_first(capsys):
    result = failing()
    text = printed(result, capsys)
    leak = result.findings[1]
    for part in (leak.summary, leak.statement, leak.fault, leak.fix, *leak.evidence, *leak.log):
        assert text.count(part) == 1
    assert "(and 1 other case with this cause)" in text
    assert text.index("ERROR held-across-call") < text.index("WARNING guardrail")
    assert "5 cases: no recovery is configured" in text
    assert "10 steps recorded in 2 operations: 10 faulted, 0 skipped; 1 statement" in text
    assert text.endswith(
        "FAIL 2 errors, 1 warning; 56 cases (48 passed, 3 failed, 5 skipped) in 4.2 s\n"
    )


def test_a_narrow_terminal_does_not_break_the_replay_command(capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLUMNS", "40")
    result = failing()
    assert result.findings[1].replay in printed(result, capsys)


def test_tables_and_an_empty_run(capsys):
    assert "412 ms" in printed(measured(), capsys)
    text = printed(Result(), capsys)
    assert "no case ran" in text
    assert "INCONCLUSIVE" in text


def test_text_cannot_command_the_terminal_or_the_ci_runner(capsys):
    text = printed(saying("[bold]a[/x] :smile: \x1b[2J\r\u202e\n::error::b ##[group]"), capsys)
    assert "[bold]a[/x] :smile: \\x1b[2J\\r\\u202e" in text
    assert not set(text) & set("\x1b\r\u202e")
    assert "##[" not in text
    assert not any(line.lstrip().startswith("::") for line in text.splitlines())


def test_an_ascii_console_gets_escapes(monkeypatch):
    monkeypatch.setattr("sys.stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    print_result(saying("café"))
    assert b"caf\\xe9" in console.buffer.getvalue()


def test_plain_progress_shows_a_finding_at_once_and_no_passing_case(capsys, monkeypatch):
    monkeypatch.setattr(progress_module, "HEARTBEAT_SECONDS", float("inf"))
    with open_progress(["hunter2"]) as progress:
        progress.planned(50)
        progress.planned(57)
        for case in passing().cases:
            progress.finished(case)
        progress.found(finding("crash", "died saying hunter2"))
        assert capsys.readouterr().err == (
            "about 50 cases to run\nfound crash: died saying [redacted]\n"
        )
        monkeypatch.setattr(progress_module, "HEARTBEAT_SECONDS", -1)
        progress.finished(CaseResult("a/b/c/d", "fail"))
        assert capsys.readouterr().err == "57/57 cases, 1 fail\n"


def test_live_progress_redraws_one_line_and_erases_it(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "50")
    with open_progress() as progress:
        progress.planned(2)
        progress.finished(CaseResult("exceptions/pay/update-orders/deadlock", "pass"))
    *_, line, last = terminal.getvalue().split("\r\x1b[K")
    assert (line, last) == ("[##########..........] 1/2 cases  exceptions/pay/", "")
