# Every target sets up .venv by itself. Choose the interpreter with `make PYTHON=python3.12 ...`.
PYTHON ?= python3
BIN := .venv/bin
CORES = $(shell getconf _NPROCESSORS_ONLN)
# Without cached bytecode, each of pytest's workers would compile all that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install demo start check test suite floors lint format bench agents web docs

install: .venv/installed

demo: .venv/installed
	$(BIN)/forkmind demo

start: .venv/installed
	$(BIN)/forkmind start

# For everyday use: every test that starts no program of its own.
check: lint .venv/compiled
	$(BIN)/pytest -n $(CORES) --dist worksteal --quick -q -rfE $(ARGS)

test: lint suite

# One worker more than there are cores, since these tests also wait.
suite: .venv/compiled
	$(BIN)/pytest -n $$(($(CORES) + 1)) --dist worksteal $(ARGS)

# Tries the oldest version that pyproject.toml allows of each dependency, in an environment of its own.
FLOORS := build/floors
FLOORS_INSTALL := $(FLOORS)/bin/uv pip install --quiet --python $(FLOORS)/bin/python
FLOORS_TESTS := $(addprefix tests/,capsules capture/proxy cli history providers regression server spaces store timetravel wire)
floors:
	$(PYTHON) -m venv --clear $(FLOORS)
	$(FLOORS)/bin/pip install --quiet uv==0.13.15
	$(FLOORS_INSTALL) --resolution lowest-direct --editable '.[postgres,otel]'
	$(FLOORS)/bin/python .ci/smoke.py
	$(FLOORS)/bin/pip freeze --exclude-editable > $(FLOORS)/versions.txt
	$(FLOORS_INSTALL) --constraint $(FLOORS)/versions.txt anthropic hypothesis openai pytest pytest-asyncio pytest-timeout pytest-xdist trustme
	$(FLOORS)/bin/pytest -n $(CORES) --dist worksteal --quick -q -rfE $(FLOORS_TESTS) $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Compiles every package first, as pip does for users, and passes over a file that does not compile.
bench: .venv/installed-dev
	$(BIN)/python -W ignore -m compileall -qq -j0 .venv/lib || true
	$(BIN)/python -m bench $(ARGS)

# Records third-party agents and reruns them offline. Each is installed into an environment of its own under AGENTS.
AGENTS ?= build/agents
AGENT_NAMES := $(basename $(notdir $(wildcard tests/agents/requirements/*.txt)))
agents: .venv/installed-dev $(AGENT_NAMES:%=$(AGENTS)/%/installed)
	$(BIN)/python -m tests.agents $(AGENTS) $(ARGS)

$(AGENTS)/%/installed: tests/agents/requirements/%.txt | $(AGENTS)/uv/bin/uv
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(AGENTS)/uv/bin/uv pip install --quiet --python $(@D)/bin/python --requirement $<
	touch $@

$(AGENTS)/uv/bin/uv:
	$(PYTHON) -m venv $(AGENTS)/uv
	$(AGENTS)/uv/bin/pip install --quiet uv==0.13.15

# Rewrites the generated references.
docs: .venv/installed
	$(BIN)/python docs/generate.py

# Rebuilds the dashboard's committed types and bundle. Needs Node.js.
web: .venv/installed
	$(BIN)/python -m forkmind.server.openapi > web/openapi.json
	cd web && npm ci && npm run types && npm run format && npm run build

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
	  { echo "ForkMind needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch .venv/installed $@

# Collecting the tests caches the bytecode of what they import, which is a small part of what is installed.
# An error is left for the real run to report.
.venv/compiled: .venv/installed-dev
	$(BIN)/pytest --collect-only > /dev/null || true
	touch $@
