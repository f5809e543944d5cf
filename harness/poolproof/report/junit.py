"""junit.xml. It is red exactly when the exit code is not 0."""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from poolproof.history.findings import Finding
from poolproof.history.result import CaseResult, Result
from poolproof.report import digest


def render_junit(result: Result) -> str:
    findings = defaultdict(list)
    cases = {case.id: case for case in result.cases}
    for finding in digest.ranked(result):
        own = f"findings/{digest.title(finding)}"
        for case_id in [id for id in finding.cases if id in cases] or [own]:
            cases.setdefault(case_id, CaseResult(case_id, "pass"))
            findings[case_id].append(finding)
    if problems := digest.problems(result):
        reason = "\n".join(problems)
        cases["run/conclusive"] = CaseResult("run/conclusive", "inconclusive", reason=reason)

    suites = defaultdict(list)
    for case in cases.values():
        suites[case.id.partition("/")[0]].append(_testcase(case, findings[case.id]))
    root = Element("testsuites", name="poolproof", time=f"{result.seconds:.3f}")
    for scenario, testcases in suites.items():
        seconds = sum(float(testcase.attrib["time"]) for testcase in testcases)
        SubElement(root, "testsuite", name=scenario, time=f"{seconds:.3f}").extend(testcases)
    counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, *root):
        for attribute, tag in counted.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _testcase(case: CaseResult, findings: list[Finding]) -> Element:
    group = ".".join(part for part in case.id.split("/")[:2] if part != "-")
    element = Element("testcase", classname=group, name=case.id, time=f"{case.seconds:.3f}")
    text = "\n\n".join(describe(finding, case.id) for finding in findings)
    if findings and findings[0].severity == "error":
        first = findings[0]
        SubElement(element, "failure", type=first.kind, message=first.summary).text = text
        return element
    if case.verdict == "inconclusive":
        SubElement(element, "error", type="inconclusive", message=case.reason or "")
    elif case.verdict == "skipped":
        SubElement(element, "skipped", message=case.reason or "")
    if text:
        SubElement(element, "system-out").text = text
    return element


def describe(finding: Finding, case_id: str) -> str:
    """The evidence belongs to a finding's first case. The others point there."""
    lines = [f"{digest.standing(finding)} {digest.title(finding)}: {finding.summary}"]
    brief = case_id in finding.cases[1:]
    for label, text in digest.details(finding):
        if not brief or label in ("case", "accepted", "replay"):
            lines.append(f"{label}: {text}")
    return "\n".join(lines)
