PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test conformance old-sqlite lint generate bench torture

demo: $(VENV)/.has-postgres
	$(BIN)/settlement demo

test: $(VENV)/.has-dev
	$(BIN)/pytest -n 4 --dist worksteal

# MCP's conformance scenarios, which the tests run.
conformance: build/conformance/.installed

build/conformance/.installed:
	npm install --silent --prefix $(@D) --no-package-lock --no-audit --no-fund \
		@modelcontextprotocol/conformance@0.2.0-alpha.12
	touch $@

old-sqlite: $(VENV)/.has-dev
	$(BIN)/python tools/old_sqlite.py $(ARGS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python tools/generate.py --check

generate: $(VENV)/.has-dev
	$(BIN)/python tools/generate.py

bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

torture: $(VENV)/.has-dev
	$(BIN)/python -m tests.torture $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One marker for each extra that has been installed.
$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[$*]'
	touch $@
