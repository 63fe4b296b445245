PYTHON ?= python3
VENV ?= .venv
LOWEST ?= .venv-lowest
EXTRAS ?= cluster,postgres,dev
BIN := $(VENV)/bin
BENCHMARKS ?= overhead hostile_text load crowd lifecycle commands replay_speed ledger_speed shared_store shared_ledger import_speed dashboard embedding_latency
UV := uv==0.13.15
PEERS := .cache/peers
PEER_switchyard := nemo-switchyard==0.3.0
PEER_litellm := litellm[proxy]==1.108.22
# The tests start hundreds of processes, which would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run bench test test-only lint generate screenshot test-lowest test-real soak

run: $(VENV)/.installed
	@$(BIN)/shunt start
	@echo
	@$(BIN)/shunt replay examples/session.json
	@echo
	@echo 'To see this example as a page, run the next line and open example.html:'
	@echo '  $(BIN)/shunt replay examples/session.json --html example.html'

test: $(VENV)/.installed-dev
	@$(MAKE) --no-print-directory -j2 lint test-only

test-only: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-real: $(VENV)/.installed-dev
	$(BIN)/pytest -q -m real

soak: $(VENV)/.installed-dev
	$(BIN)/pytest -q -s -m soak

# With the oldest release of each dependency that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install -q $(UV)
	$(LOWEST)/bin/uv pip install -q -p $(LOWEST) --resolution lowest-direct -e '.[$(EXTRAS)]'
	$(LOWEST)/bin/pytest -q -n 2

bench: $(VENV)/.installed-dev $(PEERS)/switchyard/.installed $(PEERS)/litellm/.installed
	@for name in $(BENCHMARKS); do echo; echo "# $$name"; $(BIN)/python -m benchmarks.$$name || exit; done

$(PEERS)/%/.installed:
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install -q '$(PEER_$*)'
	@touch $@

generate: $(VENV)/.installed
	$(BIN)/python -m tools.generate

screenshot: $(VENV)/.installed-dev
	$(BIN)/python -m tools.screenshot

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

# uv is ten times as quick, but does not read pip's settings, such as a private index.
$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q $(UV) && $(BIN)/uv pip install -q -p $(VENV) -e '.[$(EXTRAS)]' \
	  || $(BIN)/pip install -q --no-compile -e '.[$(EXTRAS)]'
	@touch $@ $(VENV)/.installed
