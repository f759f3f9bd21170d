# Needs Python 3.11 or newer, and make. Each target builds the environment that it uses.
PYTHON ?= python3
VENV ?= .venv
OUT ?= outputs
BIN := $(VENV)/bin
PEERS := $(VENV)-bench
DEEP := $(VENV)-deep
RUN := $(BIN)/stablerep
INTO := --out "$(OUT)"
FRESH := $(INTO) --force

.PHONY: figures studies ablation guard networks test test-quick test-deep lint verify bench bench-deep scale clean
.NOTPARALLEL:

# A figure from an earlier run's cache has not been regenerated. Within this run, units are shared.
figures: $(VENV)/.run
	rm -rf "$(OUT)/.cache"
	$(RUN) reproduce --report $(INTO)

studies: $(VENV)/.run
	rm -rf "$(OUT)/.cache"
	$(RUN) studies $(INTO) $(if $(PART),--part)

# The one further study that needs Gymnasium.
ablation: studies $(VENV)/.dev
	$(RUN) sgd transfer $(FRESH)

guard: $(DEEP)/.ready
	$(DEEP)/bin/stablerep guard $(INTO)

networks: $(DEEP)/.ready
	$(DEEP)/bin/stablerep survey networks-tuning $(INTO)
	$(DEEP)/bin/stablerep survey networks $(INTO)
	$(DEEP)/bin/stablerep report $(INTO)

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2

test-quick: $(VENV)/.dev
	$(BIN)/pytest -q -n 2 -m "not slow"

test-deep: $(DEEP)/.ready
	$(DEEP)/bin/mypy --follow-imports=silent stablerep/integrations stablerep/studies/guard \
		stablerep/methods/learned
	$(DEEP)/bin/pytest -q -n 2 tests/deep

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# After `make figures OUT=DIR`: compare DIR with the committed outputs.
verify: $(VENV)/.dev
	$(BIN)/python -m tests.reproduction "$(OUT)" outputs

bench: $(PEERS)/.ready
	$(PEERS)/bin/python -m tests.benchmarks.peers

bench-deep: $(DEEP)/.ready
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(DEEP)/bin/python -m tests.benchmarks.callback
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(DEEP)/bin/python -m tests.benchmarks.networks

scale: $(PEERS)/.ready
	OPENBLAS_NUM_THREADS=1 $(PEERS)/bin/python -m tests.benchmarks.growth
	OPENBLAS_NUM_THREADS=1 $(PEERS)/bin/python -m tests.benchmarks.deflated
	OPENBLAS_NUM_THREADS=1 $(PEERS)/bin/python -m tests.benchmarks.two_sided
	OPENBLAS_NUM_THREADS=1 $(PEERS)/bin/python -m tests.benchmarks.survey
	OPENBLAS_NUM_THREADS=1 $(PEERS)/bin/python -m tests.benchmarks.scale docs/scale.png

clean:
	rm -rf "$(VENV)" "$(PEERS)" "$(DEEP)" "$(OUT)/.cache"

$(VENV)/.run: pyproject.toml pipelines/requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: set PYTHON=...")'
	$(PYTHON) -m venv "$(VENV)"
	$(BIN)/pip install -q --disable-pip-version-check -r pipelines/requirements.txt -e .
	@touch $@

$(VENV)/.dev: $(VENV)/.run pipelines/requirements-dev.txt
	$(BIN)/pip install -q --disable-pip-version-check -r pipelines/requirements-dev.txt
	@touch $@

# Apart, because pyGPCCA pins an old Jinja2.
$(PEERS)/.ready: pyproject.toml pipelines/requirements.txt pipelines/requirements-bench.txt
	$(PYTHON) -m venv "$(PEERS)"
	$(PEERS)/bin/pip install -q --disable-pip-version-check -r pipelines/requirements-bench.txt -e .
	@touch $@

# Apart, because d3rlpy pins an old Gymnasium. PyTorch comes first, so that nothing picks another.
$(DEEP)/.ready: pyproject.toml pipelines/requirements.txt pipelines/requirements-deep.txt
	$(PYTHON) -m venv "$(DEEP)"
	$(DEEP)/bin/pip install -q --disable-pip-version-check torch==2.13.0
	$(DEEP)/bin/pip install -q --disable-pip-version-check -r pipelines/requirements-deep.txt -e ".[torch,sb3,d3rlpy]"
	@touch $@
