# The bounds are those of `requires-python`. Without PYTHON, the first that fits is taken.
FITS := import sys; sys.exit(1) if not (3, 11) <= sys.version_info < (3, 14) else print(sys.executable)
CANDIDATES := $(or $(PYTHON),python3 python3.13 python3.12 python3.11)
FOUND := $(shell for each in $(CANDIDATES); do $$each -c '$(FITS)' 2>/dev/null && break; done)
ifeq ($(FOUND),)
$(error insitu needs Python 3.11, 3.12 or 3.13, and tried $(CANDIDATES). Install one, or name it: make PYTHON=/path/to/python)
endif
UV := .uv/bin/uv

.PHONY: example install test test-front-ends lint

example: install
	.venv/bin/insitu explain examples/head.mlir --no-liberties

# uv lives in an environment of its own, so a machine needs only Python and make.
$(UV):
	"$(FOUND)" -m venv .uv
	.uv/bin/python -m pip install --quiet 'uv>=0.8,<1'

# The import leaves bytecode, as pip would. Where Python may not write it, each start compiles anew.
install: $(UV)
	$(UV) sync --quiet --python "$(FOUND)"
	@PYTHONDONTWRITEBYTECODE= .venv/bin/python -c 'import insitu.cli, insitu._bufferize, insitu._prove, z3'

test: install
	.venv/bin/pytest -q -n auto --dist worksteal

# JAX and PyTorch are large, so they stay out of .venv, and `test` skips what needs them.
.front-ends: | $(UV)
	.uv/bin/python -m pip install --quiet --no-compile --target $@.part --upgrade \
		'jax>=0.10,<0.11' torch==2.13.0 torch-mlir==20261001 packaging
	mv $@.part $@

test-front-ends: install .front-ends
	PYTHONPATH="$(CURDIR)/.front-ends" .venv/bin/pytest -q tests/ir/front_ends/test_frameworks.py \
		tests/app/test_no_heap.py tests/test_manual.py -k 'frameworks or no_heap or bufferizing or deploying'

lint: install
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports
