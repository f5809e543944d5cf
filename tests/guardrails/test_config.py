"""Mistakes in [guardrails] and [[errors]] are named before anything starts."""

import pytest

from poolproof.config.reading import read_config
from poolproof.errors import SetupError

BASE = """
bystander = "GET /"
service.command = "serve"
operation = [{ name = "pay", request = "POST /pay" }]
"""


def load(folder, text):
    path = folder / "poolproof.toml"
    path.write_text(BASE + text)
    return read_config(path)


def test_values_are_read_as_people_type_them(tmp_path):
    config = load(tmp_path, "guardrails.invalid = { TIMEOUT = 0 }\n[[errors]]\nsqlstate = 42501")
    assert config.guardrails.invalid == [{"TIMEOUT": "0"}]
    assert config.errors[0].label == "42501"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[errors]]\nstatus = 503", "give either error"),
        ('[[errors]]\nerror = "statement_timeout"', "statement-timeout"),
        ('[[errors]]\nsqlstate = "570"', "sqlstate"),
        ('[[errors]]\nerror = "canceled"\nmessage = "no"', "message goes with sqlstate"),
        ('[[errors]]\nerror = "canceled"\nraises = "a{b"', "is not a metric"),
        ('[[errors]]\nerror = "canceled"\noperations = "pai"', 'did you mean "pay"'),
        ('[[errors]]\nsqlstate = "57014"\n[[errors]]\nsqlstate = "57014"', "set `name`"),
        ('guardrails.invalid = { PGHOST = "elsewhere" }', "no real database"),
        ('guardrails.metrics = "GET /{{nope}}"', "unknown placeholder"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(SetupError, match=message):
        load(tmp_path, text)
