"""All that a scenario script needs. docs/scenarios.md explains it."""

from poolproof.engine.aftermath import finish_requests, transactions_end
from poolproof.engine.cases import NO_FAULT, Case, Plan
from poolproof.engine.queueing import exhaust, expect_served, expect_turned_away, queue_bystander
from poolproof.engine.steps import Recording, Step
from poolproof.engine.trial import Held, Inconclusive, Missed, Skipped, Trial
from poolproof.engine.waiting import gives_up, keep_failing, obstructs, open_transactions
from poolproof.history import looks
from poolproof.history.events import Call, Statement
from poolproof.history.findings import finding
from poolproof.taps.channel import HeldStatement
from poolproof.taps.provider import HeldCall
from poolproof.wire import errors
from poolproof.wire.messages import SqlError

__all__ = [
    "NO_FAULT", "Call", "Case", "Held", "HeldCall", "HeldStatement", "Inconclusive", "Missed",
    "Plan", "Recording", "Skipped", "SqlError", "Statement", "Step", "Trial", "errors", "exhaust",
    "expect_served", "expect_turned_away", "finding", "finish_requests", "gives_up",
    "keep_failing", "looks", "obstructs", "open_transactions", "queue_bystander",
    "transactions_end",
]  # fmt: skip
