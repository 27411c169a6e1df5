PYTHON ?= python3
PORT ?= 8000
BIN := .venv/bin

.PHONY: run test test-slow lint benchmark lock

# Tests start many processes, and each would otherwise compile the package again.
unexport PYTHONDONTWRITEBYTECODE

run: .venv/installed
	$(BIN)/kernelshift serve --demo --port $(PORT)

test: .venv/installed-dev
	$(BIN)/pytest -n 2 -m "not slow"

test-slow: .venv/installed-dev
	$(BIN)/pytest -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Rewrites the tables of docs/benchmarks/speed.md. Nothing else should be running.
benchmark: .venv/installed-dev
	$(BIN)/pip install --quiet -r benchmarks/peers/intelex.txt -r benchmarks/peers/skada.txt
	$(BIN)/python -m benchmarks.wide --write

# Run it after changing a dependency in pyproject.toml.
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml
lock:
	$(COMPILE) --all-extras --group dev -o requirements-dev.txt
	$(COMPILE) -c requirements-dev.txt --extra text -o requirements.txt
	$(COMPILE) -c requirements-dev.txt --all-extras -o requirements-scale-out.txt

.venv/installed: pyproject.toml requirements.txt
	@echo "Installing into .venv, which takes about a minute."
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements.txt -e .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@
