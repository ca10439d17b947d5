PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
EVERYTHING := ".[dev,envpool,export,keyboard,mujoco,pretrained,ray,report,tensorboard,unity,video,zarr]"
# It would bring pygame, which overwrites the files of pygame-ce. The extra `dev` has the rest.
PUSHT := -m pip install --quiet --no-deps gym-pusht==0.1.8
PYTEST ?= --numprocesses 2
# The tests start hundreds of processes, which PYTHONDONTWRITEBYTECODE would have compile it all anew.
COMPILE := -m compileall -q src
LOWEST ?= .venv-lowest
NEWEST ?= .venv-newest
GAME := .venv-game

# A little of every layer, in about two minutes. Nothing here may start Ray or a browser.
QUICK := tests/core tests/maths tests/nets \
	tests/data/test_dataset.py tests/data/test_every_reader.py \
	tests/data/formats/test_tables.py tests/data/formats/test_unity_demo.py \
	tests/envs/test_record.py tests/run/test_settings.py tests/cli/test_commands.py \
	tests/cluster/test_sweep_plan.py tests/reporting/test_curves.py
# From slower files: one run of each regime, a resume, stored runs, an estimate and an export.
QUICK += \
	tests/learners/test_bc.py::test_a_cartpole_controller_is_cloned_and_shuffled_actions_are_not \
	tests/learners/test_dagger.py::test_the_policy_plays_and_the_expert_labels_even_if_it_is_a_run \
	tests/learners/test_offline.py::test_iql_counts_on_the_better_of_the_logged_actions_that_follow \
	tests/learners/test_online.py::test_ppo_balances_cartpole \
	tests/run/test_guard.py::test_a_poor_demonstrator_is_beaten \
	tests/run/test_guard.py::test_gail_measures_its_trials_and_resumes \
	tests/run/test_resume.py::test_two_halves_equal_the_whole_bit_for_bit \
	tests/run/test_stored.py::test_a_stored_run_of_format_2_keeps_its_units_and_resumes \
	tests/judge/test_estimates.py::test_the_estimators_on_two_episodes_worked_out_on_paper \
	tests/exporting/test_plain_target.py::test_stored_runs_export

.PHONY: demo test test-quick test-lowest test-newest lint benchmark reference

demo: $(VENV)/.base
	$(BIN)/tutelage quickstart
	@echo "First put tutelage on your path:  . $(BIN)/activate"

test: $(VENV)/.dev $(GAME)/.ready
	$(BIN)/python $(COMPILE)
	$(BIN)/python -m pytest $(PYTEST)

test-quick: $(VENV)/.dev
	$(BIN)/python -m pytest $(PYTEST) $(QUICK)

# Every lower bound of pyproject.toml becomes a pin, so one that cannot be installed fails here.
test-lowest: $(GAME)/.ready | $(LOWEST)/bin/python
	grep -oE '"[a-z][^"]*>=[0-9.]+' pyproject.toml | sed -E 's/"|\[.*\]//g; s/>=/==/' > $(LOWEST)/pins.txt
	$(LOWEST)/bin/python -m pip install --quiet --constraint $(LOWEST)/pins.txt --editable $(EVERYTHING)
	$(LOWEST)/bin/python $(PUSHT)
	$(LOWEST)/bin/python $(COMPILE)
	$(LOWEST)/bin/python -m pytest $(PYTEST)

# What pip picks today. The newest JAX needs a recent Python: make test-newest PYTHON=python3.14
test-newest: $(GAME)/.ready | $(NEWEST)/bin/python
	$(NEWEST)/bin/python -m pip install --quiet --upgrade --upgrade-strategy eager --editable $(EVERYTHING)
	$(NEWEST)/bin/python $(PUSHT)
	$(NEWEST)/bin/python $(COMPILE)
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

$(BIN)/python $(LOWEST)/bin/python $(NEWEST)/bin/python $(GAME)/bin/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Tutelage needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) $(EVERYTHING)
	$(BIN)/python $(PUSHT)
	@touch $@ $(VENV)/.base

# For the stand-in game: ML-Agents' own message classes, which need an old protobuf and nothing else.
$(GAME)/.ready: | $(GAME)/bin/python
	$(GAME)/bin/python -m pip install --quiet protobuf==3.20.3 grpcio pillow
	$(GAME)/bin/python -m pip install --quiet --no-deps --ignore-requires-python mlagents-envs==1.1.0
	@touch $@
