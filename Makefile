PYTHON ?= python3
BIN := .venv/bin

# The modules that are imported must be compiled once, not in every test process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test

demo: .venv/core
	$(BIN)/firth demo

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	@# Idle PyTorch threads spin by default, which would starve the other test process.
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	@# Compiling every module ahead takes longer than the install, and most are never imported.
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	touch $@
