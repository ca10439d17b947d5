PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
EVERYTHING := ".[dev,envpool,export,keyboard,mujoco,ray,report,tensorboard,video]"
PYTEST ?= --numprocesses 2
LOWEST ?= .venv-lowest
NEWEST ?= .venv-newest

.PHONY: demo test test-lowest test-newest lint benchmark reference

demo: $(VENV)/.base
	$(BIN)/tutelage quickstart
	@echo "First put tutelage on your path:  . $(BIN)/activate"

test: $(VENV)/.dev
	$(BIN)/python -m pytest $(PYTEST)

# Every lower bound of pyproject.toml becomes a pin, so one that cannot be installed fails here.
test-lowest: | $(LOWEST)/bin/python
	grep -oE '"[a-z][^"]*>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/pins.txt --editable $(EVERYTHING)
	$(LOWEST)/bin/python -m pytest $(PYTEST)

# What pip picks today. The newest JAX needs a recent Python: make test-newest PYTHON=python3.14
test-newest: | $(NEWEST)/bin/python
	$(NEWEST)/bin/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable $(EVERYTHING)
	$(NEWEST)/bin/python -m pytest $(PYTEST)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.dev
	$(BIN)/python benchmarks/speed.py

reference: $(VENV)/.base
	$(BIN)/python docs/generate.py

$(BIN)/python $(LOWEST)/bin/python $(NEWEST)/bin/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Tutelage needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) $(EVERYTHING)
	@touch $@ $(VENV)/.base
