import asyncio
import contextlib
import json

import pytest
from aiohttp import test_utils, web

from poolproof.config.request import Request
from poolproof.errors import SetupError
from poolproof.stack.ports import reserve_port
from poolproof.taps import driver as driver_module
from poolproof.taps.driver import KEPT_BYTES, Driver
from poolproof.taps.journal import Journal
from support.servers import until


class Service:
    """Notes each request, and answers as its path says."""

    def __init__(self):
        self.requests, self.bodies, self.left, self.written = [], [], 0, 0
        self.driver = None

    def send(self, line, values=(), timeout=30, slow_reader=False, **settings):
        request = Request.model_validate({"request": line, **settings})
        return self.driver.send(request, "operation", dict(values), timeout, slow_reader)

    async def handle(self, request):
        self.bodies.append(await request.read())
        self.requests.append(request)
        try:
            match request.path:
                case "/drop":
                    request.transport.abort()
                case "/wait":
                    await asyncio.Event().wait()
                case "/endless":
                    await (response := web.StreamResponse()).prepare(request)
                    while True:
                        await response.write(bytes(KEPT_BYTES))
                        self.written += KEPT_BYTES
                        await asyncio.sleep(0)
                case "/login":
                    cookie = "session=a/b+c==; Secure; HttpOnly; Path=/"
                    return web.Response(status=302, headers={"Set-Cookie": cookie, "Location": "/"})
                case "/large":
                    return web.json_response(["x" * 4 * KEPT_BYTES] * 40)
        except asyncio.CancelledError, ConnectionError:
            self.left += 1
            raise
        return web.Response(body=self.bodies[-1])


@pytest.fixture
async def service():
    service = Service()
    async with test_utils.RawTestServer(service.handle) as server:
        headers = {"Authorization": "Bearer {{token}}"}
        service.driver = Driver(Journal(), str(server.make_url("/")), headers)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(service.driver.close)
            yield service


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
async def test_a_dropped_request_is_never_sent_again(service, method):
    assert (await service.send("GET /")).ok
    assert (await service.send(f"{method} /drop")).ending == "dropped"
    assert len(service.requests) == 2


async def test_nobody_listening(service):
    with reserve_port() as port:
        service.driver.url = f"http://127.0.0.1:{port}"
        assert (await service.send("GET /")).ending == "refused"


async def test_hanging_up_reaches_the_service(service):
    flight = service.send("GET /wait")
    await until(lambda: service.requests)
    flight.hang_up()
    exchange = await flight
    await until(lambda: service.left and flight.done)
    assert (exchange.ending, exchange.ok, service.driver.flights) == ("hung-up", False, set())


async def test_a_slow_reader_holds_the_service_back_until_it_reads(service):
    flight = service.send("GET /endless", slow_reader=True)
    await until(lambda: flight.exchange.size)
    transport = service.requests[0].transport
    await until(lambda: transport.get_write_buffer_size() > KEPT_BYTES)
    stuck_at = service.written
    assert flight.exchange.size <= 8 * KEPT_BYTES
    flight.reading.set()
    await until(lambda: flight.exchange.size > 2 * stuck_at)


async def test_an_endless_reply_ends_at_the_time_limit(service):
    exchange = await service.send("GET /endless", timeout=0.2)
    assert (exchange.ending, exchange.ok, exchange.body) == ("timeout", False, b"")


async def test_only_the_start_of_a_large_reply_is_kept(service, monkeypatch):
    exchange = await service.send("GET /large", expect="length(@) == `40`")
    assert exchange.ok and len(exchange.body) == KEPT_BYTES < exchange.size
    monkeypatch.setattr(driver_module, "MAX_JSON_BYTES", 1_000_000)
    exchange = await service.send("GET /large", expect="length(@) == `40`")
    assert (exchange.ok, exchange.problem) == (False, "the reply is over 1 MB, too large to check")


async def test_cookies_go_back_as_they_came_and_redirects_are_not_followed(service):
    assert not (await service.send("POST /login")).ok
    assert (await service.send("POST /login", status=302)).ok
    assert [r.headers.get("Cookie") for r in service.requests] == [None, "session=a/b+c=="]


@pytest.mark.parametrize(
    ("line", "value", "sent"),
    [
        (
            "GET /a/{{v}}/b?q={{v}}",
            "x/y?z&#é %",
            "/a/{0}/b?q={0}".format("x%2Fy%3Fz%26%23%C3%A9%20%25"),
        ),
        ("GET /a/{{v}}/b", "..", "/a/%2E%2E/b"),
        ("GET /a/{{v}}", "{{unique}}", "/a/%7B%7Bunique%7D%7D"),
        ("GET /a/{{v}}?ids[]=1&q=é é%20#top", 7, "/a/7?ids[]=1&q=%C3%A9%20%C3%A9%20"),
        ("GET {{v}}/pay", "http://127.0.0.1:1/orders/a%2Fb", "/orders/a%2Fb/pay"),
        ("GET {{v}}", "//127.0.0.1:1//a?b=c", "/a?b=c"),
    ],
)
async def test_values_stay_text_in_paths(service, line, value, sent):
    assert (await service.send(line, {"v": value})).ok
    assert service.requests[0].raw_path == sent


@pytest.mark.filterwarnings("ignore:deprecated string literal")
async def test_values_stay_text_in_bodies_and_expectations(service):
    values = {"v": "a'\"&b=\n{{unique}}", "n": 7}
    payload = {"v": "{{v}}", "n": "{{n}}", "both": "{{n}}{{v}}", "u": ["{{unique}}"] * 2}
    expect = "v == '{{v}}' && n == `{{n}}` && u[0] == u[1]"
    exchange = await service.send(
        "POST /", values, json=payload, expect=expect, capture={"b": "both"}
    )
    assert exchange.captured == {"b": "7" + values["v"]}
    await service.send("POST /", values, form={"v": "{{v}}"})
    assert service.bodies[1] == b"v=a%27%22%26b%3D%0A%7B%7Bunique%7D%7D"


async def test_a_common_header_waits_for_its_value_which_stays_text(service):
    await service.send("GET /")
    await service.send("GET /", {"token": "t"})
    await service.send("GET /", {"token": "t"}, auth="ann:p:w")
    sent = [request.headers.get("Authorization") for request in service.requests]
    assert sent == [None, "Bearer t", "Basic YW5uOnA6dw=="]
    for token in ("t\r\nX-Admin: yes", "t\0"):
        with pytest.raises(SetupError, match="header Authorization has a line break"):
            service.send("GET /", {"token": token})


@pytest.mark.parametrize(
    ("reply", "settings", "problem"),
    [
        ({"errors": []}, {"expect": "errors == null"}, "`errors == null` is not true of the reply"),
        ({"n": "a"}, {"expect": "n > `1`"}, "`expect` or `capture` does not fit the reply"),
        ({}, {"capture": {"order": "id"}}, "the reply has no `id` to capture"),
        (None, {"expect": "ok"}, "the reply is not JSON"),
    ],
)
async def test_a_200_that_is_no_success(service, reply, settings, problem):
    body = "<html>" if reply is None else json.dumps(reply)
    exchange = await service.send("POST /", body=body, **settings)
    assert (exchange.status, exchange.ok, exchange.problem) == (200, False, problem)
