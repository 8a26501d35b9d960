PYTHON ?= python3
UV := .uv/bin/uv

.PHONY: example install test lint

example: install
	.venv/bin/insitu compare examples/windows.mlir

# uv lives in an environment of its own, so a machine needs only Python and make.
$(UV):
	$(PYTHON) -m venv .uv
	.uv/bin/python -m pip install --quiet 'uv>=0.8,<1'

install: $(UV)
	$(UV) sync --quiet --python $(PYTHON)

test: install
	.venv/bin/pytest -q -n auto

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
