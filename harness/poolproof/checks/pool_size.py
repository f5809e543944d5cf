"""Which pool size is enough, and does it fit on the server?"""

from dataclasses import dataclass, field

from poolproof.history.findings import Finding, finding

DEFAULT_MAX_CONNECTIONS, RESERVED = 100, 3  # PostgreSQL's defaults


@dataclass
class Sized:
    """What became of the same traffic on one pool size."""

    size: int
    connections: int  # of one instance: all its workers, and any overflow
    enough: bool = False  # with no fault
    held: bool = False
    held_by: str | None = None
    leaks: bool = False
    doubt: str | None = None
    wait: float | None = None
    slow_wait: float | None = None
    ceiling: float | None = None

    @property
    def result(self) -> str:
        if self.leaks or self.held:
            return "leaks" if self.leaks else "held across a call"
        return self.doubt or ("enough" if self.enough else "too small")


@dataclass(frozen=True)
class Budget:
    instances: int = 1
    max_connections: int | None = None  # None if the user has not said
    pooler: bool = False

    @property
    def usable(self) -> int:
        return (self.max_connections or DEFAULT_MAX_CONNECTIONS) - RESERVED


@dataclass
class Advice:
    text: str
    size: int | None = None
    findings: list[Finding] = field(default_factory=list)
    doubt: bool = False


def advise(results: list[Sized], rate: float, budget: Budget) -> Advice:
    """`results` are in rising order of size. A rate of zero is a locustfile's."""
    traffic = f"{rate:.0f} operations a second" if rate else "this traffic"
    if any(sized.leaks for sized in results):
        return Advice("No pool size will be enough: connections leak when requests fail.")
    if held := next((sized for sized in results if sized.held), None):
        text = (
            "No pool size will be enough: connections are held while a provider is awaited, so "
            "the number needed grows with the provider's delay."
        )
        summary = "the pool that is needed grows with the provider's delay"
        found = finding("held-across-call", summary, f"seen on a pool of {held.size}, at {traffic}")
        found.operation = held.held_by
        return Advice(text, findings=[found])
    if enough := next((sized for sized in results if sized.enough and not sized.doubt), None):
        return _fits(enough, traffic, budget)
    largest = results[-1]
    if largest.doubt or largest.wait is None:
        cause = largest.doubt or "the service did not last"
        return Advice(f"on a pool of {largest.size}, {cause}", doubt=True)
    text = f"No size up to {largest.size} is enough for {traffic}."
    summary = f"a pool of {largest.size} cannot carry {traffic}"
    evidence = [f"its ceiling is {largest.ceiling:.0f} a second"] if largest.ceiling else []
    return Advice(text, findings=[finding("pool-too-small", summary, *evidence)])


def _fits(enough: Sized, traffic: str, budget: Budget) -> Advice:
    needed = enough.connections * budget.instances
    advice = Advice(
        f"A pool of {enough.size} is enough for {traffic} on one instance.", enough.size
    )
    total = f"{budget.instances} x {enough.connections} = {needed} connections"
    if budget.pooler:
        advice.text += f" The pooler's max_client_conn must allow {total}."
    elif needed <= budget.usable:
        advice.text += (
            f" All instances need {total}, of the {budget.usable} that the server allows."
        )
    else:
        whose = "" if budget.max_connections else "PostgreSQL's default of "
        evidence = (
            f"{total}, but {whose}max_connections = {budget.usable + RESERVED}"
            f" leaves {budget.usable} after those reserved for superusers"
        )
        summary = "the instances' pools do not fit on the server"
        found = finding("server-connections-exhausted", summary, evidence)
        found.severity = "error" if budget.max_connections else "warning"
        advice.findings.append(found)
    return advice
