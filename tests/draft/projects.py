"""Small projects laid out as people lay them out, and a way to draft a config for one."""

import json
from textwrap import dedent

from poolproof.config.reading import read_config
from poolproof.draft.document import draft_config

FASTAPI = {
    "requirements.txt": "fastapi\nsqlalchemy[asyncio]\nasyncpg\n",
    "alembic.ini": "",
    ".env": "REAL_KEY=sk_live_abcdefghijklmnop\n",
    "app/settings.py": """
        class Settings(BaseSettings):
            model_config = SettingsConfigDict(env_prefix="SHOP_")
            database_url: str
            db_pool_size: int = 5
            db_max_overflow: int = 10
            payments_url: str = "https://pay.example.com"
            payments_api_key: str
            redis_url: str = "redis://cache"
            api_prefix: str = "/api/v1"
    """,
    "app/main.py": """
        from app.routers import orders
        from app.routers.products import router as products

        engine = create_async_engine(settings.database_url, pool_size=settings.db_pool_size)
        api = FastAPI()
        api.include_router(orders.router, prefix=settings.api_prefix)
        api.include_router(products, prefix=settings.api_prefix)

        @api.get("/health")
        def health():
            return {"ok": True}
    """,
    "app/routers/products.py": """
        router = APIRouter(prefix="/products")

        class Size(str, Enum):
            small = "S"

        class ProductIn(BaseModel):
            name: str = Field(min_length=15)
            price: int = Field(gt=99)
            size: Size
            note: str | None = None

        @router.post("", status_code=201)
        async def create_product(product: ProductIn, db: Session = Depends(get_db)):
            return {"product_id": await db.add(product)}

        @router.get("")
        async def list_products(db: Db):
            return await db.all()

        @router.get("/{product_id}")
        async def product(product_id: int, db: Db):
            return await db.get(product_id)
    """,
    "app/routers/orders.py": """
        router = APIRouter(prefix="/orders")

        class Line(BaseModel):
            product_id: int

        class OrderIn(BaseModel):
            email: EmailStr
            lines: list[Line]

        @router.post("/")
        async def create_order(order: OrderIn, db: Db):
            return await db.add(order)

        @router.post("/{order_id}/pay")
        async def pay(order_id: UUID, db: Db, idempotency_key: Annotated[str, Header()]):
            await client.post(f"{settings.payments_url}/v1/charges", json={})
    """,
    "tests/test_app.py": "app = FastAPI()\nos.environ['ONLY_IN_TESTS_URL']",
}
EXPRESS = {
    "package.json": json.dumps(
        {"scripts": {"start": "node src/index.js"}, "dependencies": {"express": "5", "pg": "8"}}
    ),
    "migrations/10_index.sql": "create index on accounts (name);",
    "migrations/2_accounts.sql": "create table accounts (id serial, name text);",
    "migrations/2_accounts.down.sql": "drop table accounts;",
    "node_modules/x/index.js": "app.post('/not-ours', () => pool.query(process.env.OTHER_URL))",
    "src/index.js": """
        const bank = require('./routes/bank');
        const { PORT = 3000, PG_URL } = process.env;
        const pool = new Pool({ connectionString: PG_URL, max: Number(process.env.SLOTS) });
        app.get('/healthz', (req, res) => res.json({ ok: true }));
        app.use('/api', bank);
        app.listen(PORT);
    """,
    "src/routes/bank.js": """
        router.get('/accounts/:id', async (req, res) => res.json(await pool.query('select 1')));
        router.post('/accounts', createAccount);
        router.post('/transfers', async (req, res) => {
          const { fromAccountId, amount, memo = '', legs } = req.body;
          for (const leg of legs) await pool.query('insert', [leg.quantity]);
          await fetch(`${process.env.FRAUD_API_URL}/checks`, { method: 'POST' });
        });
        async function createAccount(req, res) {
          const { rows } = await pool.query('insert into accounts', [req.body.name]);
          res.status(201).json({ accountId: rows[0].id });
        }
    """,
}


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text))


def drafted(folder, files=None, source=None):
    """The draft, and the config that poolproof reads from it."""
    lay_out(folder, files or {})
    draft = draft_config(folder, source)
    (folder / "poolproof.toml").write_text(draft.text, "utf-8")
    return draft, read_config(folder / "poolproof.toml")


def operations(config):
    return {operation.name: operation for operation in config.operations}
