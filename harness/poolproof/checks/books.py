"""Is the data still right, and does it agree with what the providers did?"""

from collections.abc import Iterable, Iterator

from poolproof.durations import format_duration
from poolproof.history.findings import Finding, finding
from poolproof.history.history import History
from poolproof.history.looks import Books, Violations


def broken_invariant(history: History) -> Iterator[Finding]:
    for look in history.seen(Violations):
        if look.rows:
            summary = f'the invariant "{look.invariant}" does not hold'
            yield finding("broken-invariant", summary, f"its query returns {look.rows} new rows")


def unbalanced(books: Books) -> set[str]:
    """The references that recovery has yet to put right."""
    differing = (books.effects.get(name, {}).keys() ^ done for name, done in books.settled.items())
    return books.stuck.union(*differing)


def duplicated(books: Books) -> set[str]:
    return {
        reference
        for name, counts in books.effects.items()
        for reference, count in counts.items()
        if count > 1 and name not in books.at_least_once
    }


def books_disagree(history: History) -> Iterator[Finding]:
    for books in history.seen(Books)[-1:]:
        yield from audit(books)


def audit(books: Books) -> Iterator[Finding]:
    if twice := duplicated(books):
        yield finding(
            "duplicate-effect",
            "the provider did the same thing twice",
            f"the ledger has more than one effect for {_some(twice)}",
        )
    if not books.final:
        return
    after = f"after {format_duration(books.waited)} of recovery"
    evidence = []
    for name, settled in books.settled.items():
        effects = books.effects.get(name, {}).keys()
        if unrecorded := effects - settled:
            evidence.append(f"{after}, {name} has an effect for {_some(unrecorded)}, not settled")
        if unfounded := settled - effects:
            evidence.append(f"{after}, {_some(unfounded)} is settled, with no effect in {name}")
    if evidence:
        yield finding("orphaned-effect", "the provider and the database disagree", *evidence)
    if books.stuck:
        yield finding(
            "not-reconciled",
            "interrupted work stays stuck",
            f"{after}, recovery.stuck still returns {_some(books.stuck)}",
        )


def _some(references: Iterable[str]) -> str:
    first, *others = sorted(references)
    return f"reference {first[:64]}" + (f" and {len(others)} more" if others else "")
