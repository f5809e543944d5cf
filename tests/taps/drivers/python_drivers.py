"""asyncpg, psycopg2, psycopg or psycopg-pipeline, as named by the argument. See README.md."""

import asyncio
import contextlib
import ssl
import sys
import threading
from concurrent.futures import ThreadPoolExecutor


class Psycopg:
    connection = None

    def open(self, **options):
        import psycopg

        return psycopg.connect(**options)

    def connect(self, host, port, user, password, database, ca):
        if self.connection:
            self.connection.close()
        tls = {"sslmode": "verify-full", "sslrootcert": ca} if ca != "-" else {}
        self.connection = self.open(
            host=host, port=port, user=user, password=password, dbname=database, **tls
        )
        self.connection.autocommit = True

    def run(self, sql, values=None):
        cursor = self.connection.cursor()
        cursor.execute(sql, values)
        return cursor.fetchone()[0] if cursor.description else None

    def bind(self, sql, number):
        return self.run(sql.replace("$1", "%s"), [int(number)])

    def batch(self, sql):
        self.connection.cursor().executemany(sql.replace("$1", "%s"), [[1], [2], [3]])

    def begin(self):
        self.connection.autocommit = False

    def commit(self):
        self.connection.commit()
        self.connection.autocommit = True

    def rollback(self):
        self.connection.rollback()
        self.connection.autocommit = True

    def cancel(self):
        self.connection.cancel_safe()


class Psycopg2(Psycopg):
    def open(self, **options):
        import psycopg2

        return psycopg2.connect(**options)

    def cancel(self):
        self.connection.cancel()


class PsycopgPipeline(Psycopg):
    def run(self, sql, values=None):
        with self.connection.pipeline():
            cursors = [self.connection.execute(part, values) for part in sql.split(";")]
        return cursors[-1].fetchone()[0] if cursors[-1].description else None

    def commit(self):
        with self.connection.pipeline():
            self.connection.commit()
        self.connection.autocommit = True


class Asyncpg:
    connection = None

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self.starting = threading.Lock()  # the statement can be running before its future is kept
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    def wait(self, work):
        with self.starting:
            self.future = asyncio.run_coroutine_threadsafe(work, self.loop)
        return self.future.result()

    def connect(self, host, port, user, password, database, ca):
        import asyncpg

        if self.connection:
            self.loop.call_soon_threadsafe(self.connection.terminate)
        tls = ca != "-" and ssl.create_default_context(cafile=ca)
        url = f"postgresql://{host}:{port}/{database}"
        self.connection = self.wait(asyncpg.connect(url, user=user, password=password, ssl=tls))

    def run(self, sql):
        self.wait(self.connection.execute(sql))

    def bind(self, sql, number):
        return self.wait(self.connection.fetchval(sql, int(number)))

    def batch(self, sql):
        self.wait(self.connection.executemany(sql, [[1], [2], [3]]))

    def begin(self):
        self.run("begin")

    def commit(self):
        self.run("commit")

    def rollback(self):
        self.run("rollback")

    def cancel(self):
        with self.starting:
            self.future.cancel()


def answer(command, *arguments):
    try:
        value = command(*arguments)
        print("ok", "-" if value is None else value, sep="\t", flush=True)
    except Exception as error:
        state = getattr(error, "sqlstate", None) or getattr(error, "pgcode", None)
        print("error", state or "-", type(error).__name__, sep="\t", flush=True)


if __name__ == "__main__":
    kinds = {"asyncpg": Asyncpg, "psycopg2": Psycopg2, "psycopg": Psycopg}
    driver, worker = kinds.get(sys.argv[1], PsycopgPipeline)(), ThreadPoolExecutor(1)
    for line in sys.stdin:
        name, *arguments = line.rstrip("\n").split("\t")
        if name == "cancel":
            with contextlib.suppress(Exception):
                driver.cancel()
        else:
            worker.submit(answer, getattr(driver, name), *arguments)
