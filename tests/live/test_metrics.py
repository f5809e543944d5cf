import pytest

from poolproof.metrics import PoolFigures, read_counter, read_pool

HIKARI = """\
# TYPE hikaricp_connections_active gauge
hikaricp_connections_active{pool="main",} 3.0
hikaricp_connections_active{pool="jobs",} 1.0
hikaricp_connections_pending{pool="main",} 7.0
# TYPE hikaricp_connections_timeout_total counter
hikaricp_connections_timeout_total{pool="main",} 2.0
"""
OPENTELEMETRY = """\
db_client_connection_count{db_client_connection_state="used"} 4
db_client_connection_count{db_client_connection_state="idle"} 1
db_client_connection_max 5 1700000000000
# EOF
"""


def test_well_known_names():
    assert read_pool(HIKARI) == PoolFigures(active=4, pending=7, timeouts=2)
    assert read_pool(OPENTELEMETRY) == PoolFigures(active=4, idle=1, max=5)
    assert read_pool('db_client_connections_usage{state="used"} 2\r\n') == PoolFigures(active=2)
    assert read_pool("process_open_fds 9\n") is None


def test_given_names_may_select_by_label():
    names = {"active": 'hikaricp_connections_active{pool="jobs"}'}
    assert read_pool(HIKARI, names) == PoolFigures(active=1)


def test_a_counter_is_found_under_the_name_in_the_service_s_code():
    assert read_counter(HIKARI, "hikaricp_connections_timeout") == 2
    assert read_counter("# TYPE timeouts counter\ntimeouts 5\n", "timeouts") == 5
    assert read_counter(HIKARI, "absent") is None


@pytest.mark.parametrize("text", ["<html><body>Sign in</body></html>", '{"pending": 3}'])
def test_another_format_is_refused(text):
    with pytest.raises(ValueError, match="not in the Prometheus format"):
        read_pool(text)
