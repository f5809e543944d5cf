"""A case, and the plan that scenario scripts make their cases from."""

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, Literal, NamedTuple

from poolproof.engine.steps import Recording, Step
from poolproof.engine.survey import Survey

if TYPE_CHECKING:
    from poolproof.engine.trial import Trial

NO_FAULT = "no-fault"
# What a case can show, for others to depend on. "whole" is a pool left undamaged.
Clue = Literal["whole", "rollback", "more-sql", "retry", "reconnect", "cancel", "gave-up", "init"]
# A slow case mostly waits, so it starts early; the slowest may wait for all of limits.request.
# One that times things runs alone.
Pace = Literal["quick", "slow", "slowest", "alone"]
WAITING: tuple[Pace, ...] = ("slowest", "slow")


class Need(NamedTuple):
    case: Case
    clue: Clue
    otherwise: str | None = None  # why it is skipped; None if there is then no such case at all


@dataclass(eq=False)
class Case:
    """`experiment(trial, *arguments)` breaks something. The engine then settles and judges."""

    target: Step | Recording | None
    fault: str
    experiment: Callable[Concatenate[Trial, ...], Awaitable[None]]
    arguments: tuple[Any, ...] = ()
    _: KW_ONLY
    scenario: str = ""  # default: the script's name
    skip: str | None = None
    needs: list[Need] = field(default_factory=list)
    pace: Pace = "quick"
    linked: bool = False  # it needs Toxiproxy on the service's links
    reconciles: bool = False  # it meddles with recovery, so other cases' work must be done first
    order: int = field(default=0, init=False)  # in reports
    turn: int = field(default=0, init=False)  # in running

    def __post_init__(self) -> None:
        self.reconciles |= bool(self.operation and self.operation.stranded_by)

    @property
    def step(self) -> Step | None:
        return self.target if isinstance(self.target, Step) else None

    @property
    def operation(self) -> Recording | None:
        return self.target.operation if isinstance(self.target, Step) else self.target

    @property
    def id(self) -> str:
        operation = self.operation.name if self.operation else "-"
        return f"{self.scenario}/{operation}/{self.step.name if self.step else '-'}/{self.fault}"

    def if_seen(self, clue: Clue, otherwise: str | None = None) -> list[Need]:
        """For another case's `needs`: run it only if this one shows the clue."""
        return [Need(self, clue, otherwise)]


class Plan:
    """What a scenario script is given."""

    def __init__(self, survey: Survey, thorough: bool, slow_start: bool) -> None:
        self.survey, self.config, self.thorough = survey, survey.config, thorough
        self.operations = survey.operations
        self.recoveries = survey.recoveries
        self.slow_start = slow_start and not thorough
        self.links_missing: str | None = None  # why there is no Toxiproxy, if there is none

    def steps_of(self, operation: Recording) -> list[Step]:
        return [step for step in operation.steps if self.thorough or not step.repeat]

    @property
    def steps(self) -> Iterator[Step]:
        return (step for operation in self.operations for step in self.steps_of(operation))

    @property
    def statements(self) -> Iterator[Step]:
        return (step for step in self.steps if step.sql)

    @property
    def calls(self) -> Iterator[Step]:
        return (step for step in self.steps if not step.sql)

    @property
    def no_queue(self) -> str | None:
        """Why nobody can be made to wait for a connection, if that is so."""
        return None if self.survey.capacity else "the service has no limit on its connections"
