"""Requests from the config, over the transport of Locust's FastHttpUser.

FastHttpUser itself resends a GET whose connection closed, which would hide a failure and make the
totals differ from the service's. Here each request is sent once.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, urlsplit

import gevent
from geventhttpclient import HTTPClient
from geventhttpclient.response import HTTPParseError, HTTPSocketPoolResponse

from poolproof.config.request import Request
from poolproof.errors import SetupError
from poolproof.taps import requests

BLOCK = 65_536
URL_SAFE = "/?:@!$&'()*+,;=%[]"


class Client:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float, most: int) -> None:
        parts = urlsplit(url)
        self._prefix, self._headers, self._timeout = parts.path.rstrip("/"), headers, timeout
        self._defaults = {"Host": parts.netloc, "Accept": "*/*", "User-Agent": "poolproof"}
        self._pool = HTTPClient.from_url(
            url, concurrency=most, insecure=True, connection_timeout=None, network_timeout=None
        )._connection_pool

    def send(self, request: Request, values: dict[str, Any], cookies: dict[str, str]) -> str:
        """Return why the request failed, or "". What it captures joins `values` and `cookies`."""
        try:
            prepared = requests.prepare(request, self._headers, values)
            with gevent.Timeout(self._timeout, TimeoutError):
                status, body = self._exchange(request, prepared, cookies)
        except TimeoutError:
            return "no reply in time"
        except ConnectionRefusedError:
            return "connection refused"
        except OSError, HTTPParseError:
            return "connection lost"
        except SetupError:
            return "a captured value does not fit in a header"
        if not request.accepts(status):
            return f"status {status}"
        problem, captured = requests.judge(request, prepared, body)
        values |= captured
        return problem

    def _exchange(
        self, request: Request, prepared: requests.Prepared, cookies: dict[str, str]
    ) -> tuple[int, bytes]:
        method, body, headers = request.method, prepared.body or b"", dict(self._defaults)
        if cookies:
            headers["Cookie"] = "; ".join(f"{name}={value}" for name, value in cookies.items())
        headers |= prepared.headers
        if body or method not in ("GET", "HEAD"):
            headers["Content-Length"] = str(len(body))
        path = quote(self._prefix + prepared.path, URL_SAFE)
        lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
        connection = self._pool.get_socket()
        try:
            connection.sendall(f"{method} {path} HTTP/1.1\r\n{lines}\r\n".encode() + body)
        except BaseException:
            self._pool.release_socket(connection)
            raise
        reply = HTTPSocketPoolResponse(connection, self._pool, block_size=BLOCK, method=method)
        for name, value in reply.items():
            if name.lower() == "set-cookie":
                key, _, content = value.partition(";")[0].partition("=")
                cookies[key.strip()] = content
        if prepared.expect or request.capture:
            return reply.get_code(), bytes(reply.read())
        while reply.read(BLOCK):
            pass
        return reply.get_code(), b""
