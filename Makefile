PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo quick test boundscheck lowest lint soak bench

demo: $(VENV)/.installed
	@$(BIN)/comove demo $(ARGS)

# No broker, browser or other outside program.
quick: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test: $(VENV)/.installed-dev
	$(PYTEST) $(ARGS)

# The quick tests, with kernels that check every index.
boundscheck: $(VENV)/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(PYTEST) -m "not slow" $(ARGS)

# The quick tests, with the oldest release that pyproject.toml allows of each library that comove itself needs.
lowest: $(VENV)/.installed-dev
	$(BIN)/uv pip compile --quiet --resolution lowest-direct --no-deps --extra msk --extra otlp --extra registry \
		--python $(BIN)/python pyproject.toml > $(VENV)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --target $(VENV)/lowest -r $(VENV)/lowest.txt
	PYTHONPATH=$(abspath $(VENV))/lowest NUMBA_CACHE_DIR=$(abspath $(VENV))/lowest/kernels $(PYTEST) -m "not slow" $(ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

SEED ?= 1
soak: $(VENV)/.installed-dev
	$(BIN)/pytest tests/kafka/test_faults.py --require-kafka --soak $(SEED) $(ARGS)

# WORKLOADS is a folder with the tools that docs/performance.md names. Without it, all input is generated here.
FRAMEWORKS := --frameworks $(VENV)/frameworks/bin/python
TOOLS := $(if $(WORKLOADS),--tools $(WORKLOADS))
bench: $(VENV)/.installed-bench $(VENV)/frameworks/.installed
	$(if $(WORKLOADS),$(BIN)/python benchmarks/estate.py $(FRAMEWORKS) $(TOOLS))
	$(BIN)/python benchmarks/engine.py $(TOOLS)
	$(BIN)/python benchmarks/throughput.py $(FRAMEWORKS) $(TOOLS)
	$(BIN)/python benchmarks/live.py
	$(BIN)/python benchmarks/worker.py latency failover
	$(BIN)/python benchmarks/clients.py
	$(BIN)/python benchmarks/formats.py
	$(BIN)/python benchmarks/commands.py
	$(if $(WORKLOADS),$(BIN)/python benchmarks/peers.py $(WORKLOADS))

# They need an older confluent-kafka than comove does.
$(VENV)/frameworks/.installed: benchmarks/frameworks/requirements.txt | $(BIN)/pip
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "comove needs Python 3.11 or later")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	@touch $@
