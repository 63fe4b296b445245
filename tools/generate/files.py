"""Every generated file, by its path in the checkout."""

import json

from tools.generate import bash, fish, man_commands, man_config, zsh
from tools.generate.commands import NOTICE, command_tree
from tools.generate.routers import id_key_paths
from tools.generate.schema import config_schema

# These hold nothing but generated files.
FOLDERS = ("completions", "man", "schema")


def generated_files() -> dict[str, str]:
    root, schema = command_tree(), config_schema()
    return {
        "completions/shunt.bash": bash.script(root),
        "completions/_shunt": zsh.script(root),
        "completions/shunt.fish": fish.script(root),
        **{f"man/man1/{each.slug}.1": man_commands.page(each) for each in root.walk()},
        "man/man5/shunt.toml.5": man_config.page(schema),
        "schema/shunt.schema.json": _json(schema),
        "shunt/config/router_id_keys.json": _json({"$comment": NOTICE, "tables": id_key_paths()}),
    }


def _json(document: object) -> str:
    return json.dumps(document, indent=2, sort_keys=True) + "\n"
