"""Walking a JSON Schema without mistaking a property's name for a keyword."""

from collections.abc import Iterator

from tests.support.fake.exchange import Json


def subschemas(schema: object) -> Iterator[Json]:
    """The schema and every schema inside it."""
    if isinstance(schema, list):
        for member in schema:
            yield from subschemas(member)
    elif isinstance(schema, dict):
        yield schema
        for keyword in ("properties", "$defs", "definitions"):
            yield from subschemas(list(schema.get(keyword, {}).values()))
        for keyword in ("items", "prefixItems", "additionalProperties", "anyOf", "allOf", "oneOf"):
            yield from subschemas(schema.get(keyword))


def is_open_object(schema: Json) -> bool:
    return schema.get("type") == "object" and schema.get("additionalProperties") is not False
