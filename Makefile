# Everything is installed into .venv, which `make clean` removes.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
IS_SUPPORTED := -c 'import sys; sys.exit(not sys.version.startswith("$(PYTHON_VERSION)."))' 2>/dev/null

.PHONY: demo test lint benchmark figures constraints clean

demo: .venv/installed
	$(BIN)/faintspot detect --sample
	@echo 'Tracking a synthetic clip, in which 8 animals fly to the right and 2 to the left.'
	$(BIN)/faintspot track --sample --out demo/run --clips --report demo/run.html --overwrite
	$(BIN)/faintspot count demo/run --line exit=160,0,160,256
	@echo 'Open demo/run.html to review the tracks.'

test: lint
	$(BIN)/pytest -n 2

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-dev
	$(BIN)/python benchmarks/run.py

# Moves every library to its latest release, and records the versions.
constraints: .venv/installed-dev
	$(BIN)/python -m pip install --quiet --upgrade --upgrade-strategy eager -e '.[train,cluster,dev]'
	$(BIN)/python -m pip list --format freeze --exclude-editable --exclude pip > constraints.txt

clean:
	rm -rf .venv

.venv/installed: pyproject.toml constraints.txt .python-version
	@$(BIN)/python $(IS_SUPPORTED) || $(PYTHON) $(IS_SUPPORTED) || { echo >&2 \
		"faintspot needs Python $(PYTHON_VERSION): install it (uv python install $(PYTHON_VERSION), or python.org), or run make PYTHON=/path/to/python$(PYTHON_VERSION)"; exit 1; }
	$(BIN)/python $(IS_SUPPORTED) || $(PYTHON) -m venv --clear .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[train,cluster,dev]'
# The metrics' reference pins numpy<2, and runs as well on the newer one.
	$(PIP) --no-deps pyirstdmetrics
	touch $@

include recipes/models.mk
