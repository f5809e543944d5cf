import pytest

from poolproof.config.placeholders import fresh, names, render, render_json

VALUES = {"n": 7, "database.url": "u", "order": {"items": [{"id": 1}]}, "text": "{{n}} \\1"}


def test_text():
    template = "{{n}} {{ database.url }} {{order.items.0.id}} {{order.no.such}} \\{{n}} {{a b}}"
    assert render(template, VALUES) == "7 u 1 null {{n}} {{a b}}"


def test_a_value_is_never_read_as_a_template():
    assert render("{{text}}", VALUES) == render_json("{{text}}", VALUES) == "{{n}} \\1"


def test_a_whole_json_string_keeps_the_values_type():
    template = {"k{{n}}": ["{{n}}", "{{n}}!", "{{order.items}}", True]}
    assert render_json(template, VALUES) == {"k7": [7, "7!", [{"id": 1}], True]}


def test_an_unknown_name_is_an_error():
    with pytest.raises(KeyError):
        render("{{database.host}}", VALUES)


def test_names_are_found_at_any_depth():
    assert list(names({"{{a}}": [("{{b}} \\{{c}}",), 1, None]})) == ["a", "b"]


def test_unique_values_are_names_anywhere():
    tokens = {fresh()["unique"] for _ in range(100)}
    assert len(tokens) == 100
    assert all(token.isalnum() and token.islower() and token.isidentifier() for token in tokens)
