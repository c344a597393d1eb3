PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs speed sweep accuracy effects tariff adaptive simulated experiments scale planning survey

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.dev: $(VENV)/.base
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

demo: $(VENV)/.base
	@$(BIN)/python -c 'import robustlm; \
	df = robustlm.datasets.load("randhie"); \
	res = robustlm.fit("meddol ~ C(coins) + xage + female + disea + physlm + linc", data=df); \
	print(res.summary(), res.compare(), sep="\n\n")'

test: $(VENV)/.dev
	$(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.dev
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m sphinx --fail-on-warning --quiet docs docs/_build/html

speed sweep accuracy effects tariff adaptive simulated experiments scale planning survey: $(VENV)/.dev
	$(BIN)/python -m benchmarks.$@ $(ARGS)
