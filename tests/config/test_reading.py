import pytest

from poolproof.cli import main
from poolproof.config.reading import MAX_BYTES, read_config
from poolproof.errors import SetupError

GOOD = """\
bystander = "GET /products/1"

[service]
command = "app --port {{port}}"
env = { DATABASE_URL = "{{database.url}}" }

[[providers.payments.routes]]
request = "POST /charges"
effect = "json.order"

[[operation]]
name = "pay"
before = [{ request = "POST /orders", capture = { order = "id" } }]
request = "POST /orders/{{order}}/pay"
"""
COMMAND = 'command = "app --port {{port}}"'


@pytest.fixture
def read(tmp_path):
    def read(old="", new=""):
        assert old in GOOD
        text = GOOD.replace(old, new) if old else GOOD + new
        (tmp_path / "poolproof.toml").write_text(text, newline="")
        return read_config(tmp_path)

    return read


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("command", "comand", 'service.comand: unknown key; did you mean "command"?'),
        ("[[operation]]", "[[operations]]", 'operations: unknown key; did you mean "operation"?'),
        (
            "capture",
            "Captures",
            'operation[1].before[1].Captures: unknown key; did you mean "capture"?',
        ),
        ("", "zzz = 1", "operation[1].zzz: unknown key; expected one of: auth, before, body"),
        (COMMAND, "", "service.command: is required"),
        (COMMAND, "command = 7", "service.command: should be a string, or a list of words"),
        (COMMAND, 'command = " "', "service.command: the command is empty"),
        ("app", "cd web && app", "service.command: && needs a shell"),
        ("{{port}}", "$PORT", "service.command: $PORT needs a shell"),
        ("app", "DEBUG=1 app", "service.command: DEBUG=... belongs in [service.env]"),
        ("app", "app 'x", "service.command: cannot be split into words: no closing quotation"),
        ("app", "app\\u0000", "service.command[1]: cannot hold a NUL character"),
        (
            "{{port}}",
            "{{prot}}",
            'service.command: unknown placeholder {{prot}}; did you mean "port"?',
        ),
        ("database.url", "database.uri", 'did you mean "database.url"?'),
        (
            "{{database.url}}",
            "postgresql://db/shop",
            "service.env.DATABASE_URL: must use {{database.*}}",
        ),
        (
            "{{order}}",
            "{{Order}}",
            'operation[pay]: unknown placeholder {{Order}}; did you mean "order"?',
        ),
        ("/products/1", "/{{order}}", "bystander: unknown placeholder {{order}}"),
        ("{{order}}", "{{env.POOLPROOF_UNSET}}", "needs the environment variable POOLPROOF_UNSET"),
        (
            "GET /products",
            "GTE /products",
            "bystander.request: 'GTE' is not an HTTP method; did you mean \"GET\"?",
        ),
        (
            "GET /products",
            "/products",
            "bystander.request: '/products/1' is not a method and a path",
        ),
        ("GET /", "GET http://localhost/", "is not a method and a path"),
        ('"GET /products/1"', "7", "bystander: should be a table"),
        ('"pay"', "7", "operation[1].name: should be a string, in quotes"),
        ('"pay"', '"pay/now"', "operation[1].name: 'pay/now' goes into case ids"),
        (
            "",
            '[[operation]]\nname = "pay"\nrequest = "GET /"',
            'operation.name: "pay" is used 2 times',
        ),
        ("", "status = 20", "operation[1].status[1]: should be greater than or equal to 100"),
        ("", 'expect = "a = 1"', "operation[1].expect: 'a = 1' is not a JMESPath expression"),
        ("", 'json = {}\nbody = ""', "operation[1]: give only one of json, form and body"),
        ("", "json = '{\"id\": {{order}}}'", "operation[1].json: is not valid JSON"),
        ("", 'auth = "ann"', 'operation[1].auth: expected "user:password"'),
        ("", 'headers = { "A B" = "c" }', "operation[1].headers: 'A B' is not a header name"),
        ("", 'headers = { A = "b\\nc" }', "operation[1].headers: the value of A has a line break"),
        ("", 'capture = { uuid = "id" }', "operation[1].capture: 'uuid' cannot name a placeholder"),
        (
            "json.order",
            "jsno.order",
            'routes[1].effect: must start with a part of the call, as in "json.order"; '
            'did you mean "json"?',
        ),
        ("/charges", "/charges/{{id}}", "routes[1].request: a route has no {{placeholders}}"),
        ("effect", 'lookup = "query.a"\neffect', "routes[1]: a route is an effect or a lookup"),
        (
            "",
            '[recovery.settled]\npayment = "select 1"',
            'recovery.settled.payment: no effect has this ledger; did you mean "payments"?',
        ),
        ("", "[limits]\nrelease = 250", "limits.release: '250' is not a positive duration"),
        ("", '[limits]\nrelease = "soon"', "limits.release: 'soon' is not a positive duration"),
        (
            "",
            '[database]\npooler = "transactions"',
            "database.pooler: 'transactions' is not a choice; did you mean \"transaction\"?",
        ),
        ("", '[database]\nschema = "shema.sql"', "database.schema: there is no file shema.sql in"),
        (
            "",
            '[severity]\ncrashes = "off"',
            "severity.crashes: 'crashes' is not a kind of finding; did you mean \"crash\"?",
        ),
        ("bystander", 'scenarios = "*.py"\nbystander', "scenarios: *.py matches no file"),
        ("name = ", "name =\u00a0", "; look for a no-break space"),
        ('"pay"', '"pay\\u200d"', "cannot hold an invisible character"),
        ("[service]", '[service]\ncwd = "web"', "service.cwd: "),
        ("[service]", '[service]\nbind = ""', "service.bind: "),
        ('"pay"', "“pay”", "not valid TOML: Invalid value (at line 12, column 8)"),
        ("", "json = " + "[" * 2000 + "]" * 2000, "not valid TOML"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_names_the_file_the_key_and_the_cure(read, tmp_path, old, new, said):
    with pytest.raises(SetupError) as refusal:
        read(old, new)
    assert str(refusal.value).startswith(f"{tmp_path / 'poolproof.toml'}: ")
    assert said in str(refusal.value)


def test_mistakes_in_several_tables_are_told_at_once(read):
    with pytest.raises(SetupError, match=r"(?s)status.*\n.*limits\.relase"):
        read("", 'status = "fine"\n[limits]\nrelase = "1s"')


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "no such file"),
        (b"", "service: is required"),
        (GOOD.encode("utf-16"), "not UTF-8"),
        (b"#" * (MAX_BYTES + 1), "larger than 10 MB"),
    ],
    ids=["missing", "empty", "utf-16", "huge"],
)
def test_the_command_exits_2_with_no_traceback(tmp_path, capsys, content, said):
    path = tmp_path / "shop.toml"
    if content is not None:
        path.write_bytes(content)
    assert main(["plan", str(path)]) == 2
    printed = capsys.readouterr().err
    assert f"{path}: {said}" in printed and "Traceback" not in printed


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("bystander", "\ufeffbystander"),
        ("GET /products/1", " get  /products/1 HTTP/1.1"),
        ('"GET /products/1"', '{ request = "GET /products/1" }'),
        (COMMAND, 'command = ["app", "--port", "{{port}}"]'),
        (COMMAND, "command = '''\napp \\\n  --port {{  port }}\n'''"),
        ("[[operation]]", "[operation]"),
        ("[[providers.payments.routes]]", "[providers.payments.routes]"),
        ("", '[limits]\nrelease = "1000 ms"\nreconnect = "PT30S"\nstartup = "1m"'),
    ],
)
def test_another_way_to_type_it_means_the_same(read, old, new):
    assert read(old, new).model_dump() == read().model_dump()


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("""'{"note": null, "id": "{{order}}"}'""", {"note": None, "id": "{{order}}"}),
        ('"{{order}}"', "{{order}}"),
        ("{ at = [2027-01-02T10:00:00Z] }", {"at": ["2027-01-02T10:00:00+00:00"]}),
    ],
)
def test_json_bodies(read, written, meant):
    assert read("", f"json = {written}").operations[0].payload == meant


def test_numbers_and_booleans_are_text_where_text_is_wanted(read):
    service = read(
        "env = {", 'prepare = [["seed", 3]]\nenv = { WORKERS = 2, DEBUG = false,'
    ).service
    assert (service.env["WORKERS"], service.env["DEBUG"]) == ("2", "false")
    assert service.prepare == [["seed", "3"]]


def test_a_templates_placeholders_are_checked_too(read, tmp_path):
    (tmp_path / "app.ini.in").write_text("url = {{database.ulr}}\nkept = \\{{theirs}}")
    with pytest.raises(SetupError, match=r'ini \(app.ini.in\): .*did you mean "database.url"\?$'):
        read("[service]", '[service]\nfiles = { ini = "app.ini.in" }')
