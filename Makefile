PYTHON ?= python3
VENV ?= .venv
DEMO_VENV = .venv-demo

.PHONY: demo docs test test-lowest lint wheel

demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/hbprior demo

test: $(VENV)/installed
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile $(PYTEST_FLAGS)

# The quick tests, on the oldest release of each dependency that pyproject.toml allows.
# The mock hub is left out, since an old client keeps the first address that it was given.
QUICK = tests/files tests/data tests/features tests/released/test_files.py tests/report tests/cli/test_misread.py \
	tests/hierarchical/test_sampling.py::test_saving_writes_all_four_files
test-lowest: $(VENV)/installed
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python .venv-lowest
	$(VENV)/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable '.[all]'
	$(VENV)/bin/uv pip install --quiet --python .venv-lowest hypothesis openpyxl polars pytest pytest-xdist statsmodels
	.venv-lowest/bin/pytest -o addopts=--import-mode=importlib --numprocesses 2 --dist loadfile \
		--ignore tests/features/test_hub.py --disable-warnings $(PYTEST_FLAGS) $(QUICK)

lint: $(VENV)/installed
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# The pages link to each other across folders, so the site is built from a copy of those.
docs: $(VENV)/installed
	rm -rf build/manual
	mkdir -p build/manual/experiments
	cp -R README.md CHANGELOG.md LICENSE docs models build/manual
	cp -R experiments/results build/manual/experiments
	$(VENV)/bin/mkdocs build --strict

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
