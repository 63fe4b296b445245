"""shunt.toml(5), written from the JSON Schema so that the two agree."""

import json
from collections.abc import Iterator

from pydantic.json_schema import JsonSchemaValue as Schema

from tools.generate import roff
from tools.generate.schema import table_in

_DESCRIPTION = (
    "shunt reads one TOML file: the one that `--config` names, else $SHUNT_CONFIG, else "
    "config.toml in its config folder. Without a file, a built-in config applies, which "
    "`shunt init` writes out. Every table is optional, and paths are relative to the file.",
    "`shunt check` validates a file, along with the rules that span several keys. The daemon "
    "reloads the file when it is saved, and keeps the old config if the new one is bad.",
)
_BOUNDS = {"minimum": "at least", "exclusiveMinimum": "above", "maximum": "at most"}
# A bound this high only keeps an integer within a float's range.
_NO_REAL_BOUND = 2**53


def page(schema: Schema) -> str:
    return roff.document("shunt.toml", 5, "The config file of shunt", _body(schema))


def _body(schema: Schema) -> Iterator[str]:
    yield from (".SH DESCRIPTION", roff.paragraphs(_DESCRIPTION))
    yield ".SH TABLES"
    yield from _inner_tables(schema, "", "", schema)
    related = (roff.reference(name, 1) for name in ("shunt", "shunt-check", "shunt-init"))
    yield from (".SH SEE ALSO", ", ".join(related))


def _inner_tables(table: Schema, prefix: str, variant: str, schema: Schema) -> Iterator[str]:
    for key, value in _keys(table):
        path = prefix + key + (".NAME" if "additionalProperties" in value else "")
        heading = f"[[{path}]]" if value.get("type") == "array" else f"[{path}]"
        for form in value.get("oneOf", [value]):
            if inner := table_in(form, schema):
                label = _selector(inner) if "oneOf" in value else variant
                yield f'.SS "{roff.text(heading + label)}"'
                yield roff.text(inner["description"])
                yield from (_key(inner, name, held) for name, held in _keys(inner))
                yield from _inner_tables(inner, f"{path}.", label, schema)


def _keys(table: Schema) -> list[tuple[str, Schema]]:
    """The keys that select the table's variant, then the required ones, then the rest by name."""
    required = table.get("required", ())
    return sorted(
        table["properties"].items(),
        key=lambda pair: (pair[0] != "type", "const" not in pair[1], pair[0] not in required, pair),
    )


def _selector(table: Schema) -> str:
    fixed = (f'{key} = "{value["const"]}"' for key, value in _keys(table) if "const" in value)
    return f" with {', '.join(fixed)}"


def _key(table: Schema, name: str, value: Schema) -> str:
    if name in table.get("required", ()):
        presence = "required"
    else:
        presence = f"default {json.dumps(value['default'])}" if "default" in value else "optional"
    facts = roff.text(f"({_type(value)}; {presence})")
    return roff.item(f"{roff.bold(name)} {facts}", value["description"])


def _type(value: Schema) -> str:
    if "$ref" in value or "oneOf" in value:
        return "table"
    if "anyOf" in value:
        return ", or ".join(map(_type, value["anyOf"]))
    if choices := value.get("enum") or ("const" in value and [value["const"]]):
        return " | ".join(map(json.dumps, choices))
    if value["type"] == "array":
        return f"list of {_type(value['items'])}"
    if value["type"] == "object":
        names = value.get("propertyNames", {})
        by = f", by {_type(names)}" if "enum" in names else ""
        return f"table of {_type(value['additionalProperties'])}{by}"
    bounds = (
        f"{words} {value[key]:g}"
        for key, words in _BOUNDS.items()
        if value.get(key, _NO_REAL_BOUND) < _NO_REAL_BOUND
    )
    return ", ".join([value["type"], *bounds])
