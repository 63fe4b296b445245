"""The config's JSON Schema. Rules that span keys or tables are left to `shunt check`."""

from typing import Any, Literal

from pydantic import ConfigDict, create_model
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from shunt.config.document import LISTED_TABLES, SINGLE_TABLES
from shunt.config.entries import Entry
from shunt.config.section import Section
from tools.generate.commands import NOTICE
from tools.generate.descriptions import key_descriptions
from tools.generate.routers import router_classes


def config_schema() -> JsonSchemaValue:
    tables: dict[str, Any] = {key: (model, None) for key, model in SINGLE_TABLES.items()}
    tables |= {key: (list[model], None) for key, model in LISTED_TABLES.items()}  # type: ignore[valid-type]
    file = create_model("File", __config__=ConfigDict(extra="forbid"), **tables)
    schema: JsonSchemaValue = file.model_json_schema(schema_generator=_ForToml)
    for table in (schema, *schema["$defs"].values()):
        _describe_inner_tables(table, schema)
    return schema | {
        "$schema": _ForToml.schema_dialect,
        "$comment": NOTICE,
        "title": "shunt.toml",
        "description": "The config file of shunt, a model router for coding agents.",
    }


def table_in(value: JsonSchemaValue, schema: JsonSchemaValue) -> JsonSchemaValue | None:
    """The table that a key holds: directly, in a list, in a dict, or as one of its variants."""
    if "$ref" in value:
        return dict(schema["$defs"][value["$ref"].rpartition("/")[2]])
    forms = [*value.get("anyOf", ()), value.get("items"), value.get("additionalProperties")]
    return next(filter(None, (table_in(f, schema) for f in forms if isinstance(f, dict))), None)


def _describe_inner_tables(table: JsonSchemaValue, schema: JsonSchemaValue) -> None:
    for key, value in table["properties"].items():
        words = value.get("description") or (table_in(value, schema) or {}).get("description")
        if not words:
            raise ValueError(
                f"the config key `{key}`, or the table that it holds, has no docstring"
            )
        value["description"] = words


class _ForToml(GenerateJsonSchema):
    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        """TOML has no null: such a key is left out."""
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        inner = self.generate_inner(schema["schema"])
        factory: Any = schema.get("default_factory")
        default = factory() if factory else schema.get("default")
        unset = isinstance(default, Section) or default in (None, [], {})
        return inner if unset else inner | {"default": default}

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        """Pydantic's form would leave unchecked any key that does not match the pattern."""
        table = super().dict_schema(schema)
        for pattern, values in table.pop("patternProperties", {}).items():
            table |= {"propertyNames": {"pattern": pattern}, "additionalProperties": values}
        return table

    def field_title_should_be_set(self, schema: object) -> Literal[False]:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        model, table = schema["cls"], super().model_schema(schema)
        table.pop("title", None)
        if model is Entry:
            for key, routers in router_classes().items():
                table["properties"][key] = {"oneOf": list(map(self._reference, routers))}
        if issubclass(model, Section):
            for key, words in key_descriptions(model).items():
                if key in table["properties"]:
                    table["properties"][key]["description"] = words
        return table

    def _reference(self, model: type[Section]) -> JsonSchemaValue:
        model.model_rebuild()
        return self.generate_inner(model.__pydantic_core_schema__)
