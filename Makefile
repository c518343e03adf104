PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-bounds lint docs bench lock

demo: .venv/.product
	$(BIN)/trailcast demo $(ARGS)

test: .venv/.tools
	$(BIN)/pytest $(ARGS)

test-bounds: .venv/.tools
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest tests/kernels/test_lanes.py tests/models tests/sessions tests/state tests/pipeline tests/ingest tests/evaluation tests/streams/files $(ARGS)

lint: .venv/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.tools
	$(BIN)/python docs/generate.py

bench: .venv/.tools
	$(BIN)/python -m benchmarks $(ARGS)

lock: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra dev pyproject.toml -o requirements.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

.venv/.product: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint requirements.lock --editable .
	@touch $@

.venv/.tools: pyproject.toml requirements.lock | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint requirements.lock --editable '.[dev]'
	@touch $@
