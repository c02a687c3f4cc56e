PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
PYTEST := $(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder --durations=10
WALK_THROUGH := tests/engine/test_walk_through.py

.PHONY: run test test-images test-fast test-slow test-xformers lint bench refresh-catalog docs pins

# Set up, and render the matrix.
run: $(VENV)/.run
	$(BIN)/rocm-factory render

# Set up, and run the tests that need no engine, and one whole build. That uses your Docker, or as root a private one.
test: $(VENV)/.dev
	$(PYTEST) $(WALK_THROUGH) tests/unit

# The other tests that build images.
test-images: $(VENV)/.dev
	$(PYTEST) tests/engine --ignore $(WALK_THROUGH)

# Only the tests that need no engine.
test-fast: $(VENV)/.dev
	$(PYTEST) tests/unit

# The tests that are too long for CI. They need about 60 GB of disk. TESTS=tests/engine/test_real_rocm.py takes a part.
test-slow: $(VENV)/.dev
	$(PYTEST) -m 'slow and not whole_xformers' $(TESTS)

# The real xformers with its fewest kernels: compiled, linked and imported. After a stop, it goes on where it was.
test-xformers: $(VENV)/.dev
	$(BIN)/pytest -s -m whole_xformers tests/engine/test_whole_xformers.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/rocm-factory render --check

# Needs root, and about two hours. BENCH=speed takes a part.
bench: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(BENCH)

# For maintainers: read the live sources into the catalog, and bring what is made from it up to date.
refresh-catalog: $(VENV)/.run
	$(BIN)/rocm-factory refresh-catalog
	$(MAKE) run docs

docs: $(VENV)/.run
	$(BIN)/rocm-factory compatibility-table > docs/compatibility.md

# After a change to the dependencies in pyproject.toml.
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
pins: $(VENV)/.run
	$(COMPILE) pyproject.toml --group build -o requirements/run.txt
	$(COMPILE) pyproject.toml --group build --group dev -c requirements/run.txt -o requirements/dev.txt

$(VENV)/.run: requirements/run.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=...")'
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --require-hashes -r requirements/run.txt
	$(PIP) install --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q factory
	@touch $@

$(VENV)/.dev: requirements/dev.txt $(VENV)/.run
	$(PIP) install --require-hashes -r requirements/dev.txt
	@touch $@
