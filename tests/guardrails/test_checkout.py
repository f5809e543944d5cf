"""The checkout example meets every guardrail, and each of its variants trips one."""

import sys
import tomllib

import pytest
import tomlkit

from support.runs import ROOT, flawed_config, run

EXAMPLE = ROOT / "examples" / "checkout"
BUGS = tomllib.loads((EXAMPLE / "guardrail-bugs.toml").read_text())
STRICT = ("--fail-on", "warning")


def checkout(folder, only, *arguments, bug="", **tables):
    """Run the example with only the operation that the case needs, and no reconciler."""
    config = tomllib.loads((EXAMPLE / "poolproof.toml").read_text())
    name = "pay" if "/pay/" in only else "create-order"
    config["operation"] = [op for op in config["operation"] if op["name"] == name]
    config["service"]["cwd"] = str(EXAMPLE)
    config["database"]["schema"] = str(EXAMPLE / "schema.sql")
    config["limits"] = {"request": "3s"} if only.endswith("silent") else {}
    del config["recovery"]
    for key, table in tables.items():
        config[key] = {**config[key], **table} if isinstance(table, dict) else table
    path = folder / "poolproof.toml"
    path.write_text(tomlkit.dumps(config))
    return run(path, folder / "out", "--jobs", "1", *arguments, only=[only], BUG=bug)


def summaries(ran):
    return [finding["summary"] for finding in ran.report["findings"]]


def test_the_correct_service_passes_the_gate(tmp_path):
    ran = run(EXAMPLE / "poolproof.toml", tmp_path, "--jobs", "2", *STRICT, only=["guardrails/*"])
    ran.assert_passed()
    assert ran.report["findings"] == []
    wanted = {bug["only"] for bug in BUGS.values() if bug["only"].startswith("guardrails/")}
    assert wanted | {"guardrails/-/-/held-lock"} <= set(ran.cases("pass"))
    assert ran.report["measures"]["timeouts"]["lock_timeout"] == 0.25
    assert not any("migrations" in note.lower() for note in ran.report["notes"])


@pytest.mark.parametrize("name", BUGS)
def test_each_variant_trips_its_guardrail(tmp_path, name):
    bug = BUGS[name]
    database = {"version": "17"} if name == "no-transaction-timeout" else {}
    ran = checkout(tmp_path, bug["only"], bug=name, database=database)
    found = [f for f in ran.report["findings"] if bug["says"] in f["summary"]]
    assert [(f["kind"], f["severity"]) for f in found] == [(bug["kind"], "warning")], ran.output
    assert ran.kinds() == ({"duplicate-effect"} if name == "new-key-per-try" else set())
    assert ran.cases("inconclusive") == []


def test_the_gate_fails_on_a_warning(tmp_path):
    ran = checkout(tmp_path, "guardrails/-/-/start-up-log", *STRICT, bug="logs-password")
    assert (ran.code, ran.kinds()) == (1, {"error-contract"}), ran.output


def test_a_warning_keeps_a_case_whose_second_fault_never_came(tmp_path):
    case = "connections/create-order/insert-orders/reset+too-many-clients"
    ran = checkout(tmp_path, case, bug="debug-replies")
    assert ran.finding("error-contract")["cases"] == [case]
    assert ran.cases("pass") == [case]


def test_timeouts_are_read_and_proved_behind_transaction_pooling(tmp_path):
    config = flawed_config(
        tmp_path,
        env={"STATEMENT_CACHE": "0"},
        database={"pooler": "transaction", "settings": {"statement_timeout": "300ms"}},
        guardrails={"timeouts": ["statement_timeout", "lock_timeout"]},
    )
    ran = run(config, tmp_path / "out", "--jobs", "1", only=["guardrails/*"])
    ran.assert_passed()
    assert summaries(ran) == ["the service's statements run with no lock_timeout"]
    assert "guardrails/-/-/slow-statement" in ran.cases("pass")
    assert ran.cases("skipped") == ["guardrails/-/-/headroom"]


MIGRATION = """
import asyncio, asyncpg
async def migrate():
    connection = await asyncpg.connect(server_settings={"statement_timeout": "7s"})
    await connection.execute("create table migrated (id int)")
asyncio.run(migrate())"""


def test_migrations_under_a_timeout_are_noted(tmp_path):
    service = {"prepare": [[sys.executable, "-c", MIGRATION]]}
    ran = checkout(tmp_path, "guardrails/-/-/timeouts", service=service)
    ran.assert_passed()
    assert any("run under statement_timeout (7.0 s)" in note for note in ran.report["notes"])


def test_a_rule_reads_the_reply_and_cannot_pass_without_its_counters(tmp_path):
    rules = [
        {"sqlstate": "53100", "status": 500, "expect": "error == 'internal error'"},
        {"error": "deadlock", "expect": "error == 'busy'"},
        {"error": "canceled", "keeps": "db_timeouts_total"},
    ]
    guardrails = {"metrics": "GET /nowhere"}
    ran = checkout(tmp_path, "guardrails/*/error-*", errors=rules, guardrails=guardrails)
    assert summaries(ran) == ["after deadlock, the reply is not as `expect` has it"], ran.output
    assert ran.cases("inconclusive") == ["guardrails/create-order/insert-orders/error-canceled"]
    assert "guardrails.metrics (GET /nowhere): it got status 404" in ran.output
