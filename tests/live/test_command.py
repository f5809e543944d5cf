import asyncio
import datetime
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as HttpServer
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from live import command, situations
from live.shop import CARD, MONITOR_PASSWORD, running_service
from poolproof.cli import main
from poolproof.metrics import read_counter
from poolproof.stack.ports import reserve_port
from poolproof.stack.stack import open_stack


async def test_a_leak_exits_1_in_every_output_and_no_secret_is_in_any(stack, tmp_path):
    pushed = []

    async def gateway(request):
        pushed.append((request.path, request.headers["Authorization"], await request.text()))
        return web.Response()

    app = web.Application()
    app.router.add_put("/metrics/{group:.*}", gateway)
    async with running_service(stack.postgres) as service, HttpServer(app) as pushgateway:
        await situations.leak(service)
        config = tmp_path / "probe.toml"
        config.write_text(
            f'[probe]\ndsn = "{{{{env.DSN}}}}"\nfor = "1m"\nurl = "{service.url}?key=url-s3cret"\n'
            'prometheus = "out/probe.prom"\nheaders = { X-Key = "header-s3cret" }\n'
        )
        (tmp_path / "out").mkdir()
        push = f"--pushgateway=http://ann:push-s3cret@127.0.0.1:{pushgateway.port}"
        ran = await command.run(tmp_path / "out", config, "--for=2s", push, DSN=service.dsn)

    assert (ran.code, ran.report["diagnosis"]) == (1, "leaked-transaction")
    assert "update accounts set card = ? where id = ?" in ran.said
    assert "s3cret" not in ran.everything + repr(pushed)
    assert CARD not in ran.everything
    assert service.requests[0].headers["X-Key"] == "header-s3cret"
    ((path, authorization, body),) = pushed
    assert f"/database/{service.database}" in path
    assert authorization.startswith("Basic ")
    written = (tmp_path / "out/probe.prom").read_text()
    for text in (body, written):
        assert read_counter(text, 'poolproof_diagnosis{diagnosis="leaked-transaction"}') == 1
        assert read_counter(text, "poolproof_oldest_transaction_seconds") >= 2
        assert read_counter(text, "poolproof_pool_pending") is None


async def test_an_unprivileged_role_exits_3_with_the_grant(stack, tmp_path):
    async with running_service(stack.postgres, grant="") as service:
        await situations.leak(service)
        ran = await command.run(tmp_path, "--dsn", service.dsn)

    assert (ran.code, ran.report["diagnosis"]) == (3, "unknown")
    assert f'GRANT pg_read_all_stats TO "{service.role}";' in ran.report["problems"][0]


async def test_an_unreachable_server_exits_3(tmp_path):
    with reserve_port() as port:
        ran = await command.run(tmp_path, f"--dsn=host=127.0.0.1 port={port} password='s3cret !'")

    assert (ran.code, ran.report["diagnosis"]) == (3, "unknown")
    assert f"127.0.0.1:{port}" in ran.report["problems"][0]
    assert "s3cret" not in ran.everything


async def test_a_watch_goes_on_until_it_is_told_to_stop(stack, tmp_path):
    async def hear(words):
        while words not in (line := (await watch.stdout.readline()).decode()):
            assert line, "the watch ended"

    async with running_service(stack.postgres) as service, asyncio.timeout(60):
        await service.grow(1)
        watch = await command.start(tmp_path, "--dsn", service.dsn, "--for=1s", "--watch")
        try:
            await hear("diagnosis: healthy")
            await situations.leave_open(await service.free.get())
            await hear("diagnosis: leaked-transaction")
        finally:
            watch.send_signal(signal.SIGTERM)
            await watch.communicate()

    assert watch.returncode == 1


async def turn_on_tls(postgres):
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    files = {
        "server.crt": certificate.sign(key, hashes.SHA256()).public_bytes(pem),
        "server.key": key.private_bytes(
            pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        ),
    }
    admin = await postgres.connect()
    data = Path(await admin.fetchval("show data_directory"))
    for file, content in files.items():
        (data / file).write_bytes(content)
        (data / file).chmod(0o600)
        os.chown(data / file, data.stat().st_uid, -1)
    await admin.execute("alter system set ssl = on")
    await admin.close()
    await postgres.restart()


async def test_over_tls_with_pgpass_the_log_shows_one_connection_that_only_reads(tmp_path):
    logging = {"log_statement": "all", "log_connections": "on", "log_line_prefix": "[%u] "}
    async with open_stack(backend="local", settings=logging) as stack:
        await turn_on_tls(stack.postgres)
        async with running_service(stack.postgres) as service:
            await situations.lock_chain(service)  # so that every statement of the probe is sent
            pgpass = tmp_path / "pgpass"
            pgpass.write_text(f"*:*:*:{service.role}:{MONITOR_PASSWORD}\n")
            pgpass.chmod(0o600)
            ran = await command.run(
                tmp_path / "out",
                "--for=2s",
                PGHOST=stack.postgres.tcp.host,
                PGPORT=str(stack.postgres.tcp.port),
                PGUSER=service.role,
                PGDATABASE=service.database,
                PGPASSFILE=str(pgpass),
                PGSSLMODE="require",
            )
        log = "\n".join(stack.postgres.cluster.process.log(limit=5000))

    assert (ran.code, ran.report["diagnosis"]) == (1, "lock-contention")
    ours = [entry for entry in re.split(r"\n(?=\[)", log) if entry.startswith(f"[{service.role}]")]
    (connection,) = [entry for entry in ours if "connection authorized" in entry]
    assert "SSL enabled" in connection
    sent = [
        m[1] for entry in ours if (m := re.search(r"(?s)(?:statement|execute \S+):\s(.*)", entry))
    ]
    assert any("pg_stat_activity" in sql for sql in sent)
    assert any("pg_blocking_pids" in sql for sql in sent)
    assert {sql.split()[0].lower() for sql in sent} == {"select"}
    calls = {name for sql in sent for name in re.findall(r"(\w+)\(", sql)}
    assert calls <= {
        *("current_database", "current_setting", "coalesce", "date_part", "left", "age", "now"),
        *("pg_blocking_pids", "unnest", "string_to_array"),
    }


async def test_a_full_server_is_named_with_or_without_a_slot_for_the_probe(tmp_path):
    async with (
        open_stack(backend="local", settings={"max_connections": "12"}) as stack,
        running_service(stack.postgres) as service,
    ):
        await situations.fill_server(service)
        host, port = stack.postgres.tcp
        password = stack.postgres.cluster.password
        superuser = f"host={host} port={port} user=postgres password={password} dbname=postgres"
        refused, admitted = await asyncio.gather(
            command.run(tmp_path / "refused", "--for=2s", "--dsn", service.dsn),
            command.run(tmp_path / "admitted", "--for=2s", "--dsn", superuser),
        )

    for ran in (refused, admitted):
        assert (ran.code, ran.report["diagnosis"]) == (1, "server-connections-exhausted")
    assert "refused too" in refused.report["findings"][0]["evidence"][0]
    assert "has 9 connections" in admitted.report["findings"][0]["evidence"][1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--for=10"], "not a positive duration"),
        (["--for=2h"], "from 1s to 10m"),
        (["--dsn="], "--dsn is empty"),
        (["--dsn=postgresql://ann:s3cret/x@127.0.0.1/shop"], "percent-encode"),
        (["--dsn=postgresql://ann:x@s3cret@127.0.0.1/shop"], "percent-encode"),
        (["--dsn=mysql://ann:s3cret@127.0.0.1/shop?a=b"], "not a connection string"),
        (["postgresql://ann:s3cret@127.0.0.1/shop"], "as --dsn"),
        (["--url=ann:s3cret@127.0.0.1/products"], "must be like http://"),
        (["--stable=old"], "--application"),
        (["--log=absent.log"], "no file absent.log"),
        (["--prometheus=absent/probe.prom"], "existing folder"),
    ],
)
def test_bad_usage_exits_2_with_the_cause(arguments, cause, capsys, tmp_path):
    assert main(["probe", f"--out={tmp_path}", *arguments]) == 2
    said = capsys.readouterr().err
    assert cause in said
    assert "s3cret" not in said


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[service]", "probe: is required"),
        ("[probe]\naplication = 'a'", 'did you mean "application"'),
        ("[probe]\ndsn = '{{env.POOLPROOF_UNSET}}'", "{{env.POOLPROOF_UNSET}} has no value"),
        ("[probe]\nfailing = 'POST /fail'", "needs --url"),
        ("[probe]\nmetric_names = { pending = 'a{b' }", "is not a metric"),
        ("[probe.limits]\nlasting = '1m'", "longer than --for"),
    ],
)
def test_a_bad_config_exits_2_with_the_key(text, cause, capsys, tmp_path):
    (tmp_path / "probe.toml").write_text(text)
    assert main(["probe", str(tmp_path / "probe.toml"), f"--out={tmp_path}"]) == 2
    assert cause in capsys.readouterr().err


def test_nothing_slow_is_imported_before_sampling():
    code = "import sys, poolproof.cli.probe; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"locust", "testcontainers", "pydantic", "aiohttp", "rich", "jinja2"} & set(loaded)
