PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
# tests/conftest.py puts the longest files first, and xdist would order them by their number of tests.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Without bytecode, every process that a test starts would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test test-fast test-gpu lint

setup: $(INSTALLED)

$(INSTALLED): setup.cfg constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	@# mmengine requires the OpenCV that links to libGL. The headless one shares its folder, so it is written last.
	$(BIN)/python -m pip install --constraint constraints.txt --force-reinstall --no-deps opencv-python-headless
	touch $@

demo: setup
	$(BIN)/pi-mmdet demo --out work_dirs/demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# These tests are written for the CPU, and some start two ranks.
test test-fast: export CUDA_VISIBLE_DEVICES = -1

test: setup
	$(PYTEST) --durations 25 $(PYTEST_ARGS)

test-fast: setup
	$(PYTEST) --durations 5 -m "not slow" $(PYTEST_ARGS)

test-gpu: setup
	$(BIN)/pytest tests/gpu $(PYTEST_ARGS)
