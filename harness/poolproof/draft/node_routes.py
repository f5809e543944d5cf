"""The routes of an Express, Fastify, Koa or Hono service, read from its text."""

import posixpath
import re
from typing import Any

from poolproof.draft.endpoint import Endpoint, joined, uses_database
from poolproof.draft.project import NODE, Project
from poolproof.draft.samples import made_up

_PATH = r"[\"'`](/[^\"'`$*\s]*)[\"'`]"
_ROUTE = re.compile(
    rf"\b(app|server|fastify|api|r|\w*[rR]outer|\w*[rR]outes)\s*\.(get|post|put|patch|delete)"
    rf"(?:<[^(]*>)?\(\s*{_PATH}\s*,"
)
_MOUNT = re.compile(
    rf"\b(?P<parent>\w+)\.(?:use|route)\(\s*{_PATH}\s*,(?:[^,;\n]*,)*\s*(?P<child>[^,;\n]+)\)"
    rf"|\b(?P<host>\w+)\.register\((?P<plugin>[^,;\n]+),\s*\{{[^}}]*prefix:\s*{_PATH}"
)
_BODY = r"\b(?:req|request|ctx\.request)\.body"


def node_routes(project: Project) -> list[Endpoint]:
    files = project.texts(NODE)
    mounts = _mounts(files)
    endpoints = []
    for name, text in files.items():
        for route in _ROUTE.finditer(text):
            prefix = _prefix(name, route[1], mounts)
            path = joined(prefix, route[3]).rstrip("/") or "/"
            endpoint = Endpoint(route[2].upper(), re.sub(r":(\w+)[^/]*", r"{\1}", path))
            _read_handler(endpoint, _handler(text[route.end() :], project))
            endpoints.append(endpoint)
    return endpoints


def _until_closed(text: str, depth: int = 1) -> str:
    for bracket in re.finditer(r"[({]|[)}]", text):
        depth += 1 if bracket[0] in "({" else -1
        if depth == 0:
            return text[: bracket.start()]
    return text


def _handler(rest: str, project: Project) -> str:
    """The arguments after the path; where the last is a name, with that function's body."""
    arguments = _until_closed(rest)
    if named := re.fullmatch(r"[\w\s,.()]*?(\w+)[\s),]*", arguments):
        defined = rf"(?:function\s+{named[1]}\b|\b{named[1]}\s*=)[^{{;]*\{{"
        for _, match in project.search(defined, NODE):
            return f"{arguments} => {_until_closed(match.string[match.end() :])}"
    return arguments


def _mounts(files: dict[str, str]) -> dict[tuple[str, str], tuple[str, str, str]]:
    """(file, router or "") -> (the mounting file, its router, the prefix)."""
    mounts = {}
    for name, text in files.items():
        for mount in _MOUNT.finditer(text):
            child = (mount["child"] or mount["plugin"]).strip()
            variable = re.split(r"\W", child)[0]
            imported = re.search(r"[\"'](\.[^\"']*)", child) or re.search(
                rf"\b{variable}\b[^;\n]*?(?:from\s*|require\()[\"'](\.[^\"']*)", text
            )
            target = (name, variable)
            if imported:
                stem = _stem(posixpath.normpath(posixpath.join(name, "..", imported[1])))
                target = (next((file for file in files if _stem(file) == stem), ""), "")
            mounts[target] = name, mount["parent"] or mount["host"], mount[2] or mount[6]
    return mounts


def _stem(path: str) -> str:
    return re.sub(r"(/index)?(\.[mc]?[jt]s)?$", "", path)


def _prefix(file: str, router: str, mounts: dict[tuple[str, str], tuple[str, str, str]]) -> str:
    prefix = ""
    for _ in range(10):
        if not (mount := mounts.get((file, router)) or mounts.get((file, ""))):
            break
        file, router, outer = mount
        prefix = outer + prefix
    return prefix


def _read_handler(endpoint: Endpoint, handler: str) -> None:
    endpoint.uses_database = uses_database(handler)
    middleware = re.split(r"=>|function|\(", handler)[0]
    endpoint.needs_login = bool(re.search(r"(?i)auth|jwt|login|protect", middleware))
    for reply in re.findall(r"(?:\.(?:json|send)\(|return )\s*\{([^{}]*)", handler):
        endpoint.reply_fields += re.findall(r"(?:^|,)\s*(\w+)", reply)
    if re.search(r"(?i)[\"']idempotency-key", handler):
        endpoint.headers["Idempotency-Key"] = "{{uuid}}"
    fields = re.findall(rf"{_BODY}\??\.(\w+)", handler)
    for names in re.findall(rf"\{{([^{{}}]*)\}}\s*=\s*{_BODY}", handler):
        fields += re.findall(r"(?:^|,)\s*(\w+)\b(?!\s*=)", names)
    if fields or re.search(_BODY, handler):
        endpoint.json = {name: _field(name, handler) for name in fields}
        endpoint.doubt = None if fields else "fill in the body"


def _field(name: str, handler: str) -> Any:
    loop = re.search(
        rf"for\s*\(\s*(?:const|let)\s+(\w+|\{{.*?\}})\s+of\s+[\w.]*\b{name}\b", handler
    )
    if not loop:
        return made_up(name)
    item = loop[1]
    destructured = item.startswith("{")
    keys = re.findall(r"\w+", item) if destructured else re.findall(rf"\b{item}\.(\w+)", handler)
    return [{key: made_up(key) for key in keys} or made_up(item)]
