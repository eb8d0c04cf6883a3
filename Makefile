PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-on test-oldest lint benchmark

demo: .venv/installed
	$(BIN)/polytome demo

test: .venv/installed
	$(BIN)/pytest -q -n 2 --dist loadgroup

# Other Pythons and other versions of the libraries get environments of their own.
RESOLUTION ?= highest
OTHER := build/$(notdir $(PYTHON))-$(RESOLUTION)

test-on: .venv/installed
	$(BIN)/uv venv -q --clear --python $(PYTHON) $(OTHER)
	$(BIN)/uv pip install -q --python $(OTHER) --resolution $(RESOLUTION) --compile-bytecode -e ".[test,cluster,onnx,serve,text]"
	$(OTHER)/bin/pytest -q -n 2 --dist loadgroup $(TESTS)

test-oldest:
	$(MAKE) test-on RESOLUTION=lowest-direct

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed
	$(BIN)/python -m benchmarks --data $(DATA) $(SUITES)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@
