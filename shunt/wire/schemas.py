"""Reducing JSON Schemas to what each vendor accepts."""

import re
from collections.abc import Callable

from shunt.wire.json_values import json_text, object_at, objects_in, string_at, strings_in
from shunt.wire.jsonio import Json

_SCHEMAS_BY_NAME = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_UNIONS = ("anyOf", "oneOf", "allOf")
_SCHEMAS = (
    *_UNIONS,
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
    *("not", "if", "then", "else"),
)
_MAX_DEPTH = 64
# Unicode classes and named groups, which JavaScript has and OpenAI's validator does not.
_JAVASCRIPT_ONLY = re.compile(r"\\[pPu]\{|\(\?<[A-Za-z]")
_REFUSED_IN_CLAUDE_OUTPUT = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "maxItems", "uniqueItems", "not"),
)


def for_openai(schema: Json) -> Json:
    return _rewrite(schema, _without_javascript_pattern)


def is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode takes it: all objects closed, all properties required."""
    faults = []

    def check(node: Json) -> Json:
        if _is_object(node):
            optional = set(object_at(node, "properties")) - set(strings_in(node.get("required")))
            faults.append(bool(optional) or node.get("additionalProperties") is not False)
        faults.append(any(keyword in node for keyword in ("oneOf", "allOf", "not", "if")))
        return node

    _rewrite(schema, check)
    return schema.get("type") == "object" and not any(faults)


def tool_input(schema: Json) -> Json:
    """The schema as one object, with any top-level union merged: both vendors refuse those."""
    properties: Json = {}
    for union in _UNIONS:
        for branch in objects_in(schema.get(union)):
            properties |= object_at(branch, "properties")
    rest = {key: value for key, value in schema.items() if key not in _UNIONS and value is not None}
    return rest | {"type": "object", "properties": properties | object_at(schema, "properties")}


def for_claude_output(schema: Json) -> Json:
    return _rewrite(schema, _with_limits_described)


def closed(schema: Json) -> Json:
    """The schema with `additionalProperties: false`, which servers need in order to enforce it."""
    return _rewrite(schema, _closed)


def _without_javascript_pattern(node: Json) -> Json:
    if _JAVASCRIPT_ONLY.search(string_at(node, "pattern")):
        del node["pattern"]
    return node


def _with_limits_described(node: Json) -> Json:
    if limits := {key: node.pop(key) for key in _REFUSED_IN_CLAUDE_OUTPUT if key in node}:
        node["description"] = f"{string_at(node, 'description')} {json_text(limits)}".lstrip()
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    return _closed(node)


def _closed(node: Json) -> Json:
    if _is_object(node):
        node["additionalProperties"] = False
    return node


def _is_object(node: Json) -> bool:
    return "properties" in node or "object" in strings_in(node.get("type"))


def _rewrite(schema: Json, change: Callable[[Json], Json], depth: int = 0) -> Json:
    """Apply `change` to a copy of each subschema, but not to property names or example values."""

    def below(value: object) -> object:
        return _rewrite(value, change, depth + 1) if isinstance(value, dict) else value

    if depth > _MAX_DEPTH:
        return schema
    node = dict(schema)
    for keyword, value in schema.items():
        if keyword in _SCHEMAS_BY_NAME and isinstance(value, dict):
            node[keyword] = {name: below(child) for name, child in value.items()}
        elif keyword in _SCHEMAS:
            node[keyword] = list(map(below, value)) if isinstance(value, list) else below(value)
    return change(node)
