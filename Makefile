PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
INSTALL := $(VENV)/bin/uv pip install --quiet --compile-bytecode --python $(VENV)
DEMO_MODEL := local/HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: demo lab test lint bench

demo: $(VENV)/.demo
	PIKURI_MODEL=$(DEMO_MODEL) PIKURI_APPROVE=all python scripts/demo.py notebooks/quickstart.ipynb

lab: $(VENV)/.demo
	$(VENV)/bin/jupyter lab notebooks/quickstart.ipynb

test: lint
	sh scripts/get-chromium.sh
	$(VENV)/bin/pytest -q -n 2

lint: $(VENV)/.test node_modules/.package-lock.json
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	npm run --silent lint
	! grep -q '"resolved"' package-lock.json

bench: $(VENV)/.test
	$(VENV)/bin/uv venv --quiet --allow-existing --python $(VENV) .venv-peers
	$(VENV)/bin/uv pip install --quiet --compile-bytecode --python .venv-peers --reinstall-package jupyter_pikuri . --group peers
	PYTHONPATH=tests .venv-peers/bin/python benchmarks/speed.py

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/.demo: pyproject.toml | $(VENV)/bin/uv
	$(INSTALL) --editable '.[lab,local]' --group demo
	touch $@

$(VENV)/.test: $(VENV)/.demo
	$(INSTALL) --group test
	$(INSTALL) --target $(VENV)/ipykernel6 --no-deps 'ipykernel<7' nest-asyncio
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent
