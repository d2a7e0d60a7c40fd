PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test tilt lint format generate lock install

demo: install
	$(BIN)/gpuweave demo

WORKERS ?= $(if $(ARGS),0,auto)
test: install
	$(BIN)/python -m compileall -q services shared src
	$(if $(ARGS),,$(BIN)/python -m tests.support.downloads)
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

tilt: install
	$(BIN)/python scripts/tilt/launch.py $(or $(ARGS),up -- --sandbox)

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python scripts/generate.py --check

format: install
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: install
	$(BIN)/python scripts/generate.py

LOCK := $(BIN)/uv pip compile --quiet --universal --generate-hashes --no-header --python-version 3.11
lock:
	$(LOCK) pyproject.toml -o requirements.lock
	$(LOCK) pyproject.toml --group dev -c requirements.lock -o requirements-dev.lock

install: $(INSTALLED)

$(INSTALLED): requirements-dev.lock
	sh scripts/make-venv.sh $(PYTHON) .venv
	@echo "Installing the locked Python packages into .venv"
	$(BIN)/python -m pip install --quiet --require-hashes --no-deps -r requirements-dev.lock
	$(BIN)/python -m pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/python -m compileall -q services shared src
	touch $@
