"""The completion script for bash. It needs no bash-completion package."""

from collections.abc import Iterator

from tools.generate.commands import NOTICE, Command, Parameter

_FUNCTION = r"""
_shunt() {
    local IFS=$' \t\n' command=shunt config='' pending='' given=0 words word
    local options children argument repeats value

    # COMP_WORDS is split at ":" and "=", which ids contain. The dot keeps an empty last word.
    read -a words <<<"${COMP_LINE:0:COMP_POINT}."
    local current=${words[${#words[@]} - 1]%.}
    for word in "${words[@]:1:${#words[@]}-2}"; do
        _shunt_command "$command"
        if [[ $pending ]]; then
            [[ $pending == --config ]] && config=$word
            pending=
        elif [[ $word == --config=* ]]; then
            config=${word#*=}
        elif [[ $word == -?* ]]; then
            _shunt_option "$command $word" && pending=$word
        elif [[ $children ]]; then
            command+=" $word"
        else
            given=1
        fi
    done

    _shunt_command "$command"
    if [[ $pending ]]; then
        _shunt_option "$command $pending"
    elif [[ $current == --*=* ]]; then
        _shunt_option "$command ${current%%=*}"
        current=${current#*=}
    elif [[ $current == -* ]]; then
        value="choices $options"
    elif [[ $children ]]; then
        value="choices $children"
    elif ((repeats || !given)); then
        value=$argument
    else
        value=nothing
    fi
    _shunt_complete "$value" "$current" "${config//[\"\']/}" "$2"
}

# Arguments: the kind of value, the whole word, the config, and the part that bash replaces.
_shunt_complete() {
    local typed=${2#[\"\']} kept='' word quoted
    COMPREPLY=()
    [[ $1 == files ]] && return
    compopt +o default 2>/dev/null
    [[ $1 == folders ]] && compopt -o dirnames 2>/dev/null
    [[ $4 == *\\* ]] || kept=${typed%"$4"}
    # Not `compgen -W`, which would expand an id such as $(command).
    while IFS= read -r word; do
        [[ $word == "$typed"* ]] || continue
        printf -v quoted %q "${word#"$kept"}"
        [[ $word == "$kept" ]] && quoted=
        # Inside an open quote, backslashes would become part of the id.
        [[ $typed == "$2" || $quoted == "$word" ]] && COMPREPLY+=("$quoted")
    done < <(
        case $1 in
            choices*) printf '%s\n' ${1#choices} ;;
            routers | targets) command shunt __ids "$1" "$3" 2>/dev/null ;;
        esac
    )
}

complete -o default -F _shunt shunt
"""


def script(root: Command) -> str:
    return "\n".join([f"# {NOTICE}", "", *_commands(root), "", *_options(root), _FUNCTION])


def _commands(root: Command) -> Iterator[str]:
    yield "_shunt_command() {"
    yield "    options='' children='' argument=nothing repeats=0"
    yield "    case $1 in"
    for command in root.walk():
        facts = [f"options='{' '.join(f for option in command.options for f in option.flags)}'"]
        if command.children:
            facts.append(f"children='{' '.join(child.name for child in command.children)}'")
        if argument := command.argument:
            facts.append(f"argument='{_value(argument)}' repeats={int(argument.repeats)}")
        yield f"        '{command.line}') {' '.join(facts)} ;;"
    yield "    esac"
    yield "}"


def _options(root: Command) -> Iterator[str]:
    yield "# Fails for an option that takes no value."
    yield "_shunt_option() {"
    yield "    case $1 in"
    for command in root.walk():
        for option in command.options:
            if option.metavar:
                patterns = " | ".join(f"'{command.line} {flag}'" for flag in option.flags)
                yield f"        {patterns}) value='{_value(option)}' ;;"
    yield "        *) value=nothing; return 1 ;;"
    yield "    esac"
    yield "}"


def _value(parameter: Parameter) -> str:
    return " ".join([parameter.value_kind, *parameter.choices])
