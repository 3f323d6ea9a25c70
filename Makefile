PYTHON ?= python3
BIN := .venv/bin
# Tiny models gain nothing from threads, so two processes with one each are quicker.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile
# Without an NVIDIA GPU, take a release whose CPU build is known to work. A torch already in .venv is kept.
TORCH ?= $(if $(shell command -v nvidia-smi),torch,torch==2.13.0)

.PHONY: demo test docs serve bench

demo: .venv/.core
	$(BIN)/ideology-lens demo --out results/demo.html

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(PYTEST)
	PYTHONPATH=.venv/tl3 $(PYTEST) tests/model -k "not calibrated_edges_of_a_real_model"

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

serve: .venv/.dev
	$(BIN)/mkdocs serve

# steering-vectors asks for an older transformers than it needs, so it comes without its dependencies.
bench: .venv/.core
	$(BIN)/pip install -q -e '.[bench]'
	$(BIN)/pip install -q --no-deps steering-vectors
	$(BIN)/python experiments/benchmarks/run.py $(JOBS)

.venv/.torch:
	$(PYTHON) -m venv .venv
	$(BIN)/python -c 'import torch' 2>/dev/null || $(BIN)/pip install -q '$(TORCH)'
	touch $@

.venv/.core: pyproject.toml .venv/.torch
	$(BIN)/pip install -q -e .
	touch $@

# TransformerLens 3.9 goes in a folder of its own, so that the model tests run on both major versions.
.venv/.dev: pyproject.toml .venv/.torch
	$(BIN)/pip install -q -e '.[dev]' 'transformer-lens>=4'
	$(BIN)/pip install -q --no-deps --upgrade --target .venv/tl3 'transformer-lens>=3.9,<4' better-abc
	touch $@ .venv/.core
