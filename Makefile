PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench install

demo: install
	PATH="$(CURDIR)/$(BIN):$$PATH" recipes/demo/run.sh

# Threads that spin while they wait would hold up the other processes.
test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy asrkit

bench: install
	$(BIN)/pip install --editable ".[dev,bench]"
	$(BIN)/python benchmarks/speed.py

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev]"
	# transformers holds tokenizers back, so the one that users get is tested from here.
	$(BIN)/pip install --no-deps --upgrade --target .venv/newest tokenizers
	touch $@
