"""What all the lanes of a run share."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from poolproof.config import placeholders, references
from poolproof.config.settings import Config
from poolproof.history.guardrails import Setting
from poolproof.history.result import Progress
from poolproof.stack.stack import BackendName, Stack, open_stack
from poolproof.stack.watchdog import watched
from poolproof.taps.tls import Certificate

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
LANES_PER_CORE, MOST_LANES = 4, 12


class Site:
    def __init__(self, config: Config, stack: Stack, progress: Progress, secrets: set[str]) -> None:
        self.config, self.stack, self.progress, self.secrets = config, stack, progress, secrets
        self.pool_size = config.service.pool_size
        self.host = config.service.advertise or config.service.bind
        self.environment = references.environment_values(config)
        used = placeholders.names([config.model_dump(), references.templates(config)])
        tls = config.database.tls or "database.ca" in used
        self.certificate = Certificate(stack.keeper.folder, self.host, tls)
        self.template: str | None = None  # the database as `prepare` left it
        self.prepared_workdir: Path | None = None
        self.migration_timeouts: dict[str, Setting] = {}  # those that `prepare` ran under
        self.migrated = False  # the template also holds what the service does on its first start
        self.every_route_runs_sql = False
        self.start_seconds = 0.0
        self.slow_start = False
        self.jobs = config.service.jobs
        # More starts at once than cores would only make each slower, and miss limits.startup.
        self.starting = asyncio.Semaphore(CORES)
        self.closing = False  # the server is about to go, so databases need not be dropped
        self.seen_stuck = False
        self.capacity_lost = False  # once proven, later cases need not wait as long for it
        self.suspected: set[object] = set()  # the operations that were announced as losing it
        secrets.add(stack.postgres.password)
        secrets.update(self.environment.values())

    @property
    def lanes(self) -> int:
        """Lanes mostly wait, so there are more than cores, unless starting one is dear."""
        if not any(placeholders.names(self.config.service.url)):
            return 1  # every lane's requests would go to the same copy
        start = self.start_seconds
        per_core = LANES_PER_CORE if start < 1.5 else 2 if start < 5 else 1
        return self.jobs or min(per_core * CORES, MOST_LANES)


@asynccontextmanager
async def open_site(
    config: Config, backend: BackendName, progress: Progress, secrets: set[str]
) -> AsyncIterator[Site]:
    """`secrets` gains every value that must stay out of reports and messages."""
    database = config.database
    async with (
        open_stack(
            backend=backend,
            version=database.version,
            locale=database.locale,
            settings=database.settings,
            images={str(part): image for part, image in database.images.items()},
        ) as stack,
        watched(stack),
    ):
        yield Site(config, stack, progress, secrets)
