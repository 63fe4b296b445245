"""What the generated files need to know about the routers in the registry."""

from collections.abc import Iterator
from typing import Annotated, Any, get_args, get_origin

from shunt.config.completion_ids import EACH_KEY, EACH_VALUE
from shunt.config.routers.base import RouterSection
from shunt.config.section import Name, Section
from shunt.routing.registry import ALGORITHMS

_NAME_VALIDATOR = get_args(Name)[1]


def router_classes() -> dict[str, list[type[RouterSection]]]:
    """The config classes for [models.router] and for [models.subagents], sorted by name."""
    classes = sorted(ALGORITHMS, key=lambda router: router.__name__)
    return {
        "router": [router for router in classes if not router.is_overlay],
        "subagents": [router for router in classes if router.is_overlay],
    }


def id_key_paths() -> dict[str, dict[str, list[str]]]:
    """The key paths that hold model ids, by table and then by the router's `type`."""
    tables: dict[str, dict[str, list[str]]] = {}
    for key, classes in router_classes().items():
        by_type = tables[key] = {}
        for router in classes:
            found = {".".join(path) for path in _paths_to_names(router, ())}
            # Several classes can share a type, and differ by `mode`.
            for router_type in get_args(router.model_fields["type"].annotation):
                by_type[router_type] = sorted(found.union(by_type.get(router_type, ())))
    return tables


def _paths_to_names(annotation: Any, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    """In a router's table, every value or dict key that is annotated as `Name` is a model id."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated and _NAME_VALIDATOR in arguments:
        yield path
    elif origin is dict:
        yield from _paths_to_names(arguments[0], (*path, EACH_KEY))
        yield from _paths_to_names(arguments[1], (*path, EACH_VALUE))
    elif origin:  # A list, a union or another Annotated adds no step to the path.
        for argument in arguments:
            yield from _paths_to_names(argument, path)
    elif isinstance(annotation, type) and issubclass(annotation, Section):
        for key, field in annotation.model_fields.items():
            yield from _paths_to_names(field.rebuild_annotation(), (*path, key))
