"""Turn endpoints into a bystander, and into operations that make the rows they need."""

import re
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import quote

from poolproof.config.placeholders import as_text
from poolproof.config.request import METHODS
from poolproof.draft.endpoint import PARAMETER, Endpoint
from poolproof.draft.samples import snake

_PLUMBING = re.compile(
    r"(?i)/_*(health\w*|ready\w*|readiness|live(z|ness)?|ping|metrics|version|docs|openapi\S*"
    r"|actuator.*)(/\w*)?$|^/status$"
)
_SIGN_IN = re.compile(r"(?i)/(log-?in|log-?out|sign-?in|sign-?out|(access-)?token|refresh)/?$")
_ABSENT = {"1": 999_999_999, "{{uuid}}": "00000000-0000-4000-8000-000000000001"}
_MAX_CHAIN = 4
Request = dict[str, Any]


class Operation(NamedTuple):
    table: Request
    doubt: str | None


class Requests:
    def __init__(self, endpoints: list[Endpoint], seeded: bool) -> None:
        self.seeded = seeded
        self._presumed: list[str] = []  # rows that the request in hand needs, and nothing makes
        self.endpoints = [endpoint for endpoint in endpoints if endpoint.method in METHODS]
        self.useful = [
            endpoint
            for endpoint in self.endpoints
            if endpoint.uses_database is not False
            and not _PLUMBING.search(endpoint.path)
            and not _SIGN_IN.search(endpoint.path)
            and (endpoint.path != "/" or endpoint.uses_database or endpoint.method != "GET")
        ]
        self.creators = [endpoint for endpoint in self.useful if endpoint.method == "POST"]
        reads = [endpoint for endpoint in self.useful if endpoint.method == "GET"]
        reads = reads or [e for e in self.endpoints if e.method == "GET" and e.uses_database]
        self.read = min(reads, key=self._unfit_as_bystander, default=None)

    def bystander(self) -> Request | None:
        if not self.read:
            return None
        # A row that is not there needs the pool just as much, and no operation can change it.
        absent = {
            name: _ABSENT.get(
                str(self.read.parameters.get(name) or 1), self.read.parameters.get(name)
            )
            for name in PARAMETER.findall(self.read.path)
        }
        request = self._request(replace(self.read, parameters=absent), None)
        return request | ({"status": [200, 404]} if absent else {})

    def health(self) -> str | None:
        paths = [e.path for e in self.endpoints if e.uses_database is False and e.method == "GET"]
        return next((f"GET {_quoted(path)}" for path in paths if _PLUMBING.search(path)), None)

    def login(self) -> Request | None:
        """The sign-in request, if any operation seems to need one."""
        if not any(endpoint.needs_login for endpoint in self.useful):
            return None
        for endpoint in self.endpoints:
            if (
                endpoint.method == "POST"
                and _SIGN_IN.search(endpoint.path)
                and "out" not in endpoint.path
            ):
                tokens = [name for name in endpoint.reply_fields if "token" in name.lower()]
                capture = {"token": _expression(next(iter(tokens), "access_token"))}
                return self._request(endpoint, None) | {"capture": capture}
        return {"request": "POST /login", "capture": {"token": "access_token"}}

    def operations(self) -> list[Operation]:
        """Writes first: they hold the transactions."""
        chosen = [endpoint for endpoint in self.useful if endpoint is not self.read] or self.useful
        operations, taken = [], set()
        for endpoint in sorted(chosen, key=lambda endpoint: endpoint.method == "GET"):
            name = stem = _name(endpoint)
            for number in range(2, len(chosen) + 2):
                if name not in taken:
                    break
                name = f"{stem}-{number}"
            taken.add(name)
            before: dict[str, Request] = {}
            self._presumed = []
            request = self._request(endpoint, before, (endpoint,))
            doubt = endpoint.doubt
            if self._presumed and not self.seeded and not doubt:
                doubt = f"this needs an existing {self._presumed[0]}: seed one, or use `before`"
            table = {"name": name, **({"before": list(before.values())} if before else {})}
            operations.append(Operation(table | request, doubt))
        return operations

    def _unfit_as_bystander(self, endpoint: Endpoint) -> tuple[bool | int, ...]:
        # A list that the operations add to would get slower as the run goes on.
        grows = any(creator.path == endpoint.path for creator in self.creators)
        depth = len(PARAMETER.findall(endpoint.path)) + len(endpoint.query)
        return endpoint.needs_login, grows, not endpoint.uses_database, depth, len(endpoint.path)

    def _request(
        self,
        endpoint: Endpoint,
        before: dict[str, Request] | None,
        chain: tuple[Endpoint, ...] = (),
    ) -> Request:
        """Requests that create what this one refers to are added to `before`."""

        def created(noun: str, fallback: Any) -> Any:
            for creator in self.creators:
                if before is not None and len(chain) < _MAX_CHAIN and _noun(creator.path) == noun:
                    if noun not in before and creator not in chain:
                        request = self._request(creator, before, (*chain, creator))
                        before[noun] = request | {"capture": {f"{noun}_id": _id_field(creator)}}
                    if noun in before:
                        return f"{{{{{noun}_id}}}}"
            if fallback is not None:
                self._presumed.append(noun or "row")
            return fallback

        def linked(value: Any, name: str = "") -> Any:
            if isinstance(value, dict):
                return {key: linked(item, snake(key)) for key, item in value.items()}
            if isinstance(value, list):
                return [linked(item, name.removesuffix("s")) for item in value]
            if not name.endswith("_id"):
                return value
            words = name.split("_")[:-1]  # from_account_id refers to an account
            return created("_".join(words), None) or created(words[-1], value)

        path = ""
        for index, piece in enumerate(PARAMETER.split(endpoint.path)):
            if index % 2:
                sample = endpoint.parameters.get(piece)
                fallback = 1 if sample in (None, "{{unique}}") else sample
                owner = endpoint.path.partition(f"{{{piece}}}")[0]
                path += _in_url(created(_noun(owner), fallback))
            else:
                path += _quoted(piece)
        query = "&".join(f"{quote(k)}={_in_url(v)}" for k, v in linked(endpoint.query).items())
        form = endpoint.form and {key: as_text(v) for key, v in linked(endpoint.form).items()}
        request = {
            "request": f"{endpoint.method} {path}{'?' if query else ''}{query}",
            "headers": endpoint.headers or None,
            "json": linked(endpoint.json),
            "form": form if endpoint.json is None else None,
            "expect": endpoint.expect,
        }
        return {key: value for key, value in request.items() if value is not None}


def _quoted(path: str) -> str:
    return quote(path, safe="/%:@,;=+$!'()", errors="replace")


def _in_url(value: Any) -> str:
    text = as_text(value[0] if isinstance(value, list) and value else value)
    return text if re.fullmatch(r"\{\{\w+\}\}[\w@.]*", text) else quote(text, safe="")


def _noun(path: str) -> str:
    """What a collection holds: /api/line-items/ holds a line_item."""
    plural = snake(path.rstrip("/").rpartition("/")[2])
    return re.sub(r"(?<=ss|ch|sh)es$|(?<=x)es$|(?<!s)s$", "", re.sub(r"ies$", "y", plural))


def _id_field(creator: Endpoint) -> str:
    noun = _noun(creator.path)
    by_spelling = {snake(name): name for name in creator.reply_fields}
    usual = ("id", f"{noun}_id", "data_id", "uuid")
    return _expression(next((by_spelling[name] for name in usual if name in by_spelling), "id"))


def _expression(field: str) -> str:
    parts = (re.sub(r'["\\\x00-\x1f\ud800-\udfff]', "", part) for part in field.split("."))
    return ".".join(p if p.isascii() and p.isidentifier() else f'"{p}"' for p in parts)


def _name(endpoint: Endpoint) -> str:
    words = [
        word for word in PARAMETER.sub("", endpoint.path).split("/") if word not in ("api", "")
    ]
    written = snake(endpoint.name) or snake(" ".join([endpoint.method.lower(), *words[-2:]]))
    return written.replace("_", "-")[:60]
