"""A connection's settings as its next borrower finds them, read behind the service's back."""

from poolproof.engine.holders import Holders
from poolproof.engine.lane import Lane
from poolproof.engine.survey import Survey
from poolproof.taps.channel import HeldStatement

_SETTINGS = """
    select name, setting from pg_catalog.pg_settings
    where source = 'session' and setting is distinct from reset_val and name <> 'application_name'
    union all select 'role', current_user::text where current_user <> session_user
    union all select name, current_setting(name, true) from unnest('{{{custom}}}'::text[]) name"""


async def settings_of(held: HeldStatement) -> dict[str, str] | None:
    custom = ",".join(sorted(held.channel.session.custom_settings))
    answer = await held.channel.ask(_SETTINGS.format(custom=custom))
    if answer.error or not answer.done or not held.waiting:
        return None
    return {name: value for name, value in answer.rows if name and value}


async def sample(lane: Lane, survey: Survey) -> list[tuple[int, dict[str, str]]]:
    """The settings of each connection that a bystander can get, with its pid."""
    # Behind transaction pooling, each round meets another of the server's connections.
    pooled = lane.config.database.pooler == "transaction"
    rounds = len(await lane.observer.backends()) if pooled else survey.workers
    found = []
    for _ in range(rounds):
        holders = Holders(lane, survey)
        await holders.fill(survey.countable, lane.config.limits.release)
        for held in holders.parked:
            if (settings := await settings_of(held)) is not None:
                found.append((held.statement.connection.pid, settings))
        await holders.release()
    return found


async def allow_present_settings(lane: Lane, survey: Survey, samples: int = 1) -> None:
    """Take the settings as they are now to be the service's own."""
    found = [settings for _ in range(samples) for _, settings in await sample(lane, survey)]
    varying = set()
    for name in {name for settings in found for name in settings}:
        values = {settings.get(name, "") for settings in found}
        survey.settings.setdefault(name, {""}).update(values)
        if len(values - {""}) > 1:
            varying.add(name)
    survey.varying_settings |= varying
