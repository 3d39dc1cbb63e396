# Every target does its own set-up, in .tools/, which git ignores. Delete it to start afresh.

PYTHON ?= python3
VENV := .tools/venv
LOWEST := .tools/lowest
RUN := $(VENV)/bin/python
PYTEST := $(RUN) -m pytest -n auto --dist worksteal

# CmdStan and its compiled programs. Its compiler cannot work from a path with a space, so such a
# clone uses the user's cache folder.
ifeq ($(words $(CURDIR)),1)
export BAYESGLM_HOME ?= $(CURDIR)/.tools
endif

.PHONY: demo test test-all test-docs test-lowest test-package lint docs notebooks benchmark cmdstan

demo: $(VENV)/has-bayesglm
	$(RUN) notebooks/demo.py

# One thread for each process, since there is a process for each core.
test test-all test-docs test-lowest: export OPENBLAS_NUM_THREADS = 1
test test-all test-docs test-lowest: export OMP_NUM_THREADS = 1
test test-all test-docs test-lowest: export MPLBACKEND = Agg

test: $(VENV)/group-test cmdstan
	$(PYTEST) --ignore tests/test_docs.py

test-all: $(VENV)/group-test cmdstan
	$(PYTEST) --all

test-docs: $(VENV)/group-test
	$(PYTEST) tests/test_docs.py

# The oldest release of each dependency that pyproject.toml allows. uv does not read pip's settings,
# so it is told pip's index. The long studies are left out, as they test no library.
test-lowest: $(VENV)/group-lowest cmdstan
	$(RUN) -m venv --clear --without-pip $(LOWEST)
	UV_INDEX_URL="$$($(RUN) .ci/pip_index.py)" $(RUN) -m uv pip install -q --python $(LOWEST) \
		--resolution lowest-direct -r pyproject.toml --group test --group cmdstan
	$(LOWEST)/bin/python -m pytest -n auto --dist worksteal \
		--ignore tests/test_docs.py --ignore tests/test_calibration.py \
		--ignore tests/test_reference.py --ignore tests/engines/test_agreement.py \
		--ignore tests/engines/test_faults.py --ignore tests/engines/test_signals.py

test-package: $(VENV)/group-test
	$(RUN) -m pytest --all tests/test_package.py

lint: $(VENV)/group-lint
	$(RUN) -m ruff check .
	$(RUN) -m ruff format --check .
	$(RUN) -m mypy
	$(VENV)/bin/lint-imports

docs: $(VENV)/group-docs
	$(RUN) -m mkdocs build --strict

# Fails if a cell does. NOTEBOOK_FLAGS=--inplace also saves the new output.
notebooks: $(VENV)/group-notebooks
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" jupyter execute $(NOTEBOOK_FLAGS) notebooks/*.ipynb

benchmark: $(VENV)/group-test cmdstan
	$(RUN) -m benchmarks.run $(BENCHMARK_FLAGS)
	$(RUN) -m benchmarks.further
	$(RUN) -m benchmarks.hard_models
	$(RUN) -m benchmarks.point_estimates

cmdstan: $(VENV)/group-cmdstan
	$(RUN) -c "import os, bayesglm; os.environ.get('CMDSTAN') or bayesglm.install_cmdstan()"

$(VENV)/has-pip:
	$(PYTHON) .ci/make_venv.py $(VENV)
	$(RUN) -m pip install -q "pip>=25.1"
	touch $@

$(VENV)/has-bayesglm: pyproject.toml $(VENV)/has-pip
	$(RUN) -m pip install -q -e .
	touch $@

$(VENV)/group-%: $(VENV)/has-bayesglm
	$(RUN) -m pip install -q --group $*
	touch $@

.NOTPARALLEL:
