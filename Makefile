# `make demo` and `make test` need only Python 3.11 or later and a C compiler. They set up .venv themselves.

PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin
PYTEST_FLAGS ?= -n auto --dist worksteal

# NVIDIA publishes NVRTC for Linux. Elsewhere the tests that need it are skipped.
EXTRAS_examples := examples
EXTRAS_test := test $(if $(filter Linux,$(shell uname -s)),cuda)
EXTRAS_lint := lint
EXTRAS_bench := bench
EXTRAS_site := site

.PHONY: demo test test-long sanitize assemble lint format docs bench site clean
.PRECIOUS: .venv/has-%

demo: .venv/has-examples
	$(BIN)/python examples/demo.py build/demo

test: .venv/has-test
	@mkdir -p build
	$(BIN)/pytest $(PYTEST_FLAGS) --basetemp=build/pytest

# What `make test` leaves out to stay within CI's time. Run it before a release.
test-long: .venv/has-test
	@mkdir -p build
	$(BIN)/pytest $(PYTEST_FLAGS) --basetemp=build/pytest-long -m long

# The CUDA code under AddressSanitizer, in the thread order that `make test` does not use; then random laws, on the CPU
# too and also under UndefinedBehaviorSanitizer. It takes too long for CI, which runs a few of those laws.
sanitize: .venv/has-test
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 LOCALMATH_CXXFLAGS="-fsanitize=address -g1" \
	LOCALMATH_CUDA_ORDER=reverse LOCALMATH_CUDA_WORKSPACE=apart LM_BACKENDS=cuda-emulated \
	$(BIN)/pytest $(PYTEST_FLAGS) --capture=sys -k "cuda and not (filecheck or test_drivers)"
	$(BIN)/python -m tools.fuzz --sanitize --cc gcc --backends cpu2 forward --count 16

# ptxas on every kernel that `make test` has compiled, and on the benchmarks', which must not spill.
assemble: .venv/has-test
	@test -d build/pytest || $(MAKE) test
	$(BIN)/python tools/assemble_cuda $(ASSEMBLE_FLAGS) build/pytest
	$(BIN)/python tools/assemble_cuda --benchmarks --no-spills
	$(BIN)/python tools/gpu_report chain

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/has-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

# The pages that are generated from the code.
docs: .venv/has-examples
	$(BIN)/python tools/error_index.py
	$(BIN)/python tools/ir_reference.py

bench: .venv/has-bench
	$(BIN)/python -m benchmarks

site: .venv/has-site
	$(BIN)/mkdocs build --strict

clean:
	rm -rf .venv build dist site

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "LocalMath needs Python 3.11 or later: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[$$(echo $(EXTRAS_$*) | tr ' ' ,)]"
	@touch $@
