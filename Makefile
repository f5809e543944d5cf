# Needs only Python 3.14. Each target sets up what it uses, in .venv.

# A later Python works too, with a C compiler: hdrhistogram publishes no wheel for it.
PYTHON ?= $(shell python3.14 -V >/dev/null 2>&1 && echo python3.14 || echo python3)
CONFIG ?= examples/checkout/poolproof.toml
ARGS ?=
# Tests mostly wait, so two workers share a core.
WORKERS ?= $(shell n=$$(nproc 2>/dev/null || getconf _NPROCESSORS_ONLN); echo $$((n > 8 ? 16 : 2 * n)))

TOXIPROXY := github.com/Shopify/toxiproxy/v2
TOXIPROXY_VERSION := 2.13.0

# A service's `python` or `uvicorn` is this environment's. The shell reads the paths from
# variables, so any character in them is safe.
VENV := PATH="$$PWD/.venv/bin:$$PATH"
export CONFIG

.PHONY: chaos demo test lint bench install install-dev toxiproxy

chaos: install
	@$(VENV) poolproof run "$$CONFIG" $(ARGS)

demo: install
	@$(VENV) poolproof demo $(ARGS)

test: install-dev
	$(VENV) python -m pytest --numprocesses $(WORKERS) --dist worksteal $(ARGS)

lint: install-dev
	$(VENV) ruff check
	$(VENV) ruff format --check
	$(VENV) mypy
	$(VENV) lint-imports

bench: install-dev
	$(VENV) python benchmarks/run.py $(ARGS)

install: .venv/.installed toxiproxy
install-dev: .venv/.installed-dev toxiproxy

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 14))' || \
		{ echo "poolproof needs Python 3.14 or later: make PYTHON=/path/to/python3.14" >&2; exit 2; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | .venv/bin/pip
	.venv/bin/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed

# Without Go, or if the build fails, a run goes on and says which cases it skipped.
toxiproxy: | .venv/bin/pip
	@export $(VENV); command -v toxiproxy-server >/dev/null || ! command -v go >/dev/null || { \
		echo "Building Toxiproxy $(TOXIPROXY_VERSION)"; \
		GOBIN="$$PWD/.venv/go" go install -ldflags '-X $(TOXIPROXY).Version=$(TOXIPROXY_VERSION)' \
			$(TOXIPROXY)/cmd/server@v$(TOXIPROXY_VERSION) && \
		mv .venv/go/server .venv/bin/toxiproxy-server; \
	} || echo "Toxiproxy did not build; going on without it" >&2
