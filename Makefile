PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint bench docs

run: .venv/.has-base
	$(BIN)/python examples/histogram.py

test: .venv/.has-test
	$(BIN)/lit --succinct --verbose test/lit
	$(BIN)/pytest --quiet --numprocesses auto

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/basedpyright
	$(BIN)/lint-imports

bench: .venv/.has-bench
	$(BIN)/python benchmarks/run.py --avx2 --size medium large --chart docs/performance.svg
	$(BIN)/python benchmarks/run.py --variants
	$(BIN)/python benchmarks/checked.py
	$(BIN)/python benchmarks/simt.py
	$(BIN)/python benchmarks/interrupts.py
	$(BIN)/python benchmarks/compile_time.py
	$(BIN)/python benchmarks/startup.py
	$(BIN)/python benchmarks/npu_device.py
	$(BIN)/python benchmarks/footprint.py
	$(BIN)/python benchmarks/debugger.py
	$(BIN)/python benchmarks/profiler.py

docs: .venv/.has-base
	$(BIN)/python docs/generate.py
	$(BIN)/python docs/stubs

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
