"""Tables of programs: what each does, and which of them only run another."""

from shunt.features.call_kinds import kinds_by_name


def _set(names: str) -> frozenset[str]:
    return frozenset(names.split())


def _sets(table: dict[str, str]) -> dict[str, frozenset[str]]:
    return {name: _set(values) for names, values in table.items() for name in names.split(",")}


# These say nothing about a command that also does something else.
NEUTRAL = _set(
    "cd pushd popd echo printf true false : set export unset source . sleep wait exit return read"
    " shift break continue local trap shopt ulimit umask clear disown alias hash seq yes let"
    " deactivate do done then else fi time"
)
# Exit code 1 from these means "no".
PREDICATES = _set(
    "grep egrep fgrep zgrep rg ag ack diff cmp test [ [[ which type whereis pgrep pidof lsof"
    " pkill killall"
) | {"git grep", "git diff", "git check-ignore", "git merge-base", "git config", "git show-ref"}

COMPILERS = _set(
    "gcc g++ cc c++ clang clang++ tcc nvcc gfortran rustc javac kotlinc scalac swiftc ghc ocamlc"
    " ocamlopt cobc coqc nasm mpicc emcc pdflatex xelatex lualatex latexmk"
)
# Test runners whose names do not say so.
TEST_RUNNERS = _set("tox nox nose2 behave trial ava tap jasmine karma cucumber pest bats prove")
# Checks whose arguments say which tests or files they cover.
CHECKERS = (COMPILERS | TEST_RUNNERS) | _set(
    "pytest unittest doctest nosetests mypy pyright basedpyright"
    " pyre pytype pylint flake8 pyflakes pycodestyle pydocstyle bandit vulture py_compile"
    " compileall lint-imports sphinx-build jest vitest mocha tsc tsgo"
    " vue-tsc svelte-check eslint oxlint stylelint knip webpack rollup esbuild tsup golint"
    " staticcheck golangci-lint gotestsum govulncheck checkstyle ctest clang-tidy cppcheck rspec"
    " rubocop standardrb phpunit phpstan psalm shellcheck actionlint"
    " hadolint yamllint markdownlint markdownlint-cli2 codespell"
)
# Each edits files unless it is given a flag that makes it a check.
FORMATTERS = _set("black isort rustfmt oxfmt") | {"ruff format", "cargo fmt", "go fmt", "deno fmt"}
# Each prints its result unless it is given a flag that makes it an edit or a check.
PRINTING_FORMATTERS = _set("prettier gofmt goimports clang-format autopep8 yapf shfmt") | {
    "biome format"
}
CHECKING_FLAGS = _set("--check --check-only -c -l --list-different --diff -d --dry-run")
WRITING_FLAGS = _set("--write -w -i --in-place --fix --autocorrect")
INFO_FLAGS = _set("--version -version -V --help -help -h")
LISTING_FLAGS = _set(
    "--collect-only --co --fixtures --markers --listTests --list --showConfig --print-config"
    " --init -dumpversion -dumpmachine --just-print"
)

PROGRAMS = kinds_by_name(
    read="cat bat tac head tail less more nl wc ls ll tree find fd grep egrep fgrep zgrep rg ag"
    " ack sed awk gawk cut sort uniq tr rev paste join comm column fold fmt expand diff cmp jq yq"
    " file stat du df pwd which type whereis realpath readlink basename dirname test [ [[ od xxd"
    " hexdump strings readelf objdump nm ldd size md5sum sha1sum sha256sum sha512sum shasum cksum"
    " base64 zcat bzcat xzcat zipinfo ps pgrep pidof top free uptime nproc lscpu lsblk lsof ss"
    " fuser netstat uname whoami id groups hostname date env printenv locale getent getconf man"
    " lsb_release sw_vers nvidia-smi journalctl dmesg apt-cache dpkg-query ffprobe pdfinfo"
    " identify arch jobs addr2line json.tool Get-Content Get-ChildItem Select-String"
    " Select-Object Select",
    edit="mv cp rm ln touch tee patch apply_patch applypatch truncate rename rsync install unlink"
    " shred dos2unix ed sponge Set-Content Add-Content",
)
REMOVERS = _set("rm unlink shred")
# These write to their last argument, and some of them to the others too.
WRITERS_TO_LAST = _set("cp mv ln install rsync sed yq awk gawk truncate dos2unix sponge")
WRITERS_TO_ALL = _set("tee touch")
SUBCOMMANDS = {
    "git": kinds_by_name(
        read="status diff log show blame grep ls-files ls-tree ls-remote rev-parse rev-list"
        " cat-file describe shortlog reflog show-ref for-each-ref merge-base check-ignore"
        " diff-tree name-rev count-objects fsck range-diff cherry",
        edit="apply am mv rm restore",
    ),
    "go": kinds_by_name(check="test build vet", read="list doc env version"),
    "cargo": kinds_by_name(check="test build check clippy nextest bench", read="tree metadata"),
    "ruff": kinds_by_name(check="check"),
    "ty": kinds_by_name(check="check"),
    "biome": kinds_by_name(check="check lint ci"),
    "deno": kinds_by_name(check="test check lint"),
    "dotnet": kinds_by_name(check="test build"),
    "swift": kinds_by_name(check="test build"),
    "zig": kinds_by_name(check="test build"),
    "mix": kinds_by_name(check="test compile"),
    "dune": kinds_by_name(check="test runtest build"),
    "cabal": kinds_by_name(check="test build"),
    "stack": kinds_by_name(check="test build"),
    "lake": kinds_by_name(check="test build"),
    "flutter": kinds_by_name(check="test build analyze"),
    "bazel": kinds_by_name(check="test build"),
    "meson": kinds_by_name(check="test compile"),
    "rails": kinds_by_name(check="test"),
    "playwright": kinds_by_name(check="test"),
    "cypress": kinds_by_name(check="run"),
    "vite": kinds_by_name(check="build"),
    "next": kinds_by_name(check="build lint"),
    "astro": kinds_by_name(check="build check"),
    "ng": kinds_by_name(check="test build lint"),
    "mkdocs": kinds_by_name(check="build"),
    "pre-commit": kinds_by_name(check="run"),
    "terraform": kinds_by_name(check="validate"),
    "manage.py": kinds_by_name(check="test check"),
    "django": kinds_by_name(check="test check"),
    "django-admin": kinds_by_name(check="test check"),
    "setup.py": kinds_by_name(check="test build build_ext"),
    "hatch": kinds_by_name(check="test build"),
    "poetry": kinds_by_name(check="build check", read="show"),
    "uv": kinds_by_name(check="build", read="tree"),
    "pip": kinds_by_name(read="list show freeze"),
    "conda": kinds_by_name(read="list info"),
    "gem": kinds_by_name(read="list"),
    "apt": kinds_by_name(read="list show search policy"),
    "brew": kinds_by_name(read="list info"),
    "docker": kinds_by_name(check="build", read="ps images logs inspect"),
    "kubectl": kinds_by_name(read="get describe logs"),
    "systemctl": kinds_by_name(read="status"),
    "tmux": kinds_by_name(read="ls capture-pane"),
}
# Git subcommands that only list when they are given no name, or one of these.
GIT_LISTINGS = _sets(
    {
        "branch,tag": "-l --list -a -r --contains --merged --points-at",
        "remote": "show get-url",
        "config": "--get --get-all --get-regexp -l --list",
        "stash,worktree": "list show",
    }
)
DATABASE_CLIENTS = _set("sqlite3 psql mysql mariadb duckdb")
GITHUB_READS = _set("view list diff status checks search api")
GITHUB_WRITING_FLAGS = _set("-X --method -f -F --field --raw-field --input")

PACKAGE_MANAGERS = _set("npm pnpm yarn bun")
# Their `run` takes the name of one of the project's scripts, or else a command.
SCRIPT_RUNNERS = _set("pdm hatch pipenv poetry rye pixi")
PACKAGE_READS = _set("ls list view info why outdated explain root")
PACKAGE_COMMANDS = _set("install i ci add remove uninstall update create init publish pack link")
# Their arguments are the names of tasks. The first kind builds when it is given none.
BUILD_TOOLS = _set("make ninja rake scons xcodebuild")
TASK_RUNNERS = _set("mvn gradle sbt ant just task turbo nx composer poe invoke inv")
# A task or a script is a check if its name has one of these words.
CHECK_TASKS = _set(
    "test tests check checks lint build typecheck types type tsc verify validate compile ci e2e"
    " spec coverage vet clippy all package assemble knip pytest mypy eslint vitest jest"
)
EDIT_TASKS = _set("format fmt fix")
OTHER_TASKS = _set(
    "clean distclean mrproper install uninstall run start serve dev watch deploy help setup up"
    " down release publish migrate depend deps config defconfig menuconfig"
)
CHECK_SCRIPTS = (
    *("test", "runtest", "unittest", "selftest", "check", "verif", "repro", "validat", "lint"),
    *("smoke", "typecheck"),
)
NOT_CHECK_SCRIPTS = ("checkout", "checkpoint", "reproject", "reprocess", "testbed", "testdisk")
# A script whose name starts with one of these only prepares something.
PREPARING_VERBS = _set("gen generate create make setup add install write")
EDITING_VERBS = _set("fix patch update apply rewrite replace modify edit")

SHELLS = _set("sh bash zsh dash ksh")
# With the flags that are followed by a program's text.
INTERPRETERS = _sets(
    {
        "python": "-c",
        "node,tsx,ts-node,deno": "-e -p --eval --print eval",
        "ruby,perl,Rscript,lua,julia": "-e -E",
        "php": "-r",
        "java,expect": "",
    }
)
SYNTAX_FLAGS = _sets({"node": "--check -c", "ruby,perl": "-c -wc", "php": "-l"})
ALIASES = {
    "py.test": "pytest",
    "py": "python",
    "pypy": "python",
    "nodejs": "node",
    "gmake": "make",
    "mvnw": "mvn",
    "gradlew": "gradle",
    "podman": "docker",
    "gsed": "sed",
    "sphinx": "sphinx-build",
    "sphinx.cmd.build": "sphinx-build",
    "$PYTHON": "python",
    "$PY": "python",
    "$CC": "cc",
    "$MAKE": "make",
}

# Each runs the rest of its arguments, with the flags that are followed by a value.
WRAPPERS = _sets(
    {
        "env": "-u -C",
        "sudo,doas": "-u -g",
        "time": "-f -o",
        "timeout,gtimeout": "-s -k --signal",
        "nice,ionice,taskset": "-n -c",
        "stdbuf,nohup,setsid,exec,command,builtin,corepack,valgrind,xvfb-run,busybox,ccache": "",
        "rtk,rtk proxy,rtk test,rtk lint,rtk err,cross-env,dotenv,c8,nyc": "",
        "strace,ltrace": "-e -o -s",
        "xargs": "-I -n -P -L -d -a",
        "npx,bunx,pnpx,npm exec,pnpm exec,pnpm dlx,yarn exec,yarn dlx,bun x": "-p --package",
        "uv run,uvx,pipx run": "--with --python -p --project --directory --extra --group --from"
        " --package --env-file --with-requirements",
        "poetry run,pipenv run,pdm run,hatch run,rye run,pixi run,bundle exec,opam exec": "",
        "conda run,mamba run,micromamba run": "-n --name -p --prefix",
        "coverage run": "--source --rcfile",
        "mise exec,fnm exec,volta run": "--using --node",
        "docker exec,docker run,docker-compose exec,docker-compose run,kubectl exec": "-e --env"
        " -u --user -w --workdir -v --volume -p --name --network --platform --entrypoint -n",
    }
)
# These name a duration, a container or an image before the command.
WRAPPERS_WITH_OPERAND = ("timeout", "gtimeout", "docker", "kubectl")

# Flags that are followed by a value, which must not be taken for a subcommand or a target.
VALUE_FLAGS = _set(
    "-k -m -p -n -c -C -o -f -t -e -I -L -W -X -j -run -count -timeout -tags -bench -pl --tb"
    " --maxfail --ignore --deselect --cov --cov-report --timeout --rootdir --durations --config"
    " --config-file --project --reporter --filter --grep --testNamePattern --test-name-pattern"
    " --settings --parallel --verbosity --features --package --manifest-path --target --prefix"
    " --cwd --dir --workspace --select --format --output-format --ext --max-warnings --outDir"
    " --junitxml --color --log-level --import --require --loader --git-dir --work-tree -cp"
    " -classpath --class-path --repo"
)
# Programs that use the letters above otherwise.
OWN_VALUE_FLAGS = _sets(
    {
        "make,ninja": "-C -f -j -I",
        "pnpm": "-C -F --dir --filter",
        "npm": "-w --workspace --prefix",
        "go": "-C -o -p -run -count -timeout -tags -bench -coverprofile -ldflags",
        "unittest": "-k -s -p -t",
        "python": "-W -X",
        "perl,ruby": "-I -r",
        "node,tsx,ts-node": "-r --require --import --loader --env-file",
    }
)
