"""Progress on standard error: one live line on a terminal, a few plain lines elsewhere."""

import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from poolproof.history.findings import Finding
from poolproof.history.result import CaseResult, Progress
from poolproof.report import digest
from poolproof.report.text import console_lines, plural

HEARTBEAT_SECONDS = 15.0
_ERASE_LINE = "\r\x1b[K"
_BAR_WIDTH = 20


@contextmanager
def open_progress(secrets: Iterable[str] = ()) -> Iterator[Progress]:
    """The secrets are read each time text is shown, so a collection of them may still grow."""
    live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb" and not os.environ.get("CI")
    progress = (_LiveLine if live else _PlainLines)(sys.stderr, secrets)
    try:
        yield progress
    finally:
        progress.erase()


class Silent:
    """A `Progress` that shows nothing."""

    def note(self, text: str) -> None: ...

    def planned(self, total: int) -> None: ...

    def finished(self, case: CaseResult) -> None: ...

    def found(self, finding: Finding) -> None: ...


class _PlainLines:
    def __init__(self, stream: TextIO, secrets: Iterable[str]) -> None:
        self.stream = stream
        self.secrets = list(secrets) if isinstance(secrets, Iterator) else secrets
        self.total = 0
        self.verdicts: Counter[str] = Counter()
        self.last_line_at = time.monotonic()

    def note(self, text: str) -> None:
        from poolproof.report.redact import scrubber  # a quiet start need not compile its patterns

        self.erase()
        self.write("\n".join(console_lines(scrubber(self.secrets)(text, "note"))) + "\n")
        self.last_line_at = time.monotonic()
        self.refresh()

    def planned(self, total: int) -> None:
        first, self.total = not self.total, total
        if first and total:
            self.note(f"about {plural(total, 'case')} to run")

    def finished(self, case: CaseResult) -> None:
        self.verdicts[case.verdict] += 1
        self.refresh(case.id)

    def found(self, finding: Finding) -> None:
        self.note(f"found {digest.title(finding)}: {finding.summary}")

    def status(self) -> str:
        done = self.verdicts.total()
        counts = [f"{n:,} {verdict}" for verdict, n in self.verdicts.items() if verdict != "pass"]
        return ", ".join([f"{done:,}/{max(done, self.total):,} cases", *counts])

    def refresh(self, latest: str = "") -> None:
        if time.monotonic() - self.last_line_at > HEARTBEAT_SECONDS:
            self.last_line_at = time.monotonic()
            self.write(self.status() + "\n")

    def erase(self) -> None:
        """Plain lines stay."""

    def write(self, text: str) -> None:
        self.stream.write(text)
        self.stream.flush()


class _LiveLine(_PlainLines):
    def refresh(self, latest: str = "") -> None:
        if not self.total:
            return
        filled = min(_BAR_WIDTH, _BAR_WIDTH * self.verdicts.total() // self.total)
        line = f"[{'#' * filled:.<{_BAR_WIDTH}}] {self.status()}  {console_lines(latest)[0]}"
        self.write(_ERASE_LINE + line[: shutil.get_terminal_size().columns - 1])

    def erase(self) -> None:
        self.write(_ERASE_LINE)
