PYTHON ?= python3
VENV ?= .venv
DEMO_VENV = .venv-demo

.PHONY: demo test lint wheel

demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/hbprior demo

test: $(VENV)/installed
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile $(PYTEST_FLAGS)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

wheel: $(VENV)/installed
	$(VENV)/bin/python -m build --wheel

$(DEMO_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@
