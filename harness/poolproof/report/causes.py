"""Recognise one cause in the findings of two runs, by the rules that group them within one."""

from poolproof.engine.causes import BY_SUMMARY, SERVICE_WIDE
from poolproof.history.findings import Finding


def cause(finding: Finding) -> tuple[str, str | None, str | None]:
    return (
        finding.kind,
        None if finding.kind in SERVICE_WIDE else finding.operation,
        finding.summary if finding.kind in BY_SUMMARY else None,
    )
