"""A whole run of the checkout example, its start, and the rate of passing SQL-error cases."""

import statistics

from timed_run import CHECKOUT, timed_run

ERRORS = ["check-violation", "deadlock", "statement-timeout", "lock-timeout", "read-only"]


def measure() -> dict[str, str]:
    only = [word for error in ERRORS for word in ("--only", f"exceptions/*/{error}")]
    only += ["--skip", "*/reconcile-*", "--jobs", "1"]
    runs = [timed_run(CHECKOUT, *only) for _ in range(5)]
    whole = timed_run(CHECKOUT)
    starts = [run.planned_at - run.report["measures"]["service_start_seconds"] for run in runs]
    rates = [run.cases / sum(case["seconds"] for case in run.report["cases"]) for run in runs]
    return {
        "whole run": f"{whole.cases} cases in {whole.seconds:.1f} s: {whole.report['verdict']}",
        "warm start to the first case, less the service's": f"{statistics.median(starts):.2f} s",
        "passing SQL-error cases, one lane": f"{statistics.median(rates):.0f} a second",
    }


if __name__ == "__main__":
    print(*(f"{label}: {figure}" for label, figure in measure().items()), sep="\n")
