PYTHON ?= python3
VENV := .venv
export PATH := $(CURDIR)/$(VENV)/bin:$(PATH)
INSTALL := $(VENV)/bin/uv pip install --quiet --compile-bytecode --python $(VENV)
FRONTEND := $(wildcard labextension/s*/* jupyter_pikuri/transcript/*.css jupyter_pikuri/ipython/static/*)
DEMO_MODEL := local/HuggingFaceTB/SmolLM2-135M-Instruct

.PHONY: demo lab test lint bench soak docs

demo: $(VENV)/.demo
	$(VENV)/bin/pikuri run notebooks/quickstart.ipynb --model $(DEMO_MODEL) --approve all --replay live --transcript

lab: $(VENV)/.extension
	$(VENV)/bin/jupyter lab notebooks/quickstart.ipynb

test: lint $(VENV)/.extension
	sh scripts/get-chromium.sh
	sh scripts/get-bubblewrap.sh
	$(VENV)/bin/pytest -q -n 2

lint: $(VENV)/.test node_modules/.package-lock.json
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	npm run --silent lint
	! grep -q '"resolved"' package-lock.json

bench: $(VENV)/.test $(VENV)/.extension
	sh scripts/get-chromium.sh
	sh scripts/get-bubblewrap.sh
	$(VENV)/bin/uv venv --quiet --allow-existing --python $(VENV) .venv-peers
	$(VENV)/bin/uv pip install --quiet --compile-bytecode --python .venv-peers --reinstall-package jupyter_pikuri . --group peers
	PYTHONPATH=tests .venv-peers/bin/python benchmarks/speed.py
	PYTHONPATH=tests $(VENV)/bin/python benchmarks/replay.py
	PYTHONPATH=tests $(VENV)/bin/python benchmarks/sidebar.py
	PYTHONPATH=tests $(VENV)/bin/python benchmarks/scale.py
	PYTHONPATH=tests $(VENV)/bin/python benchmarks/memory.py

soak: $(VENV)/.test
	PYTHONPATH=tests $(VENV)/bin/python benchmarks/soak.py

docs: $(VENV)/.demo
	$(VENV)/bin/python scripts/list_settings.py

$(VENV)/bin/uv:
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check uv

$(VENV)/.demo: pyproject.toml | node_modules/.package-lock.json $(VENV)/bin/uv
	$(INSTALL) --editable '.[lab,local]' --group demo
	touch $@

$(VENV)/.extension: $(FRONTEND) node_modules/.package-lock.json $(VENV)/.demo
	npm run --silent build
	rm -rf $(VENV)/share/jupyter/labextensions/jupyter_pikuri
	ln -s $(CURDIR)/jupyter_pikuri/labextension $(VENV)/share/jupyter/labextensions/jupyter_pikuri
	touch $@

$(VENV)/.test: $(VENV)/.demo
	$(INSTALL) --group test
	$(INSTALL) --target $(VENV)/ipykernel6 --no-deps 'ipykernel<7' nest-asyncio
	touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --silent
