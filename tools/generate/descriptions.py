"""The docstrings under a model's keys.

Pydantic can read them too, but only by parsing the source at each start of the program.
"""

import ast
import inspect
from itertools import pairwise

from shunt.config.section import Section


def key_descriptions(model: type[Section]) -> dict[str, str]:
    """A key that is declared again without a docstring keeps its parent's."""
    found: dict[str, str] = {}
    for parent in reversed(model.__mro__):
        if issubclass(parent, Section):
            (definition,) = ast.parse(inspect.getsource(parent)).body
            assert isinstance(definition, ast.ClassDef)
            for statements in pairwise(definition.body):
                match statements:
                    case ast.AnnAssign(target=ast.Name(key)), ast.Expr(ast.Constant(str(words))):
                        found[key] = " ".join(words.split())
    return found
