"""Passing a provider call on to the user's own mock."""

from collections.abc import Mapping

import aiohttp
from aiohttp import web
from yarl import URL

from poolproof.taps.ledger import Reply

# These describe one hop, or a coding of the body that aiohttp has undone.
_NOT_RELAYED = {
    *("host", "connection", "keep-alive", "expect", "upgrade", "http2-settings"),
    *("content-length", "transfer-encoding", "content-encoding", "accept-encoding"),
}


def _relayed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name.lower() not in _NOT_RELAYED}


async def relay(base: str, request: web.BaseRequest, body: bytes) -> Reply | None:
    """The mock's reply, or None if it gave none."""
    try:
        async with aiohttp.request(
            request.method,
            URL(base.rstrip("/") + request.rel_url.raw_path_qs, encoded=True),
            data=body or None,
            headers=_relayed(request.headers),
            allow_redirects=False,
        ) as response:
            return Reply(response.status, await response.read(), _relayed(response.headers))
    except aiohttp.ClientError, TimeoutError:
        return None
