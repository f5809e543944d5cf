"""Also run against containers, by test_docker.py."""

import asyncio
import os

import asyncpg
import pytest

from poolproof.errors import SetupError
from poolproof.stack.stack import open_stack
from support.servers import as_service

DUMP = """\
--
-- PostgreSQL database dump
--

\\restrict abc123
SET transaction_timeout = 0;
SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.notes (id integer, body text);
ALTER TABLE public.notes OWNER TO someone_at_work;
COPY public.notes (id, body) FROM stdin;
1\tALTER TABLE x OWNER TO y;
\\.
GRANT SELECT ON TABLE public.notes TO reporting;
\\unrestrict abc123
"""


@pytest.fixture
def load(stack, database, tmp_path):
    async def load(content):
        file = tmp_path / "my schema.sql"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        await stack.postgres.load_schema(database, [file])

    return load


@pytest.mark.parametrize("user", ["service", "postgres"])
@pytest.mark.parametrize("address", ["address", "tcp"])
async def test_every_login_needs_its_password(stack, database, user, address):
    address = getattr(stack.postgres, address)
    with pytest.raises(asyncpg.InvalidPasswordError):
        async with as_service(stack.postgres, database, address, user=user, password="wrong"):
            pass


async def test_a_clone_keeps_rows_settings_and_grants_and_ends_sessions(stack, database):
    postgres = stack.postgres
    async with as_service(postgres, database) as leftover:
        await leftover.execute(f"""
            create table t as select 1 as n;
            alter database {database} set search_path = "a b", public;
            alter role current_user in database {database} set lock_timeout = '7s';
            revoke connect on database {database} from public""")
        clones = await asyncio.gather(*(postgres.create_database(database) for _ in range(4)))
    assert len(set(clones)) == 4
    for clone in clones:
        async with as_service(postgres, clone) as connection:
            row = await connection.fetchrow("""
                select n, current_setting('search_path'), current_setting('lock_timeout'),
                    has_database_privilege('public', current_database(), 'connect') from t""")
            assert tuple(row) == (1, '"a b", public', "7s", False)
            await postgres.drop_database(clone)
    with pytest.raises(asyncpg.InvalidCatalogNameError):
        await postgres.connect(clones[0])


async def test_a_schema_as_people_write_it_belongs_to_the_service(stack, database, load):
    role = f"r{os.urandom(4).hex()}"
    text = f"""\N{BYTE ORDER MARK}create extension pg_stat_statements;
        create role {role}; create role {role}_root superuser;
        create table t (name text);
        create index concurrently on t (name);
        insert into t values ('é\n')"""
    await load(text.replace("\n", "\r\n"))
    async with as_service(stack.postgres, database) as connection:
        assert await connection.fetchval("select name from t") == "é\n"
        assert await connection.fetchval("show is_superuser") == "off"
        await connection.execute(f"drop table t; set role {role}")
        with pytest.raises(asyncpg.InsufficientPrivilegeError):
            await connection.execute(f"set role {role}_root")


async def test_a_dump_from_another_server_loads(stack, database, load):
    await load(DUMP)
    async with as_service(stack.postgres, database) as connection:
        assert await connection.fetchval("select body from notes") == "ALTER TABLE x OWNER TO y;"
        await connection.execute("drop table notes")


async def test_an_sql_error_names_file_and_line_and_leaves_no_superuser(stack, database, load):
    with pytest.raises(SetupError, match=r'my schema.sql, line 3: ERROR: +type "txet"'):
        await load("select 1;\n\ncreate table t (name txet);\n")
    async with as_service(stack.postgres, database) as connection:
        assert await connection.fetchval("show is_superuser") == "off"


async def test_a_file_that_cannot_be_read_is_named(stack, database, load, tmp_path):
    with pytest.raises(SetupError, match=r"my schema\.sql is not UTF-8"):
        await load("select 1".encode("utf-16"))
    with pytest.raises(SetupError, match=r"absent\.sql: No such file"):
        await stack.postgres.load_schema(database, [tmp_path / "absent.sql"])


async def test_a_restart_ends_sessions_and_keeps_what_was_committed():
    async with open_stack(backend="local") as stack:  # other tests keep sessions on the shared one
        database = await stack.postgres.create_database()
        async with as_service(stack.postgres, database) as before:
            await before.execute("create table t as select 1 as n")
            await before.execute("begin; insert into t values (2)")
            await stack.postgres.restart()
            with pytest.raises((asyncpg.InterfaceError, asyncpg.PostgresError, ConnectionError)):
                await before.execute("commit")
        async with as_service(stack.postgres, database, stack.postgres.tcp) as after:
            assert await after.fetchval("select array_agg(n) from t") == [1]
        await stack.check()
