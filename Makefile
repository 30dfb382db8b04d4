PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint refresh benchmark

demo: .venv/installed
	@$(BIN)/gmond-batch metrics --demo

# Most of the time goes to waiting for real servers, so more workers than cores pay off.
test: .venv/installed-test
	$(BIN)/python -m pytest -n 4 --dist loadfile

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

# Without python3-venv, which takes root to install, Debian's Python makes a venv that has no pip.
.venv/bin/pip:
	$(PYTHON) -m venv .venv >/dev/null || { \
	    $(PYTHON) -m venv --without-pip .venv && cd .venv && \
	    mkdir -p apt/partial && apt="apt-get -qq -o Dir::State::Lists=$$PWD/apt -o Dir::Cache=$$PWD/apt" && \
	    $$apt update && $$apt download python3-pip-whl && dpkg -x python3-pip-whl*.deb pip && \
	    wheel=$$(echo pip/usr/share/python-wheels/pip-*.whl) && \
	    bin/python $$wheel/pip install --quiet --no-index $$wheel && rm -r apt pip *.deb; }

.venv/installed: setup.cfg | .venv/bin/pip
	$(BIN)/python -m pip install --quiet --upgrade 'pip>=22.3'
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-%: .venv/installed
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@
