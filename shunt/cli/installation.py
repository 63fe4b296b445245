"""`shunt init`, `doctor` and `service`: setting shunt up, and checking the set-up."""

from typing import Annotated

import typer

from shunt.cli import layout, output
from shunt.cli.options import AsJson, ConfigFile
from shunt.config import paths
from shunt.config.presets import PRESETS, PROFILES
from shunt.config.problems import suggest

service = typer.Typer(
    help="Have systemd or launchd start the daemon at login.\n\nExample: shunt service install",
    no_args_is_help=True,
)


def init(
    preset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help=f"The lowest tier's provider: {', '.join(PRESETS)}."),
    ] = None,
    profile: Annotated[
        str, typer.Option(metavar="NAME", help=f"How to route: {', '.join(PROFILES)}.")
    ] = PROFILES[0],
    overflow: Annotated[
        str | None,
        typer.Option(metavar="PRESET", help="The provider that serves once your plan is spent."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    config: ConfigFile = None,
) -> None:
    """Write a commented config file.

    Example: shunt init --preset ollama
    """
    from shunt.config.starter import OVERFLOW_DAILY_USD, starter_text, with_overflow, write_starter

    overflows = [name for name, each in PRESETS.items() if not each.takes_login]
    for option, given, known in (
        ("--preset", preset, PRESETS),
        ("--profile", profile, PROFILES),
        ("--overflow", overflow, overflows),
    ):
        if given is not None and given not in known:
            raise typer.BadParameter(suggest(given, known), param_hint=option)
    path = paths.chosen_config(config) or paths.default_config()
    text = starter_text(preset, profile)
    write_starter(path, with_overflow(text, overflow) if overflow else text, overwrite=force)
    output.say(f"Wrote {path}")
    for chosen in (PRESETS[name] for name in dict.fromkeys((preset, overflow)) if name):
        if chosen.key_variable:
            needed = " and ".join(filter(None, (chosen.url_variable, chosen.key_variable)))
            output.note(f"Export {needed} before `shunt start`.")
        elif chosen.is_local:
            window = " and context window" if chosen is PRESETS.get(preset or "") else ""
            output.note(f"Set your server's model name{window} in it before `shunt start`.")
    if overflow and PRESETS[overflow].key_variable:
        output.note(
            f"Paid use stops at ${OVERFLOW_DAILY_USD} a day; `daily_usd` in it changes that."
        )


def doctor(config: ConfigFile = None, as_json: AsJson = False) -> None:
    """Check the whole set-up, and say what to fix.

    Checks the config, secrets, daemon, client settings and upstreams. With $SHUNT_URL, checks that
    daemon, your token and the client settings.

    Example: shunt doctor
    """
    from shunt.control.doctor import run_checks

    findings = list(run_checks(config))
    ok = all(finding.level != "error" for finding in findings)
    if as_json:
        output.print_json({"ok": ok, "findings": [finding._asdict() for finding in findings]})
    else:
        for level, subject, message in findings:
            label = f"{level:<8}{subject:<9}"
            for line in message.split("\n"):
                output.say(*layout.wrapped(line, label))
                label = " " * len(label)
    raise typer.Exit(0 if ok else 1)


@service.command()
def install(config: ConfigFile = None) -> None:
    """Write and enable a systemd user unit or launchd agent.

    Example: shunt service install --config config.toml
    """
    from shunt.control import service

    for line in service.install(config):
        output.say(*layout.wrapped(line))


@service.command()
def uninstall() -> None:
    """Stop the service and remove its file.

    Example: shunt service uninstall
    """
    from shunt.control import service

    for line in service.uninstall():
        output.say(*layout.wrapped(line))
