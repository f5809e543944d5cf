"""Pool wait: from when a bystander was due to its statement at the tap, less the unloaded time.

The service is unmodified, so a statement does not say whose it is. Replies are matched to the
statements that lie between their request and themselves.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field


@dataclass
class Waits:
    lead: float  # unloaded, from the request to the statement
    tail: float  # and from there to the reply
    each: int = 1  # how often a bystander runs the statement
    shared: bool = False  # others run it too
    seen: list[float] = field(default_factory=list)  # when, for those not yet matched

    def wait(self, due: float, sent: float, done: float, succeeded: bool) -> float:
        """To be asked in the order of the replies. One that failed waited for all its time."""
        first, end = bisect_left(self.seen, sent), bisect_right(self.seen, done)
        reached = done
        if succeeded and first < end:
            if self.shared:
                first = min(range(first, end), key=lambda n: abs(done - self.tail - self.seen[n]))
            reached = self.seen[first]
            del self.seen[first : min(first + self.each, end)]
        elif succeeded:
            reached = done - self.tail
        return max(reached - due - self.lead, 0.0)

    def forget(self, before: float) -> None:
        del self.seen[: bisect_left(self.seen, before)]
