PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test

demo: .venv/product
	@scripts/install-system-packages postgresql
	$(BIN)/datatrans demo

test: .venv/tools
	@scripts/install-system-packages postgresql redis-server orafce chromium docker-compose git
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 3 --dist worksteal

.venv/product: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e .
	@touch $@

.venv/tools: .venv/product
	$(BIN)/pip install -q -c constraints.txt -e '.[dev]'
	@touch $@
