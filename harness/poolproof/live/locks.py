"""Who is at the root of a chain of lock waits."""

from collections import Counter

from poolproof.live.pools import Episode, Pool
from poolproof.live.samples import Sample

PREPARED_TRANSACTION = 0  # pg_blocking_pids gives this for a blocker that has no backend


def root_blockers(pool: Pool) -> tuple[list[Episode], bool]:
    """The sessions at the root, the commonest first, and whether a prepared transaction is."""
    times: Counter[int] = Counter()
    seen: dict[int, Episode] = {}
    last, _ = pool.views[-1]
    current = {(session.pid, session.since) for session in last.sessions}
    for sample, sessions in pool.views:
        roots = _roots(sample, {s.pid for s in sessions if sample.blockers.get(s.pid)})
        times.update(roots)
        for session in sample.sessions:
            if session.pid in roots:
                age = sample.age(session.transaction or session.since)
                seen[session.pid] = Episode(
                    session, age, ended=(session.pid, session.since) not in current
                )
    ranked = [seen[pid] for pid, _ in times.most_common() if pid in seen]
    return ranked, PREPARED_TRANSACTION in times


def _roots(sample: Sample, waiters: set[int]) -> set[int]:
    reached: set[int] = set()
    while waiters:
        reached |= waiters
        waiters = {pid for waiter in waiters for pid in sample.blockers.get(waiter, [])} - reached
    locked = {session.pid for session in sample.sessions if session.activity == "locked"}
    return {pid for pid in reached - locked if not sample.blockers.get(pid)}
