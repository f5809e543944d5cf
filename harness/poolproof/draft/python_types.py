"""Sample values for the annotations and pydantic models of a Python service."""

import ast
from collections.abc import Iterable
from typing import Any

from poolproof.draft.samples import copied, made_up, within

_KINDS = {
    "int": "integer",
    "PositiveInt": "integer",
    "NonNegativeInt": "integer",
    "conint": "integer",
    "float": "number",
    "PositiveFloat": "number",
    "Decimal": "number",
    "bool": "boolean",
    "str": "string",
    "constr": "string",
    "SecretStr": "string",
    "EmailStr": "email",
    "UUID": "uuid",
    "UUID4": "uuid",
    "date": "date",
    "datetime": "date-time",
    "time": "time",
    "HttpUrl": "uri",
}
_BOUNDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "min_length": "minLength",
    "max_length": "maxLength",
}
_MAX_DEPTH = 5


def argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    if position is not None and len(call.args) > position:
        return call.args[position]
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def constant(node: ast.expr | None) -> Any:
    try:
        return ast.literal_eval(node) if node else None
    except ValueError, TypeError:
        return None


class Types:
    def __init__(self, modules: Iterable[ast.Module]) -> None:
        self.classes: dict[str, ast.ClassDef] = {}
        for node in (node for module in modules for node in module.body):
            if isinstance(node, ast.ClassDef) and "Mapped[" not in ast.unparse(node):
                self.classes.setdefault(node.name, node)

    def field_names(self, annotation: ast.expr | None) -> list[str]:
        return list(self._fields(_last_name(annotation), 0))

    @staticmethod
    def is_required(default: ast.expr | None) -> bool:
        if not isinstance(default, ast.Call):
            return default is None or constant(default) is Ellipsis
        given = argument(default, "default", 0) or argument(default, "default_factory")
        return given is None or constant(given) is Ellipsis

    def sample(
        self, name: str, annotation: ast.expr | None, default: ast.expr | None, depth: int = 0
    ) -> Any:
        """None for a type that no request supplies, such as a session."""
        if depth > _MAX_DEPTH:
            return None
        match annotation:
            case ast.BinOp(left):
                return self.sample(name, left, default, depth)
            case ast.Subscript(generic, inner):
                first, *rest = inner.elts if isinstance(inner, ast.Tuple) else [inner]
                match _last_name(generic).lower():
                    case "literal":
                        return copied(name, constant(first))
                    case "dict":
                        return {}
                    case "list" | "set" | "sequence":
                        item = self.sample(name.removesuffix("s"), first, None, depth + 1)
                        return [] if item is None else [item]
                return self.sample(name, first, rest[0] if rest else default, depth)
        type_name = _last_name(annotation)
        if type_name in _KINDS:
            calls = [node for node in (annotation, default) if isinstance(node, ast.Call)]
            limits = {
                _BOUNDS[keyword.arg]: constant(keyword.value)
                for call in calls
                for keyword in call.keywords
                if keyword.arg in _BOUNDS
            }
            return within(made_up(name, _KINDS[type_name]), limits)
        if type_name not in self.classes:
            return {} if type_name == "dict" else None
        model = self.classes[type_name]
        if any("Enum" in ast.unparse(base) for base in model.bases):
            members = (node.value for node in model.body if isinstance(node, ast.Assign))
            return copied(name, constant(next(members, None)))
        fields = self._fields(type_name, 0)
        needed = {key: node for key, node in fields.items() if self.is_required(node.value)}
        values = {
            key: self.sample(key, node.annotation, node.value, depth + 1)
            # A model of optional fields, as for PATCH, should still change something.
            for key, node in needed.items() or list(fields.items())[:1]
        }
        return {key: value for key, value in values.items() if value is not None}

    def _fields(self, type_name: str, depth: int) -> dict[str, ast.AnnAssign]:
        if type_name not in self.classes or depth > _MAX_DEPTH:
            return {}
        model, fields = self.classes[type_name], {}
        for base in model.bases:
            fields.update(self._fields(_last_name(base), depth + 1))
        annotated = (node for node in model.body if isinstance(node, ast.AnnAssign))
        return fields | {ast.unparse(node.target): node for node in annotated}


def _last_name(node: ast.expr | None) -> str:
    named = node.func if isinstance(node, ast.Call) else node
    return ast.unparse(named).strip("'").split(".")[-1] if named else ""
