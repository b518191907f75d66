PYTHON ?= python3.15
BIN := .venv/bin
READY := .venv/.ready
# Many tests wait for timers, so one worker more than there are cores keeps them busy.
WORKERS = -n $$(($$(nproc) + 1)) --dist worksteal
# The tests start the server many times, and without this each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE
CUDA12 := .tools/cuda12
NSIGHT := .tools/nsight
WHEEL_NVCC = $(wildcard .venv/lib/python*/site-packages/nvidia/cu13/bin/nvcc)

.PHONY: demo test lint test-tools test-long test-cuda12 test-mounts test-profiles test-editors soak bench bench-scaling vsix screenshots

demo: $(READY)
	$(BIN)/cuda-lsp report fixtures/matrix_product.cu --arch sm_90 --nvcc $(WHEEL_NVCC)

test: lint
	$(BIN)/pytest -q $(WORKERS) -m 'not (long or mounts or profiles)'

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --num-workers $$(nproc)
	$(BIN)/lint-imports

test-tools: $(CUDA12)/bin/nvcc $(NSIGHT)/conda-meta
	editors/install-test-tools

test-cuda12: $(READY) $(CUDA12)/bin/nvcc
	CUDA_LSP_TEST_TOOLKIT=$(CUDA12) $(BIN)/pytest -q $(WORKERS) -m core

test-long: $(READY)
	$(BIN)/pytest -q $(WORKERS) -m long

test-mounts: $(READY)
	$(BIN)/pytest -q $(WORKERS) -m mounts

test-editors: $(READY) $(NSIGHT)/conda-meta
	editors/install-test-tools
	editors/test

test-profiles: $(READY) $(NSIGHT)/conda-meta
	$(BIN)/pytest -q $(WORKERS) -m profiles

soak: $(READY)
	CUDA_LSP_TEST_EDITS=40x25 $(BIN)/pytest -q -rP $(WORKERS) tests/server/test_differential.py
	CUDA_LSP_SOAK_STEPS=2000 $(BIN)/pytest -q -s tests/server/test_soak.py

bench: $(READY)
	$(BIN)/python -m benchmarks.run --nvcc $(WHEEL_NVCC) $(ARGS)

bench-scaling: $(READY)
	$(BIN)/python -m benchmarks.scaling --nvcc $(WHEEL_NVCC)

vsix:
	editors/package-vscode

screenshots: $(READY)
	editors/install-test-tools
	editors/screenshots

$(READY): pyproject.toml
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable '.[toolkit,dev]'
	touch $@

$(CUDA12)/bin/nvcc:
	micromamba create --quiet --yes --prefix $(CURDIR)/$(CUDA12) --channel conda-forge \
		$(foreach part,nvcc-tools nvcc-impl nvdisasm cudart-dev cccl,'cuda-$(part)=12.9.*')

# For its sample reports, which were recorded on real GPUs.
$(NSIGHT)/conda-meta:
	micromamba create --quiet --yes --no-deps --prefix $(CURDIR)/$(NSIGHT) --channel conda-forge nsight-compute=2026.1
