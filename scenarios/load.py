"""Locust sends the operations, a bystander and a health check, each when it is due.

After a control the providers turn slow, and then recover. The bystander's wait for the pool must
stay within `limits.pool_wait`. A service with no provider gets the steady traffic alone.
"""

from poolproof.api import Case, Plan
from poolproof.load.cases import fault_cases, steady_case


def cases(plan: Plan) -> list[Case]:
    asked = plan.config.load.faults
    faults = ["slow-provider"] if asked is None else asked
    return list(fault_cases(plan, faults, short=True)) or [steady_case(plan)]
