"""What a tool's name says about the kind of work that it does."""

from collections.abc import Iterator

from pydantic import Field

from shunt.config.problems import Problem, error
from shunt.config.section import Section


def _by_name(**lists: str) -> dict[str, str]:
    return {name: category for category, names in lists.items() for name in names.lower().split()}


_FIXED = _by_name(
    observe="Read Glob Grep NotebookRead WebFetch WebSearch BashOutput",
    mutate="Edit NotebookEdit Write",
    plan="TodoWrite Task EnterPlanMode ExitPlanMode",
)
_ADJUSTABLE = _by_name(
    observe="LS TaskOutput view_image",
    mutate="MultiEdit apply_patch",
    plan="Agent TaskCreate TaskUpdate TaskList TaskGet update_plan spawn_agent",
)


class ToolSemantics(Section):
    """What kind of work further tools do, by their exact names."""

    observe: list[str] = Field(default_factory=list)
    """Tools that read or search."""
    mutate: list[str] = Field(default_factory=list)
    """Tools that edit."""
    plan: list[str] = Field(default_factory=list)
    """Tools that plan or delegate."""
    new: list[str] = Field(default_factory=list)
    """Tools that show progress without being an edit."""

    def categories(self) -> dict[str, str]:
        """Each known tool's category, by its name in lower case."""
        own = {name.lower(): category for category, names in self for name in names}
        return _ADJUSTABLE | own | _FIXED

    def problems(self) -> Iterator[Problem]:
        seen: dict[str, str] = {}
        for category, names in self:
            for index, name in enumerate(names):
                path = f"{category}[{index}]"
                if name.split() != [name]:
                    fix = f'"{name}" is blank or holds whitespace; write the exact name'
                    yield error(path, fix)
                elif fixed := _FIXED.get(name.lower()):
                    yield error(path, f'"{name}" is built in as {fixed}; remove it')
                elif (other := seen.setdefault(name.lower(), category)) != category:
                    yield error(path, f'"{name}" is also in {other}; keep it in one list')
