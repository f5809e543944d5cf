"""Take the secrets out of a result, then save it, export it and print it."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from poolproof.history.result import Result
from poolproof.live.addresses import database_name, server_address
from poolproof.live.exposition import push_metrics, write_metrics
from poolproof.live.samples import Unreadable
from poolproof.live.settings import Settings
from poolproof.report.files import write_reports
from poolproof.report.redact import redact
from poolproof.report.terminal import print_result


def publish(result: Result, settings: Settings, out: Path) -> Result:
    # The labels come from the settings alone, so that a window that saw nothing replaces the
    # series of one that saw something.
    labels = {
        "server": server_address(settings.dsn),
        "database": settings.scope.database or database_name(settings.dsn),
        "role": settings.scope.role,
        "application": settings.scope.application,
    }
    try:
        if settings.prometheus:
            write_metrics(result, labels, settings.prometheus)
        if settings.pushgateway:
            push_metrics(result, labels, settings.pushgateway)
    except Unreadable as error:
        result.problems.append(str(error))
    shown = redact(result, _secrets(settings))
    print_result(shown)
    write_reports(shown, out)
    return shown


def _secrets(settings: Settings) -> Iterator[str]:
    yield os.environ.get("PGPASSWORD", "")
    urls = (settings.dsn, settings.pgbouncer, settings.url, settings.metrics, settings.pushgateway)
    for parts in map(urlsplit, filter(None, urls)):
        yield unquote(parts.password or "")
        yield from (value for key, value in parse_qsl(parts.query) if key.endswith("password"))
