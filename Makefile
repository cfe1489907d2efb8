# Each target but gpu makes .venv and installs what it needs. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow lint benchmark gpu

demo: .venv/examples.done
	$(BIN)/python -m examples.train

test: .venv/dev.done
	$(BIN)/python -m pytest --quiet --numprocesses=2 --dist=loadfile -m 'not slow'

# Notebooks, downloads, several ranks and long compiles; also the pinned batches under every optimization of XLA's.
test-slow: .venv/dev.done
	$(BIN)/python -m pytest --quiet --numprocesses=2 -m 'slow and not pinned'
	JAX_DISABLE_MOST_OPTIMIZATIONS=0 $(BIN)/python -m pytest --quiet --numprocesses=2 -m pinned

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/dev.done
	$(BIN)/python -m benchmarks

# Runs in the active environment, which needs glmjax[dev] and JAX for CUDA.
gpu:
	JAX_PLATFORMS=cuda,cpu JAX_DISABLE_MOST_OPTIMIZATIONS=0 $(PYTHON) -m pytest --quiet -k 'pinned or gpu'
	$(PYTHON) -m benchmarks glm

.venv/examples.done: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[examples]'
	touch $@

.venv/dev.done: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]' torch==2.13.0
	touch $@
