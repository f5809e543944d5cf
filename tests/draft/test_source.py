import json
from pathlib import Path

import pytest

from draft.projects import EXPRESS, FASTAPI, drafted, operations
from poolproof.cli import main
from poolproof.draft.samples import DUMMY

FLASK_ROUTE = "@app.route('/cars', methods=['POST'])\ndef add():\n    db.add(%s)"
ROOT = Path(__file__).parents[2]


def test_a_fastapi_project_is_started_and_configured(tmp_path):
    draft, config = drafted(tmp_path, FASTAPI)
    assert config.service.command == ["uvicorn", "app.main:api", "--port", "{{port}}"]
    assert config.service.prepare == [["alembic", "upgrade", "head"]]
    assert config.service.health.request == "GET /health"
    env = dict(config.service.env)
    assert env.pop("SHOP_DATABASE_URL").startswith("postgresql+asyncpg://{{database.user}}:")
    assert env == {
        "SHOP_DB_POOL_SIZE": "{{pool_size}}",
        "SHOP_DB_MAX_OVERFLOW": "0",
        "SHOP_PAYMENTS_URL": "{{providers.payments.url}}",
        "SHOP_PAYMENTS_API_KEY": DUMMY,
    }
    assert [route.request for route in config.providers["payments"].routes] == ["POST /v1/charges"]
    assert [text for _, text in draft.checks] == ["the service also reads SHOP_REDIS_URL"]
    assert "REAL_KEY" not in draft.text


def test_fastapi_operations_make_the_rows_that_they_need(tmp_path):
    _, config = drafted(tmp_path, FASTAPI)
    assert config.bystander.request == "GET /api/v1/products/999999999"  # the list grows
    assert config.bystander.status == [200, 404]
    pay = operations(config)["pay"]
    product, order = pay.before
    assert product.payload == {"name": "{{unique}}aa", "price": 100, "size": "S"}
    assert product.capture == {"product_id": "product_id"}
    assert order.request == "POST /api/v1/orders/"
    assert order.payload["lines"] == [{"product_id": "{{product_id}}"}]
    assert pay.request == "POST /api/v1/orders/{{order_id}}/pay"
    assert pay.headers == {"Idempotency-Key": "{{uuid}}"}


def test_an_express_project_needs_no_edit(tmp_path):
    draft, config = drafted(tmp_path, EXPRESS)
    assert draft.checks == []
    assert config.service.command == ["node", "src/index.js"]
    assert config.service.health.request == "GET /healthz"
    assert config.service.env == {
        "PORT": "{{port}}",
        "PG_URL": "{{database.url}}",
        "SLOTS": "{{pool_size}}",
        "FRAUD_API_URL": "{{providers.fraud.url}}",
    }
    assert config.database.schema_files == ["migrations/2_accounts.sql", "migrations/10_index.sql"]
    assert config.bystander.request == "GET /api/accounts/999999999"
    assert list(operations(config)) == ["post-accounts", "post-transfers"]
    transfer = operations(config)["post-transfers"]
    assert transfer.before[0].payload == {"name": "{{unique}}"}
    assert transfer.before[0].capture == {"account_id": "accountId"}
    assert transfer.payload == {
        "fromAccountId": "{{account_id}}",
        "amount": 1,
        "legs": [{"quantity": 1}],
    }


@pytest.mark.parametrize(
    ("source", "size"),
    [
        ("import sqlalchemy\ne = create_engine(url)", 15),
        ("import sqlalchemy\ne = create_engine(url, pool_size=3, max_overflow=0)", 3),
        ("import asyncpg\np = asyncpg.create_pool(url, max_size=4)", 4),
        ("import asyncpg\np = asyncpg.create_pool(url, max_size=int(os.getenv('N', 4)))", 1),
    ],
)
def test_a_size_fixed_in_the_code_is_declared(tmp_path, source, size):
    assert drafted(tmp_path, {"db.py": source})[1].service.pool_size == size


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"manage.py": "import django"}, "manage.py runserver --noreload {{port}}"),
        ({"web.py": "def make():\n    app = Flask(__name__)"}, "flask --app web:make run"),
        (
            {"src/a/b.py": "def make():\n    app = FastAPI()"},
            "uvicorn a.b:make --factory --app-dir",
        ),
        ({"a.py": "app = FastAPI()", ".venv/bin/python": ""}, '".venv/bin/uvicorn a:app'),
        ({"a.py": "app = FastAPI()", "uv.lock": ""}, '"uv run uvicorn a:app'),
        ({"pom.xml": "spring-boot"}, 'HIKARI_MAXIMUMPOOLSIZE = "{{pool_size}}"'),
        ({"package.json": '{"@prisma/client": 6'}, "?connection_limit={{pool_size}}"),
        ({"go.mod": "jackc/pgx/v5", "cmd/s/m.go": "func main() { pgxpool.New("}, "go run ./cmd/s"),
        ({"a.js": "app.listen(3000)"}, "CHECK: make the service listen on $PORT"),
        ({"a.js": "app.put('/cars/:id', save)"}, "CHECK: this needs an existing car"),
        ({"a.py": FLASK_ROUTE % "request.json['sku']"}, 'json = { sku = "{{unique}}" }'),
        ({"a.py": FLASK_ROUTE % "request.get_json()"}, "CHECK: fill in the body"),
        ({"broken.py": "def ("}, "CHECK: the command that serves"),
        ({}, "CHECK: the service must take its database from here"),
    ],
)
def test_other_projects(tmp_path, files, expected):
    assert expected in drafted(tmp_path, files)[0].text


def test_init_points_at_its_guesses_and_overwrites_nothing(tmp_path, monkeypatch, capsys):
    folder = tmp_path / "my café"
    folder.mkdir()
    monkeypatch.chdir(folder)
    assert main(["init"]) == 0
    config = folder / "poolproof.toml"
    assert "check line 4: the command" in capsys.readouterr().out
    assert config.read_text().splitlines()[3].startswith("# CHECK: the command")

    config.write_text("mine")
    assert main(["init"]) == 2
    assert "poolproof.toml exists" in capsys.readouterr().err
    assert main(["init", "--print"]) == 0
    assert "[service]" in capsys.readouterr().out
    assert config.read_text() == "mine"


def test_the_published_schema_is_current(capsys):
    assert main(["init", "--schema"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["required"] == ["service", "bystander", "operation"]
    published = json.loads((ROOT / "docs/poolproof.schema.json").read_text())
    assert printed == published, "run: poolproof init --schema > docs/poolproof.schema.json"


def test_a_go_project_with_a_table_of_options(tmp_path):
    files = {
        "go.mod": "module feeds\nrequire github.com/lib/pq v1.10.9",
        "main.go": 'var options = map[string]int{"DATABASE_URL": 0, "DATABASE_MAX_CONNS": 20}',
        "testdb.go": 'var url = os.Getenv("TEST_DATABASE_URL")',
    }
    _, config = drafted(tmp_path, files)
    assert config.service.env == {
        "DATABASE_URL": "{{database.url}}",
        "DATABASE_MAX_CONNS": "{{pool_size}}",
    }
