PYTHON ?= python3
BIN := .venv/bin
# With no NVIDIA card, take torch's CPU build, which is a tenth of the size. `make TORCH=torch` takes the usual one.
TORCH ?= $(if $(shell command -v nvidia-smi),torch,torch==2.13.0)
CPU_INDEX := https://download.pytorch.org/whl/cpu

.PHONY: demo test docs

demo: .venv/.core
	$(BIN)/ideology-lens probe statements --model HuggingFaceTB/SmolLM2-135M-Instruct --pool mean --html results/demo.html

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest
	PYTHONPATH=.venv/tl3 $(BIN)/pytest tests/model

docs: .venv/.dev
	$(BIN)/mkdocs build --strict

.venv/.torch:
	$(PYTHON) -m venv .venv
	$(if $(filter torch,$(TORCH)),,$(BIN)/pip install -q --no-deps --retries 0 --timeout 15 --index-url $(CPU_INDEX) '$(TORCH)' ||) \
		$(BIN)/pip install -q '$(TORCH)'
	touch $@

.venv/.core: pyproject.toml .venv/.torch
	$(BIN)/pip install -q -e .
	touch $@

# TransformerLens 3.9 goes in a folder of its own, so that the model tests run on both major versions.
.venv/.dev: pyproject.toml .venv/.torch
	$(BIN)/pip install -q -e '.[dev]' 'transformer-lens>=4'
	$(BIN)/pip install -q --no-deps --upgrade --target .venv/tl3 'transformer-lens>=3.9,<4' better-abc
	touch $@ .venv/.core
