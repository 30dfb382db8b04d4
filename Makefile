PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint refresh benchmark deb rpm

demo: .venv/installed
	@$(BIN)/python -m gmond_batch.demo

# Most of the time goes to waiting for real servers, so more workers than cores pay off.
test: .venv/installed-test
	$(BIN)/python -m pytest -n 6 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the golden files and the generated pages of the manual.
refresh: .venv/installed-test
	$(BIN)/python -m pytest --refresh -m golden

benchmark: .venv/installed-test
	$(BIN)/python -m benchmarks

# Each leaves its package in dist/.
deb rpm: .venv/installed
	$(BIN)/python -m packages $@

.venv/bin/pip:
	scripts/make-venv $(PYTHON) .venv

.venv/installed: setup.cfg | .venv/bin/pip
	$(BIN)/python -m pip install --quiet --upgrade 'pip>=22.3'
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
