"""What the service would do in production: fill its pools, or be given a bad setting."""

from poolproof.api import Skipped, Trial
from poolproof.engine.startup import wait_until_ready
from poolproof.errors import SetupError
from poolproof.history.guardrails import Headroom, InvalidStart, Log

DEFAULT_MAX_CONNECTIONS = 100  # PostgreSQL's own
WHOLE_LOG = 100_000  # lines


def read_whole_log(trial: Trial) -> None:
    """Every case's own lines are checked anyway. This adds those from start-up."""
    lane = trial.lane
    assert lane.service
    trial.look(Log(lane.service.process.log(limit=WHOLE_LOG), lane.site.stack.postgres.password))


async def start_up_log(trial: Trial) -> None:
    trial.strike()
    read_whole_log(trial)


async def headroom(trial: Trial) -> None:
    """Scale the measured capacity to production, keeping whatever overflow it showed."""
    config, survey, wanted = trial.config, trial.survey, trial.config.guardrails
    if not survey.capacity:
        raise Skipped("the service has no limit on its connections")
    trial.strike()
    here = trial.lane.pool_size
    there = wanted.pool_size or here
    # With several workers, preflight may not have reached every pool.
    measured = max(survey.capacity, survey.workers * here * (survey.workers > 1))
    per_instance = max(measured + survey.workers * (there - here), 1) + survey.pools - 1
    reconciler = there if config.recovery and config.recovery.command else 0
    settings = {name.lower(): value for name, value in config.database.settings.items()}
    most = wanted.max_connections or config.load.max_connections
    most = most or int(settings.get("max_connections", DEFAULT_MAX_CONNECTIONS))
    trial.look(Headroom(per_instance, config.service.instances, reconciler, most, wanted.headroom))


async def invalid_settings(trial: Trial) -> None:
    """The engine then starts the service without them, which shows that they were the cause."""
    lane = trial.lane
    await trial.kill()
    trial.strike()
    for variables in trial.config.guardrails.invalid:
        async with lane.site.starting:
            service, ready = await lane.launch(variables), True
            try:
                await wait_until_ready(lane)
            except SetupError:
                ready = False
        trial.look(InvalidStart(variables, ready, service.process.returncode))
        read_whole_log(trial)
    await lane.stop()
