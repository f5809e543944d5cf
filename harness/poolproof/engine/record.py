"""Run each operation with no fault, to learn its steps and tell them from background work."""

import statistics
from collections.abc import Hashable

from poolproof.checks import judge
from poolproof.checks.books import unbalanced
from poolproof.engine import aftermath, session_state
from poolproof.engine.cases import NO_FAULT, Case
from poolproof.engine.preflight import watch_idle
from poolproof.engine.startup import Unwell
from poolproof.engine.station import Station
from poolproof.engine.steps import Event, Recording, add_steps, label
from poolproof.engine.trial import Trial
from poolproof.errors import SetupError
from poolproof.history.events import Exchange, Statement
from poolproof.history.history import History
from poolproof.stack.service import with_log

RUNS = 3
SHORT_GAP, LONG_GAP = 0.012, 0.4  # the silence that ends a run
IDLE_SECONDS = 0.25
LARGE_REPLY = 65_536
MAX_STEPS = 5000
Run = tuple[History, Exchange]


async def record(station: Station) -> None:
    lane, survey = station.lane, station.survey
    operations = [Recording(operation.name, operation) for operation in lane.config.operations]
    runs = {op: await _repeat(station, op, SHORT_GAP) for op in operations}
    if news := await _idle(station, runs) - survey.background:
        # A poller that we had not met, or work that an operation leaves for later.
        survey.background |= news & await watch_idle(lane, LONG_GAP + IDLE_SECONDS)
        if news - survey.background:
            runs = {op: await _repeat(station, op, LONG_GAP) for op in operations}
            survey.background |= await _idle(station, runs)
    for operation, repeats in runs.items():
        exchanges = [exchange for _, exchange in repeats]
        events = [
            (_events(history, "service"), exchange.done or 0) for history, exchange in repeats
        ]
        add_steps(operation, events, survey.background)
        operation.seconds = statistics.median(exchange.seconds for exchange in exchanges)
        last = exchanges[-1]
        operation.streams = last.size > LARGE_REPLY or "transfer-encoding" in last.headers
        _refuse_if_unfit(operation)
    if lane.stub.problems:
        raise SetupError("\n".join(sorted(lane.stub.problems)))
    survey.operations = operations
    survey.works_after_reply = any(step.after_reply for op in operations for step in op.steps)


def _refuse_if_unfit(operation: Recording) -> None:
    name, count = f'The operation "{operation.name}"', len(operation.steps)
    if not count:
        raise SetupError(
            f"{name} has no statement or provider call of its own that it makes every time, so "
            "there is nothing to break. If it is served from a cache, put {{unique}} in it."
        )
    if count > MAX_STEPS:
        raise SetupError(f"{name} has {count} steps. The limit is {MAX_STEPS}.")


async def _idle(station: Station, runs: dict[Recording, list[Run]]) -> set[Hashable]:
    """A poller that fires in all of an operation's runs also fires in an idle time this long."""
    spans = [
        max([exchange.done or 0, *(event.at for event in _events(history, "service"))])
        - history.started
        for repeats in runs.values()
        for history, exchange in repeats
    ]
    return await watch_idle(station.lane, max(IDLE_SECONDS, 2 * max(spans)))


async def _repeat(station: Station, operation: Recording, gap: float) -> list[Run]:
    """The runs after a warm-up, or the only one there is if the operation does damage."""
    lane, cut_short = station.lane, False
    runs: list[Run] = []
    for _ in range(1 + RUNS):
        await station.revive()
        trial = station.trial(Case(operation, NO_FAULT, Trial.prepare))
        try:
            await trial.prepare()
            await aftermath.transactions_end(trial)  # or the last bystander's ROLLBACK is a step
            trial.history = lane.journal.turn_page()
            if not await trial.replied(trial.send()) and not (runs and await _damaged(trial)):
                raise Unwell(f'The operation "{operation.name}"', trial.flight.exchange, lane)
        except Unwell as error:
            error.operation = operation.name
            raise
        await lane.quiet(gap, gap + lane.config.limits.release)
        run = History(statements=list(trial.history.statements), calls=list(trial.history.calls))
        run.started = trial.history.started
        if trial.flight.exchange.ok:
            runs.append((run, trial.flight.exchange))
        if not trial.flight.exchange.ok or await _damaged(trial):
            for found in judge(trial.history)[:1]:
                found.operation, found.fault = operation.name, NO_FAULT
                lane.site.progress.found(found)
            station.fit, operation.does_damage = False, True
            return runs[-1:]
        cut_short |= len(runs) > 1 and _went_on(trial, run)
    warm_up, *later = ({s.sql for s in history.statements if s.sql.stateful} for history, _ in runs)
    if warm_up and not warm_up & later[-1]:  # set once, on first use: that is initialisation
        await session_state.allow_present_settings(lane, station.survey)
    lane.warm.add(operation.name)
    return await _repeat(station, operation, LONG_GAP) if cut_short and gap < LONG_GAP else runs[1:]


def _went_on(trial: Trial, run: History) -> bool:
    """Whether work that is not the bystander's came after the silence that ended the run."""
    history, survey = trial.history, trial.survey
    known = {*survey.background, *survey.bystander, *(s.sql for s in run.statements)}
    statements = {s.sql for s in history.statements if s.sql.ordinary}
    effects = {label(call) for call in history.calls[len(run.calls) :] if call.ledger}
    return not known.issuperset(statements | effects)


async def _damaged(trial: Trial) -> bool:
    return not await aftermath.settle(trial)


def _events(history: History, source: str, since: float = 0.0) -> list[Event]:
    events: list[Event] = [s for s in history.statements if s.connection.source == source]
    events += [call for call in history.calls if call.source == source]
    return sorted((event for event in events if event.at >= since), key=lambda event: event.at)


async def record_recoveries(station: Station) -> None:
    """The reconciler's steps are an operation too, once for each state that it can find."""
    survey, recovery = station.survey, station.books.recovery
    if not (recovery.stuck or recovery.settled):
        return
    for operation in survey.operations:
        ways = {"": ["itself"]}
        if any(step.effect for step in operation.steps):
            ways[""] += ["reset-after-effect", "sigkill-after-effect"]
            ways["-unsent"] = ["reset-before-effect", "sigkill-before-effect"]
        for suffix, candidates in ways.items():
            name = f"reconcile-{operation.name}{suffix}"
            for how in candidates:
                work = Recording(name, operation.request, stranded_by=how)
                work.source = "reconciler" if recovery.command else "service"
                if (balanced := await _record_recovery(station, work)) is None:
                    continue
                if not balanced:
                    return  # the cases that strand work will say so
                survey.recoveries.append(work)
                station.lane.site.certificate.settled.add(work.source)
                break


async def _record_recovery(station: Station, work: Recording) -> bool | None:
    """None if nothing was left to recover; otherwise whether it was recovered."""
    books, runs = station.books, []
    for _ in range(1 if work.source == "reconciler" else RUNS):
        await station.revive()
        await books.rule_off()
        trial = station.trial(Case(work, NO_FAULT, Trial.prepare))
        await trial.prepare()
        await trial.strand(work.stranded_by or "")
        history = station.lane.journal.turn_page()
        if not unbalanced(await books.read()):
            return None
        balanced = not unbalanced(await books.reconcile())
        await station.lane.quiet(SHORT_GAP, SHORT_GAP)
        failed = [process for process in books.reconcilers if process.returncode]
        await books.stop_reconcilers()
        await books.rule_off()
        if not balanced:
            station.fit = False
            if failed and not _events(history, "reconciler"):
                problem = f"recovery.command exited with code {failed[0].returncode}."
                raise SetupError(with_log(problem, failed[0]))
            return False
        runs.append((_first_round(_events(history, work.source)), float("inf")))
    add_steps(work, runs, station.survey.background if work.source == "service" else ())
    work.longest_pause = 0.0
    return True


def _first_round(events: list[Event]) -> list[Event]:
    """From the claim to the last write: not its start-up, and not the polls that find nothing."""

    def matters(event: Event) -> bool:
        return not isinstance(event, Statement) or bool(event.fate)

    marks = [index for index, event in enumerate(events) if matters(event)]
    if not marks:
        return []
    first, last = marks[0], marks[-1]
    if not isinstance(events[first], Statement):
        reads = [
            i for i, e in enumerate(events[:first]) if isinstance(e, Statement) and e.sql.ordinary
        ]
        first = reads[-1] if reads else first
    for event in events[last + 1 : last + 2]:
        last += isinstance(event, Statement) and event.sql.kind == "commit"
    kept: list[Event] = []
    for previous, event in zip([None, *events[first:last]], events[first : last + 1], strict=True):
        if isinstance(event, Statement) and not event.sql.ordinary:
            wanted = event.sql.kind == "commit" and previous in kept[-1:]
        else:
            wanted = label(event) not in map(label, kept)
        if wanted:
            kept.append(event)
    return kept
