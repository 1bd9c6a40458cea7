PYTHON ?= python3
VENV ?= .venv
DEMO_VENV = .venv-demo
RESULTS_VENV = .venv-results

.PHONY: demo docs test test-lowest lint results wheel

demo: $(DEMO_VENV)/installed
	$(DEMO_VENV)/bin/hbprior demo

test: $(VENV)/installed
	$(VENV)/bin/pytest --numprocesses 2 --dist loadfile $(PYTEST_FLAGS)

# The tests nearest to the dependencies, on the oldest release of each that pyproject.toml allows.
# The mock hub is left out, since an old client keeps the first address that it was given.
NEAREST = tests/files tests/data tests/features tests/released/test_files.py tests/report tests/cli/test_misread.py \
	tests/hierarchical/test_sampling.py::test_saving_writes_all_four_files
test-lowest: $(VENV)/installed
	$(VENV)/bin/uv venv --quiet --clear --python $(VENV)/bin/python .venv-lowest
	$(VENV)/bin/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable '.[all]'
	$(VENV)/bin/uv pip install --quiet --python .venv-lowest hypothesis openpyxl polars pytest pytest-xdist statsmodels
	.venv-lowest/bin/pytest -o addopts=--import-mode=importlib --numprocesses 2 --dist loadfile \
		--ignore tests/features/test_hub.py --disable-warnings --slow $(PYTEST_FLAGS) $(NEAREST)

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

# Every figure of docs/results.md, or those of SECTIONS. A run that was stopped goes on.
results: $(RESULTS_VENV)/installed
	$(RESULTS_VENV)/bin/python -m experiments $(SECTIONS)

wheel: $(VENV)/installed
	rm -rf dist
	$(VENV)/bin/python -m build --wheel

$(DEMO_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEMO_VENV)
	$(DEMO_VENV)/bin/pip install --quiet --editable .
	touch $@

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@

$(RESULTS_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(RESULTS_VENV)
	$(RESULTS_VENV)/bin/pip install --quiet --editable '.[experiments]'
	touch $@
