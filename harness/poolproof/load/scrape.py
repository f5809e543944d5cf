"""The service's own view of its pool, from its Prometheus metrics."""

import asyncio
from contextlib import suppress
from dataclasses import asdict
from time import monotonic

import aiohttp

from poolproof.config.request import Request
from poolproof.engine.trial import Trial
from poolproof.load.timeline import Timeline
from poolproof.taps import requests

USUAL_PATHS = ("/metrics", "/actuator/prometheus")
SECONDS, TIMEOUT = 0.5, 2.0


async def follow_metrics(trial: Trial, timeline: Timeline, guess: bool) -> None:
    """Runs until it is cancelled, unless there is nothing to follow."""
    load = trial.config.load
    named = bool(load.metrics or load.metric_names)
    paths = [load.metrics] if load.metrics else USUAL_PATHS if guess or named else ()
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT)) as session:
        for path in paths:
            found = await _scrape(trial, session, path, timeline)
            while found:
                await asyncio.sleep(SECONDS)
                await _scrape(trial, session, path, timeline)
    if named:
        trial.extras.notes.append(
            f"{' or '.join(paths)} gave no pool metrics. Check load.metrics and load.metric_names."
        )


async def _scrape(
    trial: Trial, session: aiohttp.ClientSession, path: str, timeline: Timeline
) -> bool:
    from poolproof.metrics import read_pool  # slow to import

    lane, figures = trial.lane, None
    names = {str(figure): name for figure, name in trial.config.load.metric_names.items()}
    headers = requests.prepare(Request(request="GET /"), trial.config.headers, lane.values).headers
    with suppress(aiohttp.ClientError, TimeoutError, ValueError):  # a gap in the chart
        async with session.get(
            lane.driver.url + path, headers=headers, ssl=False, allow_redirects=False
        ) as reply:
            figures = read_pool(await reply.text(), names)
    for figure, value in asdict(figures).items() if figures else ():
        if value is not None:
            timeline.add("count", f"pool {figure}", monotonic(), value)
    return bool(figures)
