import pytest

from live import situations
from live.shop import CARD, running_service
from poolproof.config.request import Request
from poolproof.live.probe import probe
from poolproof.live.server import Server
from poolproof.live.settings import Limits, Scope, Settings
from support.needs import needs_pgbouncer


async def probed(service, seconds=2, **options):
    server = Server(service.dsn)
    service.held.callback(server.close)
    return await probe(server, Settings(service.dsn, seconds, **options))


def errors(diagnosis):
    return [found for found in diagnosis.findings if found.severity == "error"]


async def test_each_situation_is_named_from_every_source_that_can_know_it(stack):
    found = await situations.diagnose_all(stack.postgres, seconds=6)

    assert [text for name in found for text in situations.mistakes(name, found[name])] == []
    for name in ("healthy and busy", "brief spike", "console left open", "nightly report"):
        assert [errors(diagnosis) for diagnosis in found[name]] == [[], [], []], name
    for name in ("console left open", "nightly report"):
        assert [warning.kind for warning in found[name][1].findings] == ["long-transaction"]
    for name in ("leak", "aborted leak", "leak back in the pool", "short holds", "too small"):
        assert errors(found[name][1]), name
    for diagnosis in found["leak beside short work"]:
        assert "pool-too-small" not in [each.kind for each in diagnosis.findings]


async def test_the_blocker_at_the_root_is_named_though_the_filter_leaves_it_out(stack):
    async with running_service(stack.postgres) as service:
        await situations.lock_chain(service)
        result = await probed(service, scope=Scope(application="shop"))

    (found,) = result.findings
    assert found.summary.endswith(f"held by pid {service.blocker}")
    (root,) = [line for line in found.evidence if line.startswith("at the root")]
    assert "backfill" in root
    assert "request req-1;" in root
    assert root.endswith("update accounts set card = ? where id = ?")
    assert CARD not in repr(result)


async def test_a_json_log_ties_a_backend_to_its_last_request(stack, tmp_path):
    async with running_service(stack.postgres) as service:
        connection = await service.connect()
        await connection.execute("begin")
        pid = connection.get_server_pid()
        log = tmp_path / "service.log"
        log.write_text(
            f'{{"db": {{"pid": {pid}}}, "request_id": "earlier"}}\nnot JSON\n[1]\n'
            f'{{"db": {{"pid": "{pid}"}}, "request_id": "culprit"}}\n{{"request_id": "other"}}\n'
        )
        result = await probed(service, log=log, log_pid="db.pid")

    assert "request culprit;" in result.findings[0].evidence[0]


@pytest.mark.parametrize(
    ("canary", "stable", "verdict"), [("new", "shop", "fail"), ("shop", "new", "pass")]
)
async def test_only_the_canary_decides_a_comparison(stack, canary, stable, verdict):
    async with running_service(stack.postgres) as service:
        await service.grow(2)
        await situations.leave_open(await service.connect("new"))
        result = await probed(service, scope=Scope(application=canary), stable=stable)

    assert result.verdict == verdict
    assert {result.diagnosis, result.measures["stable_diagnosis"]} == {
        "healthy",
        "leaked-transaction",
    }


async def test_a_filter_that_matches_nothing_says_who_is_connected(stack):
    async with running_service(stack.postgres) as service:
        await service.grow(1)
        result = await probed(service, scope=Scope(application="shpo"))

    assert (result.verdict, result.diagnosis) == ("inconclusive", "unknown")
    assert f"shop (service on {service.database})" in result.problems[0]


async def test_sources_that_cannot_be_read_are_no_pass(stack):
    async with running_service(stack.postgres) as service:
        await service.grow(1)
        result = await probed(service, url=f"{service.origin}/typo", metrics=service.url)

    assert (result.verdict, result.diagnosis) == ("inconclusive", "unknown")
    assert "metric_names" in result.problems[0]
    assert "status 404" in result.problems[1]


@needs_pgbouncer
@pytest.mark.parametrize(("clients", "diagnosis"), [(1, "healthy"), (20, "pool-too-small")])
async def test_the_queue_in_pgbouncer_is_seen(stack, clients, diagnosis):
    async def client(connection):
        while True:
            await connection.execute("select pg_sleep(0.05)")

    async with running_service(stack.postgres) as service:
        console = await service.put_behind_pgbouncer(stack)
        for connection in [await service.connect() for _ in range(clients)]:
            service.spawn(client(connection))
        result = await probed(service, seconds=3, pgbouncer=console)

    assert (result.diagnosis, result.problems) == (diagnosis, [])
    assert ("PgBouncer had" in repr(result.findings)) == (clients > 1)


@pytest.mark.parametrize(
    ("on_failure", "path", "verdict", "diagnosis"),
    [
        ("rollback", "/fail", "pass", "healthy"),
        ("nothing", "/fail", "fail", "leaked-transaction"),
        ("abort", "/fail", "fail", "leaked-transaction"),
        ("rollback", "/typo", "inconclusive", "unknown"),
    ],
)
async def test_the_failing_request(stack, on_failure, path, verdict, diagnosis):
    async with running_service(stack.postgres) as service:
        await service.grow(1)
        service.on_failure = on_failure
        failing = Request(request=f"POST {path}")
        limits = Limits(pool_wait=1)
        result = await probed(service, url=service.url, failing=failing, limits=limits)

    assert (result.verdict, result.diagnosis) == (verdict, diagnosis)
    assert [request.method for request in service.requests].count("POST") == (path == "/fail")
