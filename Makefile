# Each target installs what it needs into .venv, made by the first Python here that is new enough.
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11 python; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
TOOLCHAINS := if [ -f .toolchains/env ]; then . .toolchains/env; fi
# The gpu- targets install nothing: they take the Python that is named, .venv's or the machine's.
NAMED := $(filter-out file,$(origin PYTHON))
READY = $(or $(if $(NAMED),,$(wildcard $(BIN)/python)),$(PYTHON),python3)

.PHONY: demo test fuzz test-all test-arm gpu-check gpu-bench wheels toolchains snapshots
.PHONY: format lint bench
.NOTPARALLEL:
# The tests start hundreds of processes, which would each compile polykern's Python again.
unexport PYTHONDONTWRITEBYTECODE

demo: .venv/.has-demo
	$(BIN)/python examples/heat.py

test: .venv/.has-test
	@$(TOOLCHAINS); $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 \
		--dist worksteal $(ARGS)

test-all:
	@$(MAKE) --no-print-directory test ARGS='--slow $(ARGS)'

test-arm: .venv/.has-pip
	scripts/test-arm.sh $(BIN)/python $(ARGS)

fuzz: .venv/.has-test
	@$(TOOLCHAINS); $(BIN)/python -m tests.end_to_end.fuzz $(ARGS)

gpu-check:
	$(READY) -m tests.gpu_check $(ARGS)

gpu-bench:
	$(READY) -m benchmarks.gpu $(ARGS)

wheels: .venv/.has-pip
	$(BIN)/python -m scripts.wheels $(ARGS)

toolchains: .venv/.has-polykern
	scripts/toolchains.sh $(BIN)/python

snapshots: .venv/.has-test
	rm -rf snapshots
	$(BIN)/python -m pytest --quiet tests/end_to_end/corpus/test_snapshots.py --snapshot-update

format: .venv/.has-lint
	$(BIN)/ruff check --fix-only .
	$(BIN)/black .

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/black --check .
	$(BIN)/mypy

bench: .venv/.has-bench
	$(BIN)/python -m benchmarks $(ARGS)

.venv/.has-pip:
	@test -n "$(PYTHON)" || { echo "polykern needs Python 3.11 or later: name yours with" \
		"\`make PYTHON=/path/to/python\`." >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(PIP) 'pip>=25.1'
	@touch $@

.venv/.has-polykern: pyproject.toml .venv/.has-pip
	$(PIP) --editable .
	@touch $@

# One of pyproject.toml's dependency groups.
.venv/.has-%: .venv/.has-polykern
	$(PIP) --group $*
	@touch $@
