"""Tool definitions, translated between Messages tools and OpenAI's function tools."""

from typing import Literal, NamedTuple

from shunt.wire import schemas
from shunt.wire.errors import ApiError
from shunt.wire.json_values import object_at, objects_in, parse_object, present, string_at
from shunt.wire.jsonio import Json
from shunt.wire.request import Request
from shunt.wire.tool_ids import short_hash, valid_name

_MODES = {"auto": "auto", "any": "required", "none": "none"}
# More than any provider takes.
_MAX_TOOLS = 10_000
ToolKind = Literal["function", "custom", "tool_search"]

_FREE_FORM_SCHEMA = {
    "type": "object",
    "properties": {"input": {"type": "string", "description": "The tool's whole input, as text."}},
    "required": ["input"],
    "additionalProperties": False,
}


def unavailable_tool(tool: str) -> str:
    return (
        f"tool_choice requires {tool}, which cannot be offered to a model behind another API; "
        "use a model of the provider that runs it, or change tool_choice"
    )


def _check_tool_count(count: int) -> None:
    if count > _MAX_TOOLS:
        raise ApiError(413, f"the request has over {_MAX_TOOLS:,} tools")


class FunctionTools:
    def __init__(self, request: Request, added: list[Json], loaded: list[str]) -> None:
        """`added` are the tools that the history defines, and `loaded` those it calls or loads."""
        choice = request.get("tool_choice", Json) or {}
        forced = string_at(choice, "name") if choice.get("type") == "tool" else None
        self.dropped: list[str] = []
        offered: dict[str, Json] = {}
        deferred: dict[str, Json] = {}
        has_server_search = False
        for tool in objects_in(request.get("tools")) + added:
            kind = string_at(tool, "type")
            if kind not in ("", "custom"):
                self.dropped.append(f"{kind} tool")
                has_server_search |= kind.startswith("tool_search")
            else:
                # A later definition of a name takes the place of the earlier one.
                name = string_at(tool, "name")
                is_deferred = tool.get("defer_loading") and name not in offered
                (deferred if is_deferred else offered)[name] = tool
        # Loaded tools go last, so that the list only grows. If the provider's own search tool was
        # meant to load them, nothing here will, so all are offered.
        for name in deferred if has_server_search else [*loaded, forced or ""]:
            if name in deferred:
                offered.setdefault(name, deferred[name])

        _check_tool_count(len(offered) + len(deferred))
        if forced is not None and forced not in offered:
            raise ApiError(400, unavailable_tool(f"the tool {forced!r}"))
        if choice.get("type") == "any" and self.dropped and not offered:
            raise ApiError(400, unavailable_tool(f"a {self.dropped[0]}"))

        self.functions = [_function(name, tool) for name, tool in offered.items()]
        self.cache_markers = {valid_name(n): t.get("cache_control") for n, t in offered.items()}
        self.client_names = {valid_name(name): name for name in [*deferred, *offered]}
        self.forced = None if forced is None else valid_name(forced)
        # Both APIs refuse these settings in a request without tools.
        self.mode = _MODES.get(string_at(choice, "type")) if offered else None
        self.parallel = False if offered and choice.get("disable_parallel_tool_use") else None


def _function(name: str, tool: Json) -> Json:
    parameters = schemas.for_openai(schemas.tool_input(object_at(tool, "input_schema")))
    return present(
        name=valid_name(name),
        description=string_at(tool, "description") or None,
        parameters=parameters,
        strict=True if tool.get("strict") and schemas.is_strict(parameters) else None,
    )


class ClientTool(NamedTuple):
    kind: ToolKind
    name: str
    namespace: str = ""

    @classmethod
    def named_in(cls, spec: Json) -> "ClientTool":
        """The tool that a call, a `tool_choice` or a reference names."""
        is_custom = spec.get("type") in ("custom", "custom_tool_call")
        name, namespace = string_at(spec, "name"), string_at(spec, "namespace")
        return cls("custom" if is_custom else "function", name, namespace)

    def input_of(self, given: object) -> Json:
        """The `input` of a `tool_use` block, from a call's JSON arguments or free-form text."""
        if self.kind == "custom":
            return {"input": given if isinstance(given, str) else ""}
        arguments = parse_object(given) if isinstance(given, str) else given
        return arguments if isinstance(arguments, dict) else {}


TOOL_SEARCH = ClientTool("tool_search", "tool_search")


def free_form_text(arguments: str) -> str:
    """The text input of a custom tool, from a model that called it as a function."""
    text = (parse_object(arguments) or {}).get("input")
    return text if isinstance(text, str) else arguments


def flattened(spec: Json) -> Json:
    """Chat nests a tool's fields under its type's name. Lift them to the top, as in Responses."""
    return spec | object_at(spec, string_at(spec, "type") or "function")


class ClientTools:
    """An OpenAI client's tools as Messages tools. Adding a tool never renames an earlier one."""

    def __init__(self) -> None:
        self.definitions: dict[str, Json] = {}
        # The names of the tools that a `configuration_update` has removed.
        self.removed: set[str] = set()
        self.dropped: list[str] = []
        self._names: dict[ClientTool, str] = {}
        self._tools: dict[str, ClientTool] = {}

    def declare(
        self, specs: object, found_by_search: bool = False, redefine: bool = False
    ) -> list[str]:
        """Add the tools in `specs`, and return their names in Messages."""
        declared = [flattened(spec) for spec in objects_in(specs)]
        can_search = any(map(_is_client_search, declared))
        names = []
        for spec in declared:
            group = spec if spec.get("type") == "namespace" else {}
            for member in objects_in(group.get("tools")) if group else [spec]:
                # Deferring needs a client-run search: a provider-run one is dropped.
                deferred = found_by_search or (can_search and member.get("defer_loading") is True)
                if name := self._define(member, group, deferred, redefine):
                    names.append(name)
        return names

    def update(self, change: Json) -> None:
        """Apply the `tools` of a `configuration_update`."""
        if "replace" in change:
            self.removed |= self.definitions.keys()
        for reference in objects_in(change.get("remove")):
            self.removed |= self._referred_to(reference)
        for entry in objects_in(change.get("replace") or change.get("add")):
            definition = object_at(entry, "definition")
            self.removed -= self._referred_to(object_at(entry, "reference"))
            self.removed -= set(self.declare([definition], redefine=True) if definition else ())

    def name_of(self, tool: ClientTool) -> str:
        if (name := self._names.get(tool)) is None:
            qualified = f"{tool.namespace.rstrip('_')}__{tool.name}".removeprefix("__")
            # Routers recognise an agent's built-in tools by bare name, so MCP tools get a prefix.
            bare = qualified if tool.namespace.startswith("mcp") else tool.name
            choices = map(valid_name, (bare, qualified, f"{qualified}_{short_hash(repr(tool), 8)}"))
            name = next((name for name in choices if name not in self._tools), valid_name(bare))
            self._names[tool], self._tools[name] = name, tool
        return name

    def tool_named(self, name: str) -> ClientTool:
        return self._tools.get(name) or ClientTool("function", name)

    def _referred_to(self, reference: Json) -> set[str]:
        wanted = ClientTool.named_in(reference)
        if reference.get("type") != "namespace":
            return {self._names[wanted]} if wanted in self._names else set()
        return {n for t, n in self._names.items() if wanted.name and t.namespace == wanted.name}

    def _define(self, spec: Json, group: Json, deferred: bool, redefine: bool) -> str | None:
        kind = string_at(spec, "type") or "function"
        name, namespace = string_at(spec, "name"), string_at(group, "name")
        notes = [string_at(group, "description"), string_at(spec, "description")]
        schema = schemas.tool_input(object_at(spec, "parameters"))
        if kind == "function":
            tool = ClientTool("function", name, namespace)
        elif kind == "custom":
            tool, schema = ClientTool("custom", name, namespace), _FREE_FORM_SCHEMA
            notes.append("Call it as a function, with the free-form text in `input`.")
            if grammar := string_at(flattened(object_at(spec, "format")), "definition"):
                notes.append(f"That text must follow this grammar:\n{grammar}")
        elif _is_client_search(spec):
            tool = TOOL_SEARCH
        else:
            self.dropped.append(f"{kind} tool")
            return None
        _check_tool_count(len(self.definitions) + 1)
        name = self.name_of(tool)
        definition = present(
            name=name,
            description="\n\n".join(filter(None, notes)) or None,
            input_schema=schema,
            defer_loading=deferred or None,
        )
        if redefine or name not in self.definitions:
            self.definitions[name] = definition
        return name


def _is_client_search(spec: Json) -> bool:
    return spec.get("type") == "tool_search" and spec.get("execution") == "client"
