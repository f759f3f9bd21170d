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

.PHONY: figures ablation deep guard test test-deep lint verify bench bench-deep scale clean
.NOTPARALLEL:

# A figure from an earlier run's cache has not been regenerated. Within this run, units are shared.
figures: $(VENV)/.run
	rm -rf "$(OUT)/.cache"
	$(RUN) exact pipelines/exact.yaml $(INTO)
	$(RUN) exact pipelines/full.yaml $(INTO)
	$(RUN) exact pipelines/sensitivity.yaml $(INTO)
	$(RUN) exact pipelines/full-sensitivity.yaml $(INTO)
	$(RUN) samples pipelines/samples.yaml $(INTO) --seeds 40
	$(RUN) sgd pipelines/sgd.yaml $(INTO) --seeds 40
	$(RUN) sgd pipelines/biases.yaml $(INTO)
	$(RUN) sgd pipelines/recipes.yaml $(INTO)
	$(RUN) td pipelines/td.yaml $(INTO)
	$(RUN) td pipelines/baird.yaml $(INTO)
	$(RUN) td pipelines/td-sensitivity.yaml $(INTO)
	$(RUN) td pipelines/algorithms.yaml $(INTO)
	$(RUN) td pipelines/traces.yaml $(INTO)
	$(RUN) control pipelines/control.yaml $(INTO)
	$(RUN) plot pipelines/plot.yaml $(INTO)
	$(RUN) report $(INTO)

ablation: $(VENV)/.dev
	$(RUN) sgd pipelines/ablation.yaml $(FRESH)
	$(RUN) sgd pipelines/transfer.yaml $(FRESH)
	$(RUN) sgd pipelines/wider.yaml $(FRESH)
	$(RUN) plot pipelines/plot.yaml $(INTO)

deep: $(DEEP)/.ready
	$(DEEP)/bin/stablerep deep pipelines/deep.yaml $(FRESH)
	$(DEEP)/bin/stablerep plot pipelines/plot.yaml --out "$(OUT)"

guard: $(DEEP)/.ready
	$(DEEP)/bin/stablerep guard pipelines/guard.yaml $(INTO)

test: $(VENV)/.dev
	$(BIN)/pytest -q -n 2

test-deep: $(DEEP)/.ready
	$(DEEP)/bin/mypy --follow-imports=silent stablerep/integrations stablerep/studies/deep stablerep/studies/guard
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

scale: $(PEERS)/.ready
	OPENBLAS_NUM_THREADS=1 $(PEERS)/bin/python -m tests.benchmarks.growth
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
