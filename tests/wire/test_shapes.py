import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolproof.wire import literals
from poolproof.wire.shapes import shape, step_name

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=200)


def of(sql):
    return shape(sql.encode())


@pytest.mark.parametrize(
    ("sql", "kind", "name"),
    [
        ("SELECT * FROM public.orders WHERE id = $1", "read", "select-orders"),
        ('select a from "shop"."Order" for update', "read", "select-order"),
        ("select close, release from prices", "read", "select-prices"),
        ("select pg_sleep(1)", "read", "select-pg_sleep"),
        (
            "/* app */ INSERT INTO items VALUES (1) ON CONFLICT DO UPDATE SET a = 1",
            "write",
            "insert-items",
        ),
        ("update only orders set a = 1", "write", "update-orders"),
        ("with a as (select 1 from t) select * from a", "read", "select-t"),
        (
            "with j as (select 1 from t for update skip locked) update jobs set a = 1",
            "write",
            "update-jobs",
        ),
        ("with gone as (delete from jobs returning *) select 1", "write", "delete-jobs"),
        ("create table t (a int references u on delete cascade)", "write", "create-t"),
        ("copy (select * from t) to stdout", "read", "copy-t"),
        ("begin; update t set a = ';'; commit", "write", "update-t"),
        ("START TRANSACTION READ ONLY", "begin", "begin"),
        ("begin; set local role a", "begin", "begin"),
        ("end", "commit", "commit"),
        ("ROLLBACK TRANSACTION TO a", "rollback-to", "rollback-to"),
        ("RELEASE SAVEPOINT a", "savepoint", "release"),
        ("select set_config('a.b', $1, true)", "set", "set"),
        ("SELECT pg_advisory_unlock_all();\nCLOSE ALL;\nUNLISTEN *;\nRESET ALL;", "reset", "reset"),
        *[(ping, "ping", "ping") for ping in ("", ";", "-- ping", "SELECT 1;")],
    ],
)
def test_kinds_and_step_names(sql, kind, name):
    assert (of(sql).kind, step_name(of(sql))) == (kind, name)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ('SAVEPOINT "s1404_x1"', "SAVEPOINT sa_savepoint_22"),
        ("RELEASE SAVEPOINT a", 'RELEASE SAVEPOINT "b c"'),
        ("ROLLBACK TO SAVEPOINT __asyncpg_savepoint_1__", "ROLLBACK TO SAVEPOINT b"),
        ("rollback work to a", "rollback work to b"),
        ('DECLARE "c_1" CURSOR FOR select 1', "DECLARE c_2 CURSOR FOR select 2"),
        ('FETCH FORWARD 100 FROM "c 1"', "FETCH FORWARD 5 FROM c2"),
        ("delete from t where current of c1", "delete from t where current of c2"),
        ("close c1", "close c2"),
        ("DEALLOCATE _pg3_0", "DEALLOCATE _pg3_17"),
        ("select * from tmp_3fa85f64a1", "select * from tmp_00c0ffee99"),
        ("select 1 from t where a in (1)", "select 1 from t where a in ( -1,2, -3, NULL, 'x')"),
        (
            "select 1 from t where a in ($1::INTEGER)",
            "select 1 from t where a in ($1::INTEGER, $2::INTEGER)",
        ),
        ("select a = any(ARRAY[1])", "select a = any(ARRAY[1,2,3])"),
        (
            "insert into t values (1, 'a', true)",
            "insert into t values (2, NULL, false),(3, 'c', true)",
        ),
        (
            "insert into t values (1, lower(f('a')))",
            "insert into t values (1, lower(f('a'))), (2, lower(f('b')))",
        ),
        ("update t set a=1, b = b + 2", "update t set a= -1, b = b +  -2"),
        ("select a from t /* trace=1 */", "select  a\nfrom t -- trace=2"),
    ],
)
def test_two_runs_of_a_statement_have_one_shape(one, other):
    assert of(one) == of(other)
    assert hash(of(one)) == hash(of(other))


@pytest.mark.parametrize(
    "sql",
    [
        "select close from prices where a is null and b = c - ?",
        "select a from t1 join t2 using (id)",
        "deallocate prepare all",
        "close all",
    ],
)
def test_what_does_not_vary_is_left_alone(sql):
    assert of(sql).text == sql


@pytest.mark.parametrize(
    ("sql", "stateful"),
    [
        ("set role admin", True),
        ("begin; select pg_try_advisory_lock(1)", True),
        ("set local role admin", False),
        ("select pg_advisory_xact_lock(1)", False),
        ("update t set a = 1", False),
    ],
)
def test_what_may_change_the_session(sql, stateful):
    assert of(sql).stateful == stateful


secrets = st.lists(st.sampled_from(["SECRET", *"'\"\\;$é\n *-/", "$$", "--", "/*", "*/"])).map(
    "".join
)
QUOTINGS = [
    lambda text: "'" + text.replace("'", "''") + "'",
    lambda text: "U&'" + text.replace("'", "''") + "'",
    lambda text: "date'" + text.replace("'", "''") + "'",
    lambda text: "E'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'",
    lambda text: "e''\n'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'",
    lambda text: f"$tag${text}$tag$",
    lambda text: f"$😀${text}$😀$",
    lambda text: f"/* /* {text.replace('*', '')} */ SECRET */ 1",
    lambda text: f"-- {text.replace(chr(10), '')}\n1",
    *[lambda _, n=n: n for n in ("4242", "1.4242e+4242", ".4242", "0x4242", "4_242", "x'4242'")],
]
values = st.builds(lambda quoting, text: quoting(text), st.sampled_from(QUOTINGS), secrets)


@seeded
@given(st.lists(values, min_size=1, max_size=4), st.integers(0, 200))
def test_no_literal_survives_even_in_a_statement_cut_short(values, cut):
    sql = "; ".join(f'select "a\'b", c$1, {value} from t' for value in values)
    assert of(sql).parts == ("read",) * len(values)
    assert len(literals.split(sql)) == len(values)
    for text in (of(sql).text, literals.strip_literals(sql[:cut])):
        assert "SEC" not in text and "42" not in text


@seeded
@given(
    st.lists(st.sampled_from([*"'\"\\;$e()?,- \n", "/*", "*/", "select", "with", "é"])).map("".join)
)
def test_any_text_has_a_shape_and_a_name(sql):
    assert len(of(sql).parts) == len(literals.split(sql))
    assert step_name(of(sql))


# At this size a pattern that is quadratic takes minutes, and a linear one a blink.
@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        ("select x", "a"),
        ("fetch ", "a"),
        ("fetch ", '" '),
        ("select (", "?, "),
        ("select (?::", "a "),
        ("select ", "("),
        ("select ", "(a(b)"),
        ("insert into t values ", "(1, f(2)), "),
        ("with ", ") update "),
        ("with a as (delete from t) ", ")"),
        ("select ", "$a"),
        ("select ", "/*"),
        ("select e'", "' "),
        ("select from ", "from "),
        ("", ";"),
    ],
)
def test_huge_and_hostile_sql(start, repeated):
    sql = of(start + repeated * (200_000 // len(repeated)) + "!")
    assert sql.text and len(step_name(sql)) <= 48
