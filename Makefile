# Each target installs what it needs into .venv first.

PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
STUBS := .venv-stubs/bin/python scripts/generate_stubs.py
# A file's tests stay in one process, so that the servers that they share start once.
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder
SLOW := slow or packaging
# `test-bounds` leaves these out, since they drive no kernel in a way that the others do not.
UNCHECKED := cli client compatibility deploy models packaging portability test_docs.py \
	$(addprefix robustness/test_,cycles.py logs.py queue_faults.py refusals.py scaling.py) \
	$(addprefix robustness/test_,shutdown.py sick_model.py soak.py) \
	$(addprefix server/test_,access.py life_cycle.py model_folder.py) \
	selfplay/test_ray.py selfplay/test_resume.py training/test_command.py usi/test_servers.py

.PHONY: run test test-slow test-bounds fuzz soak scaling lint format bench gpu oracles deploy-checkers stubs check-stubs

run: .venv/.leafpool
	$(BIN)/leafpool demo

test: .venv/.group-test
	$(PYTEST) -m 'not ($(SLOW))' $(ARGS)

# All that `test` leaves out.
test-slow: .venv/.group-test
	$(PYTEST) -m '$(SLOW)' $(ARGS)

# Kernels check no array bounds, except in this run.
test-bounds: .venv/.group-test
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m 'not oracle' $(UNCHECKED:%=--ignore=tests/%) $(ARGS)

fuzz: .venv/.group-test
	NUMBA_BOUNDSCHECK=1 LEAFPOOL_TEST_CASES=100000 $(BIN)/pytest -s tests/robustness/test_malformed.py

soak: .venv/.group-test
	PYTHONPATH=tests $(BIN)/python -m robustness.soak $(ARGS)

scaling: .venv/.group-test
	PYTHONPATH=tests $(BIN)/python -m robustness.scaling

lint: .venv/.group-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	$(BIN)/buf lint

bench: .venv/.peers
	$(BIN)/python -m benchmarks $(ARGS)

# All that needs a GPU. It installs nothing, so give it a PYTHON that has a CUDA build of torch.
gpu: export PYTHONPATH := client:search:server$(PYTHONPATH:%=:%)
gpu:
	@$(PYTHON) -c 'import sys, torch; sys.exit(0 if torch.cuda.is_available() else "torch finds no GPU.")'
	$(PYTHON) -m pytest -m gpu tests/models tests/training
	$(PYTHON) -m benchmarks gpu

format: .venv/.group-lint
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

# Without these, the tests marked `oracle` are skipped.
oracles: .venv/.group-oracle

deploy-checkers: .venv/.group-deploy

stubs: .venv-stubs/.generator
	$(STUBS)

check-stubs: .venv-stubs/.generator
	$(STUBS) --check

.venv/pyvenv.cfg .venv-stubs/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit("Leafpool needs Python 3.11 or later: set PYTHON." if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(@D)

.venv/.leafpool: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(INSTALL) 'pip>=25.1' # for --group
	$(INSTALL) --editable .
	@touch $@

.venv/.group-%: .venv/.leafpool
	$(INSTALL) --group $*
	@touch $@

# Its other dependencies serve only its demos.
.venv/.peers: .venv/.group-oracle
	$(INSTALL) --no-deps gumbel-mcts==0.2.0
	@touch $@

.venv-stubs/.generator: scripts/stubs.txt | .venv-stubs/pyvenv.cfg
	.venv-stubs/bin/python -m pip install --quiet --requirement $<
	@touch $@
