# Each target installs what it needs into the checkout. Python 3.11 or later and git are enough.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-pythons test-agents lint docs bench

demo: .venv/.installed
	$(BIN)/loop demo

test: .venv/.developing
	$(BIN)/pytest -n auto

test-pythons: .venv/.developing
	$(BIN)/pytest -m install
	PYTHON=$(PYTHON) scripts/demo-pythons

test-agents: .venv/.developing
	scripts/install-agents
	scripts/loopback $(BIN)/pytest -m agents -n 2

lint: .venv/.developing
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.developing
	$(BIN)/python -m scripts.reference

bench: .venv/.developing
	scripts/install-agents
	scripts/install-peers
	scripts/loopback $(BIN)/python -m bench

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
