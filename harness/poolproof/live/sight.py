"""The reasons for which the samples prove nothing, each with what to change."""

from poolproof.live.samples import Window
from poolproof.live.settings import Scope

_FEWEST_SAMPLES = 3
_NAMES_SHOWN = 8


def blind_spots(window: Window, scope: Scope) -> list[str]:
    sessions = [session for sample in window.samples for session in sample.sessions]
    covered = {session.activity for session in sessions if scope.covers(session, window.database)}
    if "hidden" in covered:
        role = '"' + window.role.replace('"', '""') + '"'
        return [
            f"Role {role} may not see what other roles' sessions are doing. As a superuser, run: "
            f"GRANT pg_read_all_stats TO {role};"
        ]
    if "untracked" in covered:
        return ["The server does not record what these sessions do. Set track_activities = on."]
    if window.samples and not covered:
        others = sorted({str(session.pool) for session in sessions if not session.worker})
        return [
            f"No session matched database {scope.database or window.database}, role {scope.role}, "
            f"application {scope.application}. Change --database, --role or --application, or "
            f"start the service. Connected: {'; '.join(others[:_NAMES_SHOWN]) or 'nobody'}."
        ]
    if len(window.samples) < _FEWEST_SAMPLES and not (window.problems or window.refusals):
        return ["The server answered too slowly to be sampled three times. Lengthen --for."]
    return []
