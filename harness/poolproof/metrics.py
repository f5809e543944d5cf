"""Read a connection pool's figures, or any counter, out of a Prometheus scrape."""

from collections.abc import Mapping
from dataclasses import dataclass

from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.samples import Sample

HIKARI = {
    "active": "hikaricp_connections_active",
    "idle": "hikaricp_connections_idle",
    "pending": "hikaricp_connections_pending",
    "max": "hikaricp_connections_max",
    "timeouts": "hikaricp_connections_timeout_total",
}
OPENTELEMETRY = {
    "active": 'db_client_connection_count{db_client_connection_state="used"}',
    "idle": 'db_client_connection_count{db_client_connection_state="idle"}',
    "pending": "db_client_connection_pending_requests",
    "max": "db_client_connection_max",
    "timeouts": "db_client_connection_timeouts_total",
}
OLDER_OPENTELEMETRY = {
    "active": 'db_client_connections_usage{state="used"}',
    "idle": 'db_client_connections_usage{state="idle"}',
    "pending": "db_client_connections_pending_requests",
    "max": "db_client_connections_max",
    "timeouts": "db_client_connections_timeouts_total",
}


@dataclass(frozen=True)
class PoolFigures:
    """Each summed over the pools in the scrape, or None if it is not published."""

    active: float | None = None
    idle: float | None = None
    pending: float | None = None
    max: float | None = None
    timeouts: float | None = None


def read_pool(scrape: str, names: Mapping[str, str] | None = None) -> PoolFigures | None:
    """Return the figures under `names` (figure -> selector) or else under well-known names.

    None means that the scrape has none of them. ValueError means that it is not a scrape.
    """
    samples = _samples(scrape)
    for selectors in [names] if names else [HIKARI, OPENTELEMETRY, OLDER_OPENTELEMETRY]:
        figures = PoolFigures(**{key: _total(samples, text) for key, text in selectors.items()})
        if figures != PoolFigures():
            return figures
    return None


def read_counter(scrape: str, selector: str) -> float | None:
    """Return the sum of the series that `name` or `name{label="value"}` selects, if any."""
    return _total(_samples(scrape), selector)


def parse_selector(selector: str) -> tuple[str, dict[str, str]]:
    try:
        (sample,) = _samples(f"{selector.strip()} 0")
        if sample.timestamp is None:
            return sample.name, sample.labels
    except ValueError:
        pass
    raise ValueError(f'{selector!r} is not a metric; write name or name{{label="value"}}')


def _samples(scrape: str) -> list[Sample]:
    # Told a type, the parser renames counters; and it rejects types that OpenMetrics added.
    lines = [line for line in scrape.splitlines() if not line.lstrip().startswith("#")]
    try:
        families = list(text_string_to_metric_families("\n".join(lines)))
    except ValueError, IndexError:
        raise ValueError("the text is not in the Prometheus format") from None
    return [sample for family in families for sample in family.samples]


def _total(samples: list[Sample], selector: str) -> float | None:
    name, labels = parse_selector(selector)
    # Client libraries add _total to the name that the service's code gave a counter.
    for spelling in (name, f"{name}_total"):
        values = [
            sample.value
            for sample in samples
            if sample.name == spelling and labels.items() <= sample.labels.items()
        ]
        if values:
            return float(sum(values))
    return None
