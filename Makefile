# Needs Python 3.11 or later. Everything else is installed on first use, into .venv.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYQT6 := .venv/pyqt6
LOWEST := .venv/lowest

# A window needs a display; without one, Xvfb lends a virtual one.
XVFB = $(if $(shell command -v xvfb-run),xvfb-run --auto-servernum --server-args="-screen 0 1920x1200x24")
HAS_DISPLAY = $(or $(DISPLAY),$(WAYLAND_DISPLAY),$(filter Darwin,$(shell uname)))

# The test processes fill the cores, so the libraries' own threads would only wait for each other.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 LP_NUM_THREADS=0

.PHONY: demo test test-lowest lint docs benchmarks app-packages test-packages

demo: app-packages $(READY)
ifneq ($(HAS_DISPLAY),)
	$(BIN)/fibseg view --sample
else
	$(XVFB) $(BIN)/fibseg run --sample -o demo-output
	@echo "There is no display. Open $(CURDIR)/demo-output/report.html or bundles.png beside it."
endif

test: test-packages $(READY) $(PYQT6)
	$(ONE_THREAD) $(XVFB) $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadscope
	PYTHONPATH=$(PYQT6) PYTEST_QT_API=pyqt6 QT_API=pyqt6 $(XVFB) $(BIN)/pytest -m pyqt6 tests/plugin

# Enough tests to use every direct dependency, each at the lowest version that we allow. numba gets
# a cache of its own, or the two versions would overwrite each other's.
test-lowest: test-packages $(LOWEST)/.ready
	$(ONE_THREAD) NUMBA_CACHE_DIR=$(CURDIR)/$(LOWEST)/numba $(XVFB) $(LOWEST)/bin/pytest \
		--numprocesses auto --maxprocesses 4 --dist loadscope --disable-warnings @.ci/lowest-tests

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/mkdocs build --strict

benchmarks: test-packages $(READY)
	$(XVFB) $(BIN)/python -m benchmarks

app-packages:
	@sh .ci/debian-packages app

test-packages:
	@sh .ci/debian-packages app test

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fibseg needs Python 3.11+")'
	@$(PYTHON) -c 'import ensurepip' 2>/dev/null || sh .ci/debian-packages venv
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[app,cluster,dev,docs]'
	touch $@

$(LOWEST)/.ready: $(READY)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--compile-bytecode --editable '.[app,cluster,test]'
	touch $@

# napari[all] brings PyQt6, so the app is tested under it too. It is GPL, and lies apart from the
# environment, where the app would prefer it to PySide6.
$(PYQT6): | $(READY)
	$(BIN)/python -m pip install --quiet --target $@ 'PyQt6>=6.8'
