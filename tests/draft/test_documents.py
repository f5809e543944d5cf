import json
from pathlib import Path

import pytest
import yaml
from fastapi import FastAPI
from pydantic import BaseModel

from draft.projects import drafted, operations
from poolproof.cli import main
from poolproof.draft.samples import DUMMY

OPENAPI = Path(__file__).with_name("shop.yaml").read_text("utf-8")
SECRET = "hunter2"
JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"


def entry(line, body=None, reply=None, status=200, mime="application/json"):
    method, url = line.split()
    headers = [{"name": name, "value": SECRET} for name in ("Cookie", "Authorization", "X-Tenant")]
    request = {"method": method, "url": url, "headers": headers, "cookies": headers}
    if body is not None:
        request["postData"] = {"mimeType": "application/json", "text": json.dumps(body)}
    content = {"mimeType": mime, "text": json.dumps(reply)}
    return {"request": request, "response": {"status": status, "content": content}}


SHOP = "https://ann:hunter2@shop.example.com"
ENTRIES = [
    entry(f"GET {SHOP}/app.js", mime="text/javascript"),
    *[entry("POST https://analytics.example.net/collect", {})] * 9,
    entry(f"POST {SHOP}/login", {"user": "ann", "password": SECRET}, {"token": JWT}),
    entry(f"GET {SHOP}/menu?lang=fr&access_token={SECRET}"),
    entry(
        f"POST {SHOP}/orders",
        {"dish": "crème \x1b", "by": "ann@mail.org", "x": JWT, "auth": {"v": SECRET}, "no": None},
        {"orderId": 4711},
    ),
    entry(f"POST {SHOP}/orders/4711/pay"),
    entry(f"POST {SHOP}/orders/4712/pay"),
    entry(f"PUT {SHOP}/invitations/{JWT}"),
    entry(f"DELETE {SHOP}/missing", status=404),
]
HAR = json.dumps({"log": {"entries": ENTRIES}}, indent=1, ensure_ascii=False)


def draft_from(folder, name, content):
    source = folder / name
    source.write_bytes(content if isinstance(content, bytes) else content.encode())
    return drafted(folder, source=source)


def test_openapi(tmp_path):
    draft, config = draft_from(tmp_path, "api.yaml", OPENAPI)
    assert config.bystander.request == "GET /v1/menu"
    assert list(operations(config)) == ["place-order", "pay"]
    pay = operations(config)["pay"]
    assert pay.request == "POST /v1/orders/{{order_id}}/pay?mode=%C3%A0%20table"
    assert pay.before[0].capture == {"order_id": "data.id"}
    assert pay.before[0].payload == {
        "dish": "crème \\{{brûlée}}",
        "day": "2030-05-01",
        "cups": 2,
        "password": DUMMY,
    }
    assert SECRET not in draft.text
    assert "need signing in" in draft.text


def test_fastapis_own_document_with_a_model_that_holds_itself(tmp_path):
    class Book(BaseModel):
        pages: int
        tags: list[str]
        sequel: Book | None

    app = FastAPI()

    @app.put("/shelves/{shelf}")
    def shelve(shelf: int, book: Book, quietly: bool):
        return book.pages

    _, config = draft_from(tmp_path, "openapi.json", json.dumps(app.openapi()))
    shelving = operations(config)["shelve"]
    assert shelving.request == "PUT /shelves/1?quietly=true"
    assert (shelving.payload["pages"], shelving.payload["tags"]) == (1, ["{{unique}}"])


def test_har_is_drafted_without_its_secrets(tmp_path):
    draft, config = draft_from(tmp_path, "shop.har", HAR)
    assert config.bystander.request == "GET /menu?lang=fr"
    assert [operation.request for operation in config.operations] == [
        "POST /orders",
        "POST /orders/{{order_id}}/pay",
        "PUT /invitations/1",
    ]
    order = config.operations[1].before[0]
    assert (order.capture, order.payload["dish"]) == ({"order_id": "orderId"}, "crème \x1b")
    for private in (SECRET, "eyJ", "ann@mail.org"):
        assert private not in draft.text
    assert '# capture = { token = "token" }' in draft.text


@pytest.mark.parametrize(
    ("name", "text"), [("api.yaml", OPENAPI), ("shop.har", HAR)], ids=["yaml", "har"]
)
def test_files_as_people_save_them_give_the_same_draft(tmp_path, name, text):
    clean = draft_from(tmp_path, name, text)[0].text
    saved = [
        text.encode("utf-8-sig"),
        text.encode("utf-16"),
        text.replace("\n", "\r\n"),
        text.replace('"POST"', '"post"').replace(" post:", " POST:"),
    ]
    assert [draft_from(tmp_path, name, content)[0].text for content in saved] == [clean] * 4


def test_json_and_yaml_give_the_same_draft(tmp_path):
    as_json = json.dumps(yaml.safe_load(OPENAPI), default=str)
    assert (
        draft_from(tmp_path, "a.json", as_json)[0].text
        == draft_from(tmp_path, "a.yml", OPENAPI)[0].text
    )


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.har", HAR[:500].encode(), "not valid JSON"),
        ("a.har", b'{"log": {}}', "'entries' is missing"),
        ("a.har", b'{"log": {"entries": []}}', "no successful request"),
        ("a.yaml", b"openapi: 3\npaths:\n\t/a: {}", "line 3: not valid YAML"),
        ("a.yaml", OPENAPI.encode("cp1252"), "save it as UTF-8"),
        ("a.yaml", OPENAPI.replace("    Order:", "    Other:").encode(), "points at nothing"),
        ("a.json", b"", "is empty"),
        ("a.json", b"[]", "neither OpenAPI"),
        ("absent.json", None, "No such file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, monkeypatch, capsys, name, content, cause):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        Path(name).write_bytes(content)
    assert main(["init", name]) == 2
    message = capsys.readouterr().err
    assert name in message
    assert cause in message
    assert not Path("poolproof.toml").exists()
