"""The pools that services use, and how each one is sized."""

import re
from typing import NamedTuple

from poolproof.draft.project import Project


class Pool(NamedTuple):
    name: str
    package: str
    sized_by: str  # what to write in the service, with N for the size
    timeout: str
    setting: str = ""  # a pattern for the name of the size in source code
    usual_size: int | None = None


# Libraries that wrap another come before it.
POOLS = [
    Pool("HikariCP", "spring-boot", "maximumPoolSize", "connectionTimeout, 30 s unless set"),
    Pool("Rails", "rails", "pool: N", "checkout_timeout, 5 s unless set"),
    Pool(
        "Django",
        "django",
        'OPTIONS["pool"] = {"min_size": 1, "max_size": N}, with CONN_MAX_AGE = 0',
        '"timeout", 30 s unless set',
        "max_size",
    ),
    *(
        Pool(
            "SQLAlchemy",
            package,
            "pool_size=N, max_overflow=0",
            "pool_timeout, 30 s unless set",
            "pool_size",
            5,
        )
        for package in ("sqlalchemy", "sqlmodel")
    ),
    Pool(
        "asyncpg",
        "asyncpg",
        "min_size=1, max_size=N",
        "acquire(timeout=), none unless set",
        "max_size",
        10,
    ),
    *(
        Pool(
            "psycopg_pool",
            package,
            "min_size=1, max_size=N",
            "timeout, 30 s unless set",
            "max_size",
            4,
        )
        for package in ("psycopg_pool", "psycopg")
    ),
    Pool(
        "Prisma",
        "@prisma/adapter-pg",
        "max: N",
        "connectionTimeoutMillis, none unless set",
        "max",
        10,
    ),
    Pool("Prisma 6", "@prisma/client", "connection_limit=N", "pool_timeout, 10 s unless set"),
    Pool("TypeORM", "typeorm", "poolSize: N", "connectTimeoutMS, none unless set", "poolSize", 10),
    Pool("Sequelize", "sequelize", "pool: { max: N }", "pool.acquire, 60 s unless set", "max", 5),
    Pool(
        "knex",
        "knex",
        "pool: { min: 0, max: N }",
        "acquireConnectionTimeout, 60 s unless set",
        "max",
        10,
    ),
    Pool("node-postgres", '"pg"', "max: N", "connectionTimeoutMillis, none unless set", "max", 10),
    Pool("pgxpool", "jackc/pgx", "pool_max_conns=N", "the context's deadline"),
    Pool("database/sql", "lib/pq", "SetMaxOpenConns(N)", "the context's deadline"),
]
_MAKES_A_POOL = re.compile(r"Pool\(|_pool\(|_engine\(|\bpool\b\W{1,4}\{|DataSource\(|PrismaPg\(")
_OPTIONS_LENGTH = 600


def find_pool(project: Project) -> Pool | None:
    for pool in POOLS:
        if project.depends_on(pool.package):
            if pool.name == "pgxpool" and not project.mentions(r"pgxpool\.New\("):
                return POOLS[-1]
            return pool
    return None


def options(project: Project) -> str:
    """The source text just after each place where a pool is made."""
    return "\n".join(
        match.string[match.start() : match.end() + _OPTIONS_LENGTH]
        for _, match in project.search(_MAKES_A_POOL.pattern)
    )


def fixed_size(pool: Pool, options: str, overflow_is_set: bool) -> int | None:
    """The capacity of a pool whose size no environment variable sets."""

    def written(setting: str) -> int | None:
        match = re.search(rf"\b{setting}[\"']?\s*[=:]\s*(\d{{1,4}})\b", options)
        return int(match[1]) if setting and match else None

    size = written(pool.setting) or pool.usual_size
    if size and pool.name == "SQLAlchemy" and not overflow_is_set:
        overflow = written("max_overflow")
        return size + (10 if overflow is None else overflow)
    return size
