"""What is known of one phase. Its size does not depend on how long the phase lasts."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from time import monotonic, process_time

from poolproof.checks.load import Reading
from poolproof.history.events import Sql
from poolproof.load.histogram import Histogram
from poolproof.load.holds import Leg
from poolproof.load.protocol import BEFORE, BYSTANDER, HEALTH, PROBES, UNSENT, Entry


@dataclass
class Requests:
    latency: Histogram = field(default_factory=Histogram)
    succeeded: int = 0
    seconds: float = 0.0
    failures: Counter[str] = field(default_factory=Counter)

    def add(self, entry: Entry) -> None:
        self.latency.merge(entry["latency"])
        self.succeeded += entry["succeeded"]
        self.seconds += entry["seconds"]
        self.failures.update(entry["failures"])


@dataclass
class Mean:
    count: int = 0
    total: float = 0.0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.total += seconds

    @property
    def value(self) -> float:
        return self.total / self.count if self.count else 0.0


class Phase:
    def __init__(self, number: int, name: str) -> None:
        self.number, self.name = number, name
        self.began, self._cpu_began = monotonic(), process_time()
        self.seconds = self._cpu = 0.0
        self.requests: dict[str, Requests] = defaultdict(Requests)
        self.completed = 0  # operations that succeeded during it, whenever they were due
        self.wait, self.generator_lag, self.harness_lag = Histogram(), Histogram(), Histogram()
        self.mean_wait = Mean()
        self.held: dict[Leg, Mean] = defaultdict(Mean)
        self.queries: dict[Leg, Mean] = defaultdict(Mean)
        self.calls: dict[str, Mean] = defaultdict(Mean)
        self.first_call = 0.0  # when; zero until there is one
        self.providers_slowed = False  # on the link, where the stub cannot time it
        self.busy = 0.0  # seconds for which connections were held, summed
        self.pause, self.pause_after = 0.0, Sql("", "ping")
        self.locks, self.snapshot_age = 0, 0.0  # the most that was seen

    def end(self) -> None:
        self.seconds, self._cpu = monotonic() - self.began, process_time() - self._cpu_began

    def paused(self, seconds: float, after: Sql) -> None:
        if seconds > self.pause:
            self.pause, self.pause_after = seconds, after

    def reading(self) -> Reading:
        bystander, health = self.requests[BYSTANDER], self.requests[HEALTH]
        others = {name: sent for name, sent in self.requests.items() if name not in PROBES}
        failures = sum((sent.failures for sent in others.values()), Counter[str]())
        succeeded = sum(s.succeeded for name, s in others.items() if not name.endswith(BEFORE))
        commonest = (bystander.failures or failures).most_common(1)
        return Reading(
            name=self.name,
            rate=(succeeded + failures.total()) / self.seconds,
            operations=succeeded + failures.total(),
            operations_failed=failures.total(),
            bystanders=self.wait.count,
            bystanders_failed=bystander.failures.total(),
            failure=commonest[0][0] if commonest else "",
            wait=self.wait.percentile(95),
            latency=bystander.latency.percentile(95),
            health=health.latency.percentile(95),
            generator_lag=self.generator_lag.percentile(95),
            harness_lag=self.harness_lag.percentile(95),
            harness_cpu=self._cpu / self.seconds,
            longest_wait=self.wait.percentile(100),
            unsent=sum(sent.failures[UNSENT] for sent in self.requests.values()),
            pause=self.pause,
            pause_after=self.pause_after.text,
        )
