# Written by `make generate`; do not edit.

# Whether the line so far starts with this command. With --exactly, nothing may follow it.
function __shunt_in
    argparse exactly -- $argv
    set -l words shunt (commandline -opc)[2..]
    set -q _flag_exactly; or set words $words[1..(count $argv)]
    test "$words" = "$argv"
end

function __shunt_ids
    set -l words (commandline -opc | string replace -r -- '^--config=' '--config\n')
    set -l config
    if set -l at (contains -i -- --config $words)
        set config $words[(math $at + 1)]
    end
    command shunt __ids $argv[1] $config 2>/dev/null
end

complete -c shunt -f

complete -c shunt -n '__shunt_in --exactly shunt' -a claude -d 'Run Claude Code through shunt, starting the daemon if needed'
complete -c shunt -n '__shunt_in --exactly shunt' -a codex -d 'Run Codex through shunt, starting the daemon if needed'
complete -c shunt -n '__shunt_in --exactly shunt' -a run -d 'Run any agent through shunt, starting the daemon if needed'
complete -c shunt -n '__shunt_in --exactly shunt' -a env -d 'Print the variables that `shunt claude` sets'
complete -c shunt -n '__shunt_in --exactly shunt' -a force -d 'Send routed turns to one model or tier'
complete -c shunt -n '__shunt_in --exactly shunt' -a why -d 'Explain why the latest turn went to its model'
complete -c shunt -n '__shunt_in --exactly shunt' -a top -d 'Watch live sessions\' tiers, cache and spending, and quotas'
complete -c shunt -n '__shunt_in --exactly shunt' -a stats -d 'Show spending, cache hits, tier flips and the saving'
complete -c shunt -n '__shunt_in --exactly shunt' -a ui -d 'Open the running daemon\'s live dashboard in a browser'
complete -c shunt -n '__shunt_in --exactly shunt' -a report -d 'Write the dashboard\'s pages as one HTML file'
complete -c shunt -n '__shunt_in --exactly shunt' -a statusline -d 'Print a session\'s model, effort, reason and cost in one line'
complete -c shunt -n '__shunt_in --exactly shunt' -a replay -d 'Route saved conversations, and estimate the cost'
complete -c shunt -n '__shunt_in --exactly shunt' -a tune -d 'Compare a router\'s settings on your own logs'
complete -c shunt -n '__shunt_in --exactly shunt' -a compare -d 'Compare a live experiment\'s model with its control'
complete -c shunt -n '__shunt_in --exactly shunt' -a train -d 'Learn which model suits which prompts'
complete -c shunt -n '__shunt_in --exactly shunt' -a init -d 'Write a commented config file'
complete -c shunt -n '__shunt_in --exactly shunt' -a check -d 'Validate a config offline, and show where each model id goes'
complete -c shunt -n '__shunt_in --exactly shunt' -a routes -d 'Show where each model id goes'
complete -c shunt -n '__shunt_in --exactly shunt' -a doctor -d 'Check the whole set-up, and say what to fix'
complete -c shunt -n '__shunt_in --exactly shunt' -a start -d 'Start the daemon, and return once it serves'
complete -c shunt -n '__shunt_in --exactly shunt' -a stop -d 'Stop the daemon, once its turns in flight are over'
complete -c shunt -n '__shunt_in --exactly shunt' -a restart -d 'Replace the daemon, with no pause in service'
complete -c shunt -n '__shunt_in --exactly shunt' -a reload -d 'Have the daemon read its config again'
complete -c shunt -n '__shunt_in --exactly shunt' -a status -d 'Show the daemon\'s state, live sessions and quota'
complete -c shunt -n '__shunt_in --exactly shunt' -a logs -d 'Show the daemon\'s log'
complete -c shunt -n '__shunt_in --exactly shunt' -a export -d 'Print a ledger row for each upstream call, oldest first'
complete -c shunt -n '__shunt_in --exactly shunt' -a import -d 'Add an export\'s or a ledger\'s calls to the configured store'
complete -c shunt -n '__shunt_in --exactly shunt' -a eval -d 'Measure routers and models on your own tasks'
complete -c shunt -n '__shunt_in --exactly shunt' -a service -d 'Have systemd or launchd start the daemon at login'
complete -c shunt -n '__shunt_in --exactly shunt' -a token -d 'Add, list and revoke the tokens of a team\'s clients'
complete -c shunt -n '__shunt_in --exactly shunt' -l version -d 'Show the version.'
complete -c shunt -n '__shunt_in --exactly shunt' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt claude' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt claude' -f

complete -c shunt -n '__shunt_in shunt codex' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt codex' -f

complete -c shunt -n '__shunt_in shunt run' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt run' -f

complete -c shunt -n '__shunt_in shunt env' -l shell -r -f -a 'sh bash zsh fish powershell' -d 'The shell syntax to print. Default: $SHELL.'
complete -c shunt -n '__shunt_in shunt env' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt force' -l session -r -f -d 'Only this session: its id, or its hash in `shunt status`.'
complete -c shunt -n '__shunt_in shunt force' -l clear -d 'Let the routers decide again.'
complete -c shunt -n '__shunt_in shunt force' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt force' -n 'not __fish_prev_arg_in --session' -f -a '(__shunt_ids targets)'

complete -c shunt -n '__shunt_in shunt why' -l session -r -f -d 'A session id, or a prefix of its hash.'
complete -c shunt -n '__shunt_in shunt why' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt top' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt stats' -l since -r -f -d 'An age (30m, 12h, 7d, 4w), a date, `today` or `all`.'
complete -c shunt -n '__shunt_in shunt stats' -l by -r -f -a 'model session client day source span_type project branch upstream tier billing' -d 'Group the calls by model, session, client, day, source, span_type, project, branch, upstream, tier, billing.'
complete -c shunt -n '__shunt_in shunt stats' -l project -r -f -d 'Count only this project\'s calls.'
complete -c shunt -n '__shunt_in shunt stats' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt stats' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt ui' -l no-open -d 'Only print the address, and open no browser.'
complete -c shunt -n '__shunt_in shunt ui' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt report' -l out -r -F -d 'The HTML file to write.'
complete -c shunt -n '__shunt_in shunt report' -l since -r -f -d 'An age (30m, 12h, 7d, 4w), a date, `today` or `all`.'
complete -c shunt -n '__shunt_in shunt report' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt statusline' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt replay' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt replay' -l model -r -f -a '(__shunt_ids routers)' -d 'The router to send every turn to.'
complete -c shunt -n '__shunt_in shunt replay' -l outcomes -r -F -d 'A CSV with the columns file and solved. With no PATH, its files are replayed.'
complete -c shunt -n '__shunt_in shunt replay' -l explain -d 'Show how each turn was scored and decided.'
complete -c shunt -n '__shunt_in shunt replay' -l climbs -r -f -d 'How many climbs to list after a folder\'s table.'
complete -c shunt -n '__shunt_in shunt replay' -l live-judges -d 'Call the judge models. This can cost money.'
complete -c shunt -n '__shunt_in shunt replay' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt replay' -l html -r -F -d 'Also write it as one HTML file.'
complete -c shunt -n '__shunt_in shunt replay' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt replay' -n 'not __fish_prev_arg_in --config --model --outcomes --climbs --html' -F

complete -c shunt -n '__shunt_in shunt tune' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt tune' -l model -r -f -a '(__shunt_ids routers)' -d 'The router to send every turn to.'
complete -c shunt -n '__shunt_in shunt tune' -l outcomes -r -F -d 'A CSV with the columns file and solved. With no PATH, its files are replayed.'
complete -c shunt -n '__shunt_in shunt tune' -l pick -r -f -d 'Print the TOML for this numbered point.'
complete -c shunt -n '__shunt_in shunt tune' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt tune' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt tune' -n 'not __fish_prev_arg_in --config --model --outcomes --pick' -F

complete -c shunt -n '__shunt_in shunt compare' -l since -r -f -d 'An age (30m, 12h, 7d, 4w), a date, `today` or `all`.'
complete -c shunt -n '__shunt_in shunt compare' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt compare' -l html -r -F -d 'Also write it as one HTML file.'
complete -c shunt -n '__shunt_in shunt compare' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt compare' -n 'not __fish_prev_arg_in --since --html' -f

complete -c shunt -n '__shunt_in shunt train' -l out -r -F -d 'Where to write the trained file.'
complete -c shunt -n '__shunt_in shunt train' -l test -r -F -d 'Held-out rows to evaluate the router on.'
complete -c shunt -n '__shunt_in shunt train' -l embedder -r -f -d 'A Hugging Face id, or a folder with an ONNX model.'
complete -c shunt -n '__shunt_in shunt train' -l encoder -r -f -d 'Train a prefill router, with this model of the config as encoder.'
complete -c shunt -n '__shunt_in shunt train' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt train' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt train' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt train' -n 'not __fish_prev_arg_in --out --test --embedder --encoder --config' -F

complete -c shunt -n '__shunt_in shunt init' -l preset -r -f -a 'anthropic openai chatgpt azure openrouter deepseek gemini groq minimax moonshot ollama llamacpp lmstudio vllm' -d 'The lowest tier\'s provider: anthropic, openai, chatgpt, azure, openrouter, deepseek, gemini, groq, minimax, moonshot, ollama, llamacpp, lmstudio, vllm.'
complete -c shunt -n '__shunt_in shunt init' -l profile -r -f -a 'balanced thrifty effort stage' -d 'How to route: balanced, thrifty, effort, stage.'
complete -c shunt -n '__shunt_in shunt init' -l overflow -r -f -d 'The provider that serves once your plan is spent.'
complete -c shunt -n '__shunt_in shunt init' -l force -d 'Replace an existing file.'
complete -c shunt -n '__shunt_in shunt init' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt init' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt check' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt check' -l strict -d 'Fail on warnings too.'
complete -c shunt -n '__shunt_in shunt check' -l format -r -f -a 'text github' -d 'With github, annotate each problem in a pull request.'
complete -c shunt -n '__shunt_in shunt check' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt check' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt check' -n 'not __fish_prev_arg_in --format --config' -F

complete -c shunt -n '__shunt_in shunt routes' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt routes' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt doctor' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt doctor' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt doctor' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt start' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt start' -l bind -r -f -d 'Where to listen. Port 0 picks a free one.'
complete -c shunt -n '__shunt_in shunt start' -l foreground -d 'Stay in this terminal, and log to it.'
complete -c shunt -n '__shunt_in shunt start' -l capture -r -f -a '(__fish_complete_directories)' -d 'Save each request here, prompts included, for replay.'
complete -c shunt -n '__shunt_in shunt start' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt stop' -l timeout -r -f -d 'How long turns in flight may take.'
complete -c shunt -n '__shunt_in shunt stop' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt restart' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt restart' -l bind -r -f -d 'Where to listen. Port 0 picks a free one.'
complete -c shunt -n '__shunt_in shunt restart' -l capture -r -f -a '(__fish_complete_directories)' -d 'Save each request here, prompts included, for replay.'
complete -c shunt -n '__shunt_in shunt restart' -l timeout -r -f -d 'How long turns in flight may take.'
complete -c shunt -n '__shunt_in shunt restart' -l force -d 'Go on even if the config looks half written.'
complete -c shunt -n '__shunt_in shunt restart' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt reload' -l force -d 'Go on even if the config looks half written.'
complete -c shunt -n '__shunt_in shunt reload' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt status' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt status' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt logs' -l follow -s f -d 'Wait for new lines.'
complete -c shunt -n '__shunt_in shunt logs' -l lines -s n -r -f -d 'Lines to show.'
complete -c shunt -n '__shunt_in shunt logs' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt export' -l format -r -f -a 'jsonl csv' -d 'JSON Lines, or CSV with a header.'
complete -c shunt -n '__shunt_in shunt export' -l since -r -f -d 'An age (30m, 12h, 7d, 4w), a date, `today` or `all`.'
complete -c shunt -n '__shunt_in shunt export' -l span-type -r -f -a 'turn router.auxiliary_inference router.judge router.discarded' -d 'Only turn, router.auxiliary_inference, router.judge or router.discarded.'
complete -c shunt -n '__shunt_in shunt export' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt import' -l client -r -f -d 'File rows that have no client under this.'
complete -c shunt -n '__shunt_in shunt import' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt import' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt import' -n 'not __fish_prev_arg_in --client --config' -F

complete -c shunt -n '__shunt_in --exactly shunt eval' -a init -d 'Find tasks in this repository\'s history'
complete -c shunt -n '__shunt_in --exactly shunt eval' -a run -d 'Have an agent do each task under each arm'
complete -c shunt -n '__shunt_in --exactly shunt eval' -a report -d 'Show an eval\'s figures and its verdict'
complete -c shunt -n '__shunt_in --exactly shunt eval' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt eval init' -l check -r -f -d 'What decides a task; {tests} stands for its test files. Default: by language.'
complete -c shunt -n '__shunt_in shunt eval init' -l setup -r -f -d 'Prepares each fresh copy, such as `npm ci`.'
complete -c shunt -n '__shunt_in shunt eval init' -l limit -r -f -d 'Stop at so many tasks.'
complete -c shunt -n '__shunt_in shunt eval init' -l out -r -F -d 'Where to write them.'
complete -c shunt -n '__shunt_in shunt eval init' -l agent -r -f -a 'claude codex' -d 'The client to write the file and arms for.'
complete -c shunt -n '__shunt_in shunt eval init' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt eval init' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt eval run' -l max-usd -r -f -d 'Stop at this cost, counting runs that were made earlier.'
complete -c shunt -n '__shunt_in shunt eval run' -l repeat -r -f -d 'Runs of each task under each arm.'
complete -c shunt -n '__shunt_in shunt eval run' -l jobs -r -f -d 'Runs at a time.'
complete -c shunt -n '__shunt_in shunt eval run' -l yes -d 'Start without asking.'
complete -c shunt -n '__shunt_in shunt eval run' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt eval run' -l outcomes -r -F -d 'Also write the CSV that `shunt train` reads.'
complete -c shunt -n '__shunt_in shunt eval run' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt eval run' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt eval run' -n 'not __fish_prev_arg_in --max-usd --repeat --jobs --config --outcomes' -F

complete -c shunt -n '__shunt_in shunt eval report' -l baseline -r -f -d 'What to compare the other arms with.'
complete -c shunt -n '__shunt_in shunt eval report' -l outcomes -r -F -d 'Also write the CSV that `shunt train` reads.'
complete -c shunt -n '__shunt_in shunt eval report' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt eval report' -l html -r -F -d 'Also write it as one HTML file.'
complete -c shunt -n '__shunt_in shunt eval report' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt eval report' -n 'not __fish_prev_arg_in --baseline --outcomes --html' -F

complete -c shunt -n '__shunt_in --exactly shunt service' -a install -d 'Write and enable a systemd user unit or launchd agent'
complete -c shunt -n '__shunt_in --exactly shunt service' -a uninstall -d 'Stop the service and remove its file'
complete -c shunt -n '__shunt_in --exactly shunt service' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt service install' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt service install' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt service uninstall' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in --exactly shunt token' -a add -d 'Make a client\'s token, and print it once'
complete -c shunt -n '__shunt_in --exactly shunt token' -a list -d 'Show which clients have a token'
complete -c shunt -n '__shunt_in --exactly shunt token' -a revoke -d 'Delete a client\'s token'
complete -c shunt -n '__shunt_in --exactly shunt token' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt token add' -l admin -d 'Let it see and force every client\'s sessions.'
complete -c shunt -n '__shunt_in shunt token add' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt token add' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt token add' -n 'not __fish_prev_arg_in --config' -f

complete -c shunt -n '__shunt_in shunt token list' -l json -d 'Print one JSON document.'
complete -c shunt -n '__shunt_in shunt token list' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt token list' -l help -d 'Show the usage and exit.'

complete -c shunt -n '__shunt_in shunt token revoke' -l config -r -F -d 'Use this config file instead of the default.'
complete -c shunt -n '__shunt_in shunt token revoke' -l help -d 'Show the usage and exit.'
complete -c shunt -n '__shunt_in shunt token revoke' -n 'not __fish_prev_arg_in --config' -f
