PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
# Running needs no development tools. Once they are installed, they are kept up to date with the rest.
RUNNABLE := $(or $(wildcard $(READY)),.venv/.runnable)

.PHONY: run quick test conformance lint reference bench programs soak

run: $(RUNNABLE)  ## start the server
	@echo 'To use the tilldawn command in another terminal: export PATH="$(CURDIR)/.venv/path:$$PATH"'
	$(BIN)/tilldawn up $(ARGS)

quick: $(READY)  ## run the tests that need no server process, browser, agent program or PostgreSQL
	$(BIN)/pytest -q -n 3 --dist worksteal -m 'not slow' $(ARGS)

test: $(READY)  ## run all tests; many of them wait for processes, so two cores can carry four workers
	$(BIN)/pytest -q -n 4 --dist worksteal $(ARGS)

conformance: $(READY)  ## check the whole table in docs/agents.md, with all six agent programs
	$(BIN)/pytest -q -n 2 --dist worksteal --no-skips --all-agents tests/conformance $(ARGS)

lint: $(READY)  ## check style, types and the order of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

reference: $(READY)  ## generate the reference pages of the manual from the code
	$(BIN)/python -m scripts.reference

bench: $(READY)  ## measure; ARGS names some of the benchmarks, or --scale 10
	$(BIN)/python -m bench $(ARGS)

soak: $(READY)  ## a long night under random kills
	$(BIN)/python -m tests.soak $(ARGS)

programs:  ## install the real agent programs that the tests run, and GitHub's schemas
	cd tests/support/github && npm ci --no-audit --no-fund
	cd tests/programs && npm ci --no-audit --no-fund

# .venv/path holds the command alone, so that putting it on the PATH does not change which Python cards find.
# An existing .venv is kept: making it again with another Python would leave a mix of the two.
$(READY): EXTRAS := [dev]
$(READY) .venv/.runnable: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.$(EXTRAS)'
	$(BIN)/python -m compileall -q src
	mkdir -p .venv/path && ln -sf ../bin/tilldawn .venv/path/tilldawn
	touch $@
