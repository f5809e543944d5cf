import asyncio
import contextlib

import aiohttp
import pytest
from aiohttp import test_utils, web

from poolproof.config.providers import Provider
from poolproof.stack.ports import reserve_port
from poolproof.taps.journal import Journal, Trap
from poolproof.taps.provider import HeldCall, ProviderStub

ROUTES = [
    {
        "request": "POST /charges",
        "json": {"id": "ch_{{unique}}", "order": "{{request.json.order}}"},
        "effect": "json.order",
        "webhook": {"request": "POST /hooks", "json": {"charge": "{{reply.id}}"}},
    },
    {"request": "GET /charges", "lookup": "query.order"},
    {"request": "POST /charges/{id}/refunds", "effect": "params.id", "ledger": "refunds"},
    {"request": "POST /forms", "effect": 'form."metadata[order]"', "status": 201},
    {"request": "POST /busy", "effect": "json.order", "status": 429},
    {
        "request": "GET /echo/:word",
        "body": "{{request.params.word}}",
        "headers": {"X-Word": "{{request.params.word}}"},
    },
    {"request": "GET /files/*?kind=pdf", "json": {"token": "{{token}}"}},
]


class Payments:
    def __init__(self, stub, port, session):
        self.stub, self.port, self._session = stub, port, session

    async def call(self, line, **options):
        method, path = line.split()
        url = f"http://127.0.0.1:{self.port}{path}"
        async with self._session.request(method, url, **options) as reply:
            await reply.read()
            return reply

    def charge(self, order=7, key="k", path="/charges"):
        headers = {"Idempotency-Key": key} if key else {}
        call = self.call(f"POST {path}", json={"order": order}, headers=headers)
        return asyncio.ensure_future(call)

    async def held(self):
        self.stub.traps.append(trap := Trap(lambda _: True))
        reply = self.charge()
        assert await self.stub.journal.until(lambda: trap.caught, 30)
        return trap.caught[0], reply

    @property
    def charged(self):
        return self.stub.ledger.counts("payments")


@contextlib.asynccontextmanager
async def serving(**settings):
    provider = Provider.model_validate({"routes": ROUTES, **settings})
    with contextlib.closing(ProviderStub(Journal(), {"payments": provider}, "127.0.0.1")) as stub:
        async with aiohttp.ClientSession() as session:
            yield Payments(stub, await stub.listen("payments", "service"), session)


@pytest.fixture
async def payments():
    async with serving() as payments:
        yield payments


async def test_an_effect_is_entered_looked_up_and_queued_for_its_webhook(payments):
    charges = [await (await payments.charge(key=None)).json() for _ in range(2)]
    assert charges[0]["order"] == 7 and charges[0]["id"] != charges[1]["id"]
    assert payments.charged == {"7": 2}
    assert await (await payments.call("GET /charges?order=7")).json() == {"data": charges}
    assert await (await payments.call("GET /charges?order=8")).json() == {"data": []}
    assert [hook.values["reply"] for hook in payments.stub.ledger.webhooks] == charges
    assert [call.took_effect for call in payments.stub.journal.history.calls] == [1, 1, 0, 0]


async def test_a_key_replays_its_reply_until_it_expires(payments):
    first, again = await payments.charge(), await payments.charge()
    assert await first.json() == await again.json()
    assert [reply.headers.get("Idempotent-Replayed") for reply in (first, again)] == [None, "true"]
    assert (payments.charged, len(payments.stub.ledger.webhooks)) == ({"7": 1}, 1)
    payments.stub.ledger.expire_keys()
    await payments.charge()
    assert payments.charged == {"7": 2}


@pytest.mark.parametrize("change", [{"order": 8}, {"path": "/busy"}, {"path": "/charges?a=1"}])
async def test_a_key_is_refused_for_another_request(payments, change):
    await payments.charge()
    reply = await payments.charge(**change)
    assert (reply.status, (await reply.json())["error"]["type"]) == (400, "idempotency_error")
    assert payments.charged == {"7": 1}


@pytest.mark.parametrize("effect", [False, True])
async def test_a_key_is_in_use_until_its_caller_leaves(payments, effect):
    held, first = await payments.held()
    if effect:
        await held.take_effect()
    assert (await payments.charge()).status == 409
    first.cancel()
    assert await payments.stub.journal.until(lambda: held.call.done, 30)
    reply = await payments.charge()
    assert (reply.status, "Idempotent-Replayed" in reply.headers) == (200, effect)
    assert (payments.charged, held.call.status) == ({"7": 1}, None)


@pytest.mark.parametrize(
    ("status", "effect", "retried", "charged"),
    [
        (402, False, 402, {}),
        (429, False, 200, {"7": 1}),
        (429, True, 200, {"7": 1}),
        (500, False, 200, {"7": 1}),
        (500, True, 500, {"7": 1}),
    ],
)
async def test_a_failure_is_stored_once_execution_began(payments, status, effect, retried, charged):
    held, first = await payments.held()
    if effect:
        await held.take_effect()
    held.fail(status)
    assert (await first).status == status
    assert ((await payments.charge()).status, payments.charged) == (retried, charged)


async def test_a_routes_own_refusal_is_neither_stored_nor_an_effect(payments):
    assert (await payments.charge(path="/busy")).status == 429
    assert (await payments.charge()).status == 200
    assert payments.charged == {"7": 1}


async def test_a_replay_outranks_an_injected_status(payments):
    await payments.charge()
    held, reply = await payments.held()
    held.fail(500)
    assert (await reply).status == 200


@pytest.mark.parametrize("fault", [HeldCall.reset, HeldCall.garble])
async def test_a_reply_that_was_lost_or_garbled_is_replayed_whole(payments, fault):
    held, first = await payments.held()
    held.take_effect()
    fault(held)
    with pytest.raises((aiohttp.ClientError, ValueError)):
        await (await first).json()
    assert (await (await payments.charge()).json())["order"] == 7
    assert payments.charged == {"7": 1}


async def test_path_parameters_forms_and_ledgers(payments):
    await payments.call("POST /charges/ch%2F1/refunds/")
    assert (await payments.call("POST /forms", data={"metadata[order]": "a b"})).status == 201
    assert payments.stub.ledger.entries == [("refunds", "ch/1"), ("payments", "a b")]
    echo = await payments.call("GET /echo/a%0D%0Ab:%7B%7Bunique%7D%7D")
    assert (await echo.text(), echo.headers["X-Word"]) == ("a\r\nb:{{unique}}", "a  b:{{unique}}")
    assert not payments.stub.problems


async def test_what_the_config_does_not_provide_for_is_noted(payments):
    assert (await payments.call("GET /files/a/42?kind=png")).status == 404
    assert (await payments.call("GET /files/a/42?kind=pdf")).status == 500
    await payments.call("POST /charges", json={"other": 1})
    assert sorted(payments.stub.problems) == [
        'effect = "json.order" finds nothing in POST /charges',
        "no route of providers.payments matches GET /files/a/*",
        "the reply to GET /files/*?kind=pdf needs 'token', which has no value yet",
    ]


@pytest.mark.parametrize(
    "headers",
    [
        "Expect: 100-continue",
        "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA",  # Java's
    ],
)
async def test_a_body_that_follows_its_headers_later(payments, headers):
    reader, writer = await asyncio.open_connection("127.0.0.1", payments.port)
    with contextlib.closing(writer):
        for order in (7, 8):
            head = f"POST /charges HTTP/1.1\r\nHost: a\r\n{headers}\r\nContent-Length: 11\r\n\r\n"
            writer.write(head.encode())
            if "Expect" in headers:
                assert b" 100 " in await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 5)
            await payments.call("GET /charges")  # so that the headers are read alone
            writer.write(b'{"order":%d}' % order)
            assert b" 200 " in await asyncio.wait_for(reader.readuntil(b"}"), 5)
    assert payments.charged == {"7": 1, "8": 1}


async def test_the_users_mock_answers_and_the_faults_and_the_ledger_stay():
    seen = []

    async def mock(request):
        seen.append((request.raw_path, request.headers["Idempotency-Key"], await request.json()))
        return web.json_response({"id": "theirs"}, status=201, headers={"X-Mock": "yes"})

    async with (
        test_utils.RawTestServer(mock) as server,
        serving(forward=str(server.make_url("/base/"))) as payments,
    ):
        held, first = await payments.held()
        held.fail(429)
        assert ((await first).status, seen) == (429, [])
        reply = await payments.charge(path="/charges?q=a%2Fb")
        assert (reply.status, reply.headers["X-Mock"]) == (201, "yes")
        assert seen == [("/base/charges?q=a/b", "k", {"order": 7})]
        assert payments.stub.ledger.matches("payments", "7") == [{"id": "theirs"}]


async def test_a_mock_that_is_not_there_is_noted():
    with reserve_port() as port:
        async with serving(forward=f"http://127.0.0.1:{port}") as payments:
            assert (await payments.charge()).status == 502
            assert payments.stub.problems == {"providers.payments.forward: the mock did not answer"}
            assert not payments.charged and not payments.stub.ledger.keys
