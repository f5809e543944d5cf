"""The routes of a FastAPI, Flask or aiohttp service, read from its syntax tree."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from poolproof.draft.endpoint import PARAMETER, Endpoint, joined, uses_database
from poolproof.draft.project import PYTHON, Project
from poolproof.draft.python_types import Types, argument, constant
from poolproof.draft.samples import made_up

_VERBS = {"get", "post", "put", "patch", "delete"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef
_READS_BODY = re.compile(r"\b(?:req|request)\.(?:get_)?json\b")
_BODY_FIELD = re.compile(r"\b(?:body|data|payload|json)(?:\[|\.get\()'(\w+)'")


def python_routes(project: Project) -> list[Endpoint]:
    modules = dict(_parsed(project))
    types = Types(modules.values())
    routers = _Routers(modules)
    endpoints = []
    for name, module in modules.items():
        for call, function in _registrations(module):
            assert isinstance(call.func, ast.Attribute)
            path = routers.text(argument(call, "path", 0))
            if path is None or path[:1] not in ("/", ""):
                continue
            path = joined(routers.prefix(name, ast.unparse(call.func.value)), path)
            path = re.sub(r"<(?:\w+:)?(\w+)>|\{(\w+):[^/]*\}", r"{\1\2}", path)
            verb = call.func.attr.removeprefix("add_")
            methods = [verb] if verb in _VERBS else constant(argument(call, "methods")) or ["get"]
            for method in methods:
                endpoint = Endpoint(str(method).upper(), path, function.name)
                _read_handler(endpoint, function, types)
                returned = [argument(call, "response_model"), function.returns]
                endpoint.reply_fields += [f for model in returned for f in types.field_names(model)]
                endpoints.append(endpoint)
    return endpoints


def _parsed(project: Project) -> Iterator[tuple[str, ast.Module]]:
    for name, text in project.texts(PYTHON).items():
        try:
            with warnings.catch_warnings(action="ignore"):
                module = ast.parse(text)
        except SyntaxError, ValueError, RecursionError:
            continue  # written for a newer Python, perhaps; the other files may still tell
        yield name, module


def _registrations(module: ast.Module) -> Iterator[tuple[ast.Call, _Function]]:
    """Each decorator, or call of the form add_get(path, handler), with its handler."""
    nodes = list(ast.walk(module))
    functions = {node.name: node for node in nodes if isinstance(node, _Function)}
    for node in nodes:
        if isinstance(node, _Function):
            for call in node.decorator_list:
                if isinstance(call, ast.Call) and _called(call) in {*_VERBS, "route", "api_route"}:
                    yield call, node
        elif isinstance(node, ast.Call) and _called(node).removeprefix("add_") in _VERBS:
            handler = ast.unparse(node.args[1]).split(".")[-1] if len(node.args) == 2 else ""
            if handler in functions:
                yield node, functions[handler]


def _called(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else ""


class _Routers:
    """Follows include_router and register_blueprint, to find where each router is mounted."""

    def __init__(self, modules: dict[str, ast.Module]) -> None:
        self.own: dict[tuple[str, str], str] = {}
        self.mounts: dict[tuple[str, str], tuple[str, str, str]] = {}
        self.constants: dict[str, Any] = {}
        nodes = [(name, node) for name, module in modules.items() for node in ast.walk(module)]
        assignments = [
            (
                name,
                ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target),
                node.value,
            )
            for name, node in nodes
            if isinstance(node, ast.Assign | ast.AnnAssign)
        ]
        for _, target, value in assignments:
            if isinstance(value, ast.Constant):
                self.constants[target] = value.value
        for name, target, value in assignments:
            if isinstance(value, ast.Call) and ast.unparse(value.func).endswith(
                ("Router", "Blueprint")
            ):
                self.own[name, target] = self._prefix_of(value)
        for name, node in nodes:
            match node:
                case ast.Call(
                    ast.Attribute(parent, "include_router" | "register_blueprint"), [child, *_]
                ):
                    if router := self._resolve(ast.unparse(child), name, modules[name]):
                        self.mounts[router] = name, ast.unparse(parent), self._prefix_of(node)

    def prefix(self, module: str, router: str, depth: int = 0) -> str:
        own = self.own.get((module, router), "")
        if (module, router) not in self.mounts or depth > 10:
            return own
        parent_module, parent, prefix = self.mounts[module, router]
        return self.prefix(parent_module, parent, depth + 1) + prefix + own

    def text(self, node: ast.expr | None) -> str | None:
        """A string that is written out, or made of named constants."""
        if isinstance(node, ast.JoinedStr):
            parts = [self.text(part) for part in node.values]
            return None if None in parts else "".join(filter(None, parts))
        if isinstance(node, ast.FormattedValue):
            return self.text(node.value)
        value = node and self.constants.get(ast.unparse(node).split(".")[-1], constant(node))
        return value if isinstance(value, str) else None

    def _prefix_of(self, call: ast.Call) -> str:
        return self.text(argument(call, "prefix") or argument(call, "url_prefix")) or ""

    def _resolve(self, written: str, name: str, module: ast.Module) -> tuple[str, str] | None:
        if (name, written) in self.own:
            return name, written
        first, *rest = written.split(".")
        dotted = [first]
        for node in ast.walk(module):
            if isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    if (alias.asname or alias.name) == first:
                        dotted = [*filter(None, (node.module or "").split(".")), alias.name]
        *package, variable = [*dotted, *rest]
        for file, router in self.own:
            parts = [p for p in PurePosixPath(file).with_suffix("").parts if p != "__init__"]
            if router == variable and parts[len(parts) - len(package) :] == package:
                return file, router
        return None


def _read_handler(endpoint: Endpoint, function: _Function, types: Types) -> None:
    body = "\n".join(map(ast.unparse, function.body))
    signature = ast.unparse(function.args)
    endpoint.uses_database = uses_database(f"{signature}\n{body}")
    endpoint.needs_login = bool(re.search(r"(?i)current_?user|oauth|Security\(", signature))
    for returned in re.findall(r"return .*", body):
        endpoint.reply_fields += re.findall(r"'(\w+)':", returned)
    arguments = function.args
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    bodies = {}
    for arg, default in zip(
        arguments.args + arguments.kwonlyargs, defaults + arguments.kw_defaults, strict=True
    ):
        written = " ".join(ast.unparse(node) for node in (arg.annotation, default) if node)
        is_model = bool(types.field_names(arg.annotation))
        value = types.sample(arg.arg, arg.annotation, default)
        if arg.arg in PARAMETER.findall(endpoint.path):
            endpoint.parameters[arg.arg] = value
        elif re.search(r"Depends|Security", written) or value is None:
            continue
        elif "Header(" in written:
            if types.is_required(default) or "idempotency" in arg.arg:
                endpoint.headers[arg.arg.replace("_", "-").title()] = "{{uuid}}"
        elif is_model or isinstance(value, dict) or "Body(" in written:
            bodies[arg.arg] = {arg.arg: value} if "embed=True" in written else value
        elif "Form(" in written:
            endpoint.form = {**(endpoint.form or {}), arg.arg: value}
        elif types.is_required(default):
            endpoint.query[arg.arg] = value
    endpoint.json = next(iter(bodies.values())) if len(bodies) == 1 else bodies or None
    if not endpoint.json and endpoint.method != "GET" and _READS_BODY.search(body):
        endpoint.json = {name: made_up(name) for name in _BODY_FIELD.findall(body)}
        endpoint.doubt = None if endpoint.json else "fill in the body"
