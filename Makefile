PYTHON ?= python3
BIN := .venv/bin

# The modules that are imported must be compiled once, not in every test process.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint lowest pytest quick test

demo: .venv/core
	$(BIN)/firth demo

test: .venv/dev
	$(MAKE) -j 2 lint pytest

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# By default idle PyTorch and BLAS threads spin, and Ray's workers give way to all else.
# Either would starve one of the test processes.
SHARING := OMP_WAIT_POLICY=passive OPENBLAS_NUM_THREADS=1 RAY_worker_niceness=0
PYTEST := $(SHARING) $(BIN)/pytest -n 2 --dist loadfile

pytest: .venv/dev
	$(PYTEST)

# The linter, and the tests that need no network, browser or cluster.
QUICK := jobs options tables tools values text forms results bag learners units classifiers

quick: .venv/dev
	$(BIN)/ruff check .
	$(PYTEST) $(QUICK:%=tests/test_%.py)

# The quick tests, with the lowest version that pyproject.toml allows of each package.
LOWEST := $(BIN)/uv pip install --quiet --python .venv/lowest --resolution lowest-direct

lowest: .venv/dev
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	@# The core comes first, since the extras need later versions of some of its packages.
	$(LOWEST) -e .
	.venv/lowest/bin/firth demo
	$(LOWEST) -e '.[dev]'
	$(SHARING) .venv/lowest/bin/pytest -n 2 --dist loadfile $(QUICK:%=tests/test_%.py)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	@# Compiling every module ahead takes longer than the install, and most are never imported.
	$(BIN)/python -m pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	touch $@
