"""Which requests to send, and how many a second.

Unless the config says otherwise, the rates come from the unloaded times. Were each request to hold
a pool of one from start to end, that pool would still be idle two fifths of the time.
"""

from dataclasses import dataclass

from poolproof.checks.load import Bounds
from poolproof.config.load import Load
from poolproof.config.settings import Config
from poolproof.engine.steps import Recording
from poolproof.load.profiles import Profile

BYSTANDER_SHARE, OPERATIONS_SHARE = 0.4, 0.2  # of the time
MOST_BYSTANDERS, MOST_OPERATIONS, MOST_CALLERS = 120.0, 40.0, 8.0  # a second
MOST_IN_A_SHORT_RUN = 8


@dataclass
class Mix:
    operations: dict[str, float]  # arrivals a second
    bystander: float
    bounds: Bounds

    @property
    def rate(self) -> float:
        return sum(self.operations.values())


def choose(config: Config, recordings: list[Recording], short: bool) -> list[Recording]:
    """A short run has no time for many operations, nor for slow ones that call no provider."""
    if weights := config.load.weights:
        return [recording for recording in recordings if weights.get(recording.name)]
    usable = [recording for recording in recordings if not recording.nests]
    if not short or config.load.rate:
        return usable
    usable.sort(key=lambda recording: (not calls_provider(recording), recording.seconds))
    quick = [r for r in usable if calls_provider(r) or r.seconds < config.limits.pool_wait / 2]
    return (quick or usable[:1])[:MOST_IN_A_SHORT_RUN]


def calls_provider(recording: Recording) -> bool:
    return any(step.provider for step in recording.steps)


def plan_mix(config: Config, bystander: Profile, operations: list[Profile]) -> Mix:
    load, limits = config.load, config.limits
    slow = [p.cost for p in (bystander, *operations) if p.cost > limits.pool_wait / 4]
    # A rate that the user gave is held to the user's limit as it stands.
    allowance = 0.0 if load.rate else sum(sorted(slow)[-3:])
    return Mix(
        {} if load.locustfile else _rates(load, operations),
        load.bystander_rate or min(BYSTANDER_SHARE / bystander.cost, MOST_BYSTANDERS),
        Bounds(limits.pool_wait, limits.reject_after, allowance),
    )


def _rates(load: Load, operations: list[Profile]) -> dict[str, float]:
    if load.rate or load.weights:
        weights = {p.name: load.weights.get(p.name, 1) for p in operations}
        cost = sum(weights[p.name] * p.cost for p in operations) / sum(weights.values())
        rate = load.rate or min(OPERATIONS_SHARE / cost, MOST_OPERATIONS)
        return {name: rate * weight / sum(weights.values()) for name, weight in weights.items()}
    # Each gets an equal part of the time. Callers are few, as each waits long for a slow provider.
    count, callers = len(operations), sum(bool(p.providers) for p in operations)
    return {
        p.name: min(
            OPERATIONS_SHARE / count / p.cost,
            MOST_CALLERS / callers if p.providers else MOST_OPERATIONS / count,
        )
        for p in operations
    }
