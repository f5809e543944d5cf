"""The load cases. Making them imports nothing that only running them needs."""

from collections.abc import Iterator, Sequence
from importlib import import_module

from poolproof.engine.cases import NO_FAULT, Case, Plan
from poolproof.engine.trial import Trial


def fault_cases(plan: Plan, faults: Sequence[str], short: bool) -> Iterator[Case]:
    """One case for each fault that can happen to this service."""
    for name in dict.fromkeys(faults):
        if "provider" in name and not any(plan.calls):
            continue
        linked = name.startswith(("provider-", "database-"))
        if name == "slow-provider":  # the stub can stand in, and spares a second start
            linked = not (plan.links_missing or (short and plan.slow_start))
        yield load_case(plan, name, "experiments.under_fault", name, short, linked=linked)


def steady_case(plan: Plan) -> Case:
    return load_case(plan, NO_FAULT, "experiments.steady")


def load_case(
    plan: Plan, name: str, experiment: str, *arguments: object, linked: bool = False
) -> Case:
    linked |= bool(plan.config.load.database_latency)
    case = Case(None, name, _run, (experiment, *arguments), pace="alone", linked=linked)
    for operation in plan.operations:
        baseline = Case(operation, NO_FAULT, _run, scenario="baseline")
        case.needs += baseline.if_seen("whole", f"{operation.name} does damage with no fault")
    return case


async def _run(trial: Trial, experiment: str, *arguments: object) -> None:
    module, _, function = experiment.partition(".")
    await getattr(import_module(f"poolproof.load.{module}"), function)(trial, *arguments)
