PYTHON ?= python3
BIN := .venv/bin
# The models are tiny, so two processes of one thread beat one of two. tests/conftest.py puts the files in order.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

# LTXCHAIN_TEST_BF16=native or emulated runs the tests as on such a CPU. This takes the answer to R's workers too.
ifdef LTXCHAIN_TEST_BF16
test-r: export PYTHONPATH := $(CURDIR)/tests/other_cpu
endif

# The tests start many Pythons, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := setup
.PHONY: setup demo studio check test gpu lint lint-page test-python test-r

setup: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	RPY2_CFFI_MODE=ABI $(BIN)/python -m pip install --quiet -c constraints.txt -e '.[r,storyboard,dev]'
	touch $@

demo: setup
	$(BIN)/ltxchain generate "a red ball on a black background" --model demo --seconds 10 -o demo.mp4

studio: setup
	$(BIN)/ltxchain studio demo.toml --model demo

check: lint
	$(PYTEST) -m "not slow"

# The linters and R each keep one core busy, so they run side by side.
test: setup
	$(MAKE) --jobs=2 lint lint-page test-r
	$(MAKE) test-python

gpu: setup
	$(BIN)/python -m benchmarks.gpu_run gpu-results

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

node_modules/.installed: package.json package-lock.json
	npm ci --silent
	touch $@

lint-page: node_modules/.installed
	npm run --silent check

test-python: setup node_modules/.installed
	$(PYTEST)

test-r: setup
	LTXCHAIN_PYTHON="$(CURDIR)/$(BIN)/python" sh r-package/tools/check.sh
