PYTHON ?= python3
VENV := .cache/venv
BIN := $(VENV)/bin
READY := $(VENV)/ready
# Installed in this order, so a later file's versions replace an earlier one's.
LOCKS := tests/requirements.lock
# Each process starts servers of its own. ARGS=-n0 runs one, for -s or a debugger.
PYTEST := $(BIN)/pytest --numprocesses=logical --maxprocesses=4

.PHONY: help demo test test-lowest test-operator test-argocd test-cluster test-image bench lint tools generate lock clean

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 16

demo: $(READY) ## Mend drift on real local servers; KEEP=1 leaves them running
	@exec $(BIN)/python -m tests.demo $(if $(KEEP),--keep)

test: $(READY) ## Run the tests on real local servers; ARGS go to pytest
	$(BIN)/python -m tests.lab.tools
	$(PYTEST) --dist=loadfile $(ARGS)

test-lowest: ## Run the same tests on the lowest versions that pyproject.toml allows
	$(MAKE) test VENV=.cache/venv-lowest LOCKS='$(LOCKS) tests/lowest.lock'

test-operator: $(READY) ## Run beside the KubeRay operator; KUBERAY_VERSION picks its release
	$(BIN)/python -m tests.lab.kuberay
	$(PYTEST) -m operator $(ARGS)

test-argocd: $(READY) ## As root: run the manual's Applications under real Argo CD
	@exec $(BIN)/python -m tests.lab.argocd $(ARGS)

test-cluster: $(READY) ## As root: run the chart on a real node, beside KubeRay and Ray Serve
	@exec $(BIN)/python -m tests.lab.node $(ARGS)

test-image: $(READY) ## Build the image and run it against a local API server
	$(BIN)/pytest -m image $(ARGS)

bench: $(READY) ## Measure time, requests and memory; ARGS names the cases
	@exec $(BIN)/python -m tests.bench $(ARGS)

lint: $(READY) ## Check style, private names, types, import layers and generated files
	$(BIN)/ruff check .
	$(BIN)/ruff check --preview --select SLF001,PLC2701 reconciler dashboards docs chart/files/hook
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/python -m docs.generate --check
	$(BIN)/python -m dashboards.generate --check
	@cmp -s $(PROBE) && cmp -s $(METRICS_PROBE) && cmp -s $(WATCH_PROBE) && cmp -s $(LAUNCH) || { echo 'The probe in chart/files is out of date; run `make generate`.'; exit 1; }
	@diff -rq -x __pycache__ $(RULES) $(CHART_RULES) || { echo 'The rules in chart/files are out of date; run `make generate`.'; exit 1; }

tools: $(READY) ## Fetch the servers and build the operator now, and not at their first use
	$(BIN)/python -m tests.lab.tools
	$(BIN)/python -m tests.lab.kuberay

generate: $(READY) ## Write the reference pages, the dashboard, the alerts, and the chart's copies
	$(BIN)/python -m docs.generate
	$(BIN)/python -m dashboards.generate
	cp $(PROBE)
	cp $(METRICS_PROBE)
	cp $(WATCH_PROBE)
	cp $(LAUNCH)
	rm -rf $(CHART_RULES) && mkdir $(CHART_RULES) && cp $(RULES)/*.py $(CHART_RULES)

# guardrails.countsOnly admits the exec of these programs and no other.
PROBE = reconciler/ray/probe.py chart/files/probe.txt
METRICS_PROBE = reconciler/ray/metrics_probe.py chart/files/metrics_probe.txt
WATCH_PROBE = reconciler/ray/watch_probe.py chart/files/watch_probe.txt
LAUNCH = reconciler/ray/launch.sh chart/files/launch.txt
# The hook script imports these, and Helm reads no file outside the chart.
RULES = reconciler/rules
CHART_RULES = chart/files/rules

lock: $(READY) ## Bring the lock files up to date; ARGS=--upgrade takes newer versions
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile $(LOCK_FLAGS) pyproject.toml --group build -o requirements.lock
	$(BIN)/uv pip compile $(LOCK_FLAGS) pyproject.toml --group build --group dev \
		-c requirements.lock -o tests/requirements.lock
	rm -f tests/lowest.lock # uv would keep its versions although a floor was lowered
	$(BIN)/uv pip compile $(LOCK_FLAGS) pyproject.toml --group build \
		--resolution lowest-direct --no-deps -o tests/lowest.lock

LOCK_FLAGS = --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate $(ARGS)

clean: ## Remove everything that make downloaded
	rm -rf .cache

$(READY): $(LOCKS)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.12")'
	@echo "Installing Python packages into $(VENV)"
	@$(PYTHON) -m venv --clear $(VENV)
	@for lock in $(LOCKS); do $(BIN)/pip install --no-compile --require-hashes --no-deps -r $$lock; done | { grep --line-buffered ^Collecting || true; } | cut -d " " -f 1-2
	@$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	@$(BIN)/pip check >/dev/null
	@touch $@
