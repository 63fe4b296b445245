# Written by `make generate`; do not edit.

_shunt_command() {
    options='' children='' argument=nothing repeats=0
    case $1 in
        'shunt') options='--version --help' children='claude codex run env force why top stats ui report statusline replay tune compare train init check routes doctor start stop restart reload status logs export import eval service token' ;;
        'shunt claude') options='--help' argument='nothing' repeats=1 ;;
        'shunt codex') options='--help' argument='nothing' repeats=1 ;;
        'shunt run') options='--help' argument='nothing' repeats=1 ;;
        'shunt env') options='--shell --help' ;;
        'shunt force') options='--session --clear --help' argument='targets' repeats=0 ;;
        'shunt why') options='--session --help' ;;
        'shunt top') options='--help' ;;
        'shunt stats') options='--since --by --project --json --help' ;;
        'shunt ui') options='--no-open --help' ;;
        'shunt report') options='--out --since --help' ;;
        'shunt statusline') options='--help' ;;
        'shunt replay') options='--config --model --outcomes --explain --climbs --live-judges --json --html --help' argument='files' repeats=1 ;;
        'shunt tune') options='--config --model --outcomes --pick --json --help' argument='files' repeats=1 ;;
        'shunt compare') options='--since --json --html --help' argument='nothing' repeats=0 ;;
        'shunt train') options='--out --test --embedder --encoder --config --json --help' argument='files' repeats=0 ;;
        'shunt init') options='--preset --profile --overflow --force --config --help' ;;
        'shunt check') options='--json --strict --format --config --help' argument='files' repeats=0 ;;
        'shunt routes') options='--json --help' ;;
        'shunt doctor') options='--config --json --help' ;;
        'shunt start') options='--config --bind --foreground --capture --help' ;;
        'shunt stop') options='--timeout --help' ;;
        'shunt restart') options='--config --bind --capture --timeout --force --help' ;;
        'shunt reload') options='--force --help' ;;
        'shunt status') options='--json --help' ;;
        'shunt logs') options='--follow -f --lines -n --help' ;;
        'shunt export') options='--format --since --span-type --help' ;;
        'shunt import') options='--client --config --help' argument='files' repeats=0 ;;
        'shunt eval') options='--help' children='init run report' ;;
        'shunt eval init') options='--check --setup --limit --out --agent --config --help' ;;
        'shunt eval run') options='--max-usd --repeat --jobs --yes --config --outcomes --json --help' argument='files' repeats=0 ;;
        'shunt eval report') options='--baseline --outcomes --json --html --help' argument='files' repeats=0 ;;
        'shunt service') options='--help' children='install uninstall' ;;
        'shunt service install') options='--config --help' ;;
        'shunt service uninstall') options='--help' ;;
        'shunt token') options='--help' children='add list revoke' ;;
        'shunt token add') options='--admin --config --help' argument='nothing' repeats=0 ;;
        'shunt token list') options='--json --config --help' ;;
        'shunt token revoke') options='--config --help' argument='nothing' repeats=0 ;;
    esac
}

# Fails for an option that takes no value.
_shunt_option() {
    case $1 in
        'shunt env --shell') value='choices sh bash zsh fish powershell' ;;
        'shunt force --session') value='nothing' ;;
        'shunt why --session') value='nothing' ;;
        'shunt stats --since') value='nothing' ;;
        'shunt stats --by') value='choices model session client day source span_type project branch upstream tier billing' ;;
        'shunt stats --project') value='nothing' ;;
        'shunt report --out') value='files' ;;
        'shunt report --since') value='nothing' ;;
        'shunt replay --config') value='files' ;;
        'shunt replay --model') value='routers' ;;
        'shunt replay --outcomes') value='files' ;;
        'shunt replay --climbs') value='nothing' ;;
        'shunt replay --html') value='files' ;;
        'shunt tune --config') value='files' ;;
        'shunt tune --model') value='routers' ;;
        'shunt tune --outcomes') value='files' ;;
        'shunt tune --pick') value='nothing' ;;
        'shunt compare --since') value='nothing' ;;
        'shunt compare --html') value='files' ;;
        'shunt train --out') value='files' ;;
        'shunt train --test') value='files' ;;
        'shunt train --embedder') value='nothing' ;;
        'shunt train --encoder') value='nothing' ;;
        'shunt train --config') value='files' ;;
        'shunt init --preset') value='choices anthropic openai chatgpt azure openrouter deepseek gemini groq minimax moonshot ollama llamacpp lmstudio vllm' ;;
        'shunt init --profile') value='choices balanced thrifty effort stage' ;;
        'shunt init --overflow') value='nothing' ;;
        'shunt init --config') value='files' ;;
        'shunt check --format') value='choices text github' ;;
        'shunt check --config') value='files' ;;
        'shunt doctor --config') value='files' ;;
        'shunt start --config') value='files' ;;
        'shunt start --bind') value='nothing' ;;
        'shunt start --capture') value='folders' ;;
        'shunt stop --timeout') value='nothing' ;;
        'shunt restart --config') value='files' ;;
        'shunt restart --bind') value='nothing' ;;
        'shunt restart --capture') value='folders' ;;
        'shunt restart --timeout') value='nothing' ;;
        'shunt logs --lines' | 'shunt logs -n') value='nothing' ;;
        'shunt export --format') value='choices jsonl csv' ;;
        'shunt export --since') value='nothing' ;;
        'shunt export --span-type') value='choices turn router.auxiliary_inference router.judge router.discarded' ;;
        'shunt import --client') value='nothing' ;;
        'shunt import --config') value='files' ;;
        'shunt eval init --check') value='nothing' ;;
        'shunt eval init --setup') value='nothing' ;;
        'shunt eval init --limit') value='nothing' ;;
        'shunt eval init --out') value='files' ;;
        'shunt eval init --agent') value='choices claude codex' ;;
        'shunt eval init --config') value='files' ;;
        'shunt eval run --max-usd') value='nothing' ;;
        'shunt eval run --repeat') value='nothing' ;;
        'shunt eval run --jobs') value='nothing' ;;
        'shunt eval run --config') value='files' ;;
        'shunt eval run --outcomes') value='files' ;;
        'shunt eval report --baseline') value='nothing' ;;
        'shunt eval report --outcomes') value='files' ;;
        'shunt eval report --html') value='files' ;;
        'shunt service install --config') value='files' ;;
        'shunt token add --config') value='files' ;;
        'shunt token list --config') value='files' ;;
        'shunt token revoke --config') value='files' ;;
        *) value=nothing; return 1 ;;
    esac
}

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
