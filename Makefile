PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/base
	$(BIN)/btd demo

test: .venv/dev
	$(BIN)/pytest -n auto

# mypy and import-linter see nodes/, trees/ and visualize/ as one package only in an installed copy.
lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@copy=$$(mktemp -d) && trap 'rm -rf "$$copy"' EXIT && \
	cp -r bt_decision pyproject.toml "$$copy" && cp -r nodes trees visualize "$$copy/bt_decision" && \
	cd "$$copy" && "$(CURDIR)/$(BIN)/mypy" --cache-dir "$(CURDIR)/.mypy_cache" -p bt_decision && \
	"$(CURDIR)/$(BIN)/lint-imports" --no-cache

bench: .venv/bench
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/dev .venv/bench: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$(@F)]"
	@touch $@
