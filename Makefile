# Each target sets up what it needs. Only Python 3.11 or newer, Rust and make must be there already.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
export VIRTUAL_ENV := $(CURDIR)/.venv
export PYO3_PYTHON := $(BIN)/python

# The real frameworks, for fixtures and oracle tests. Name a Python that has them to use that instead.
FRAMEWORKS := $(CURDIR)/.frameworks
export FRAMEWORK_PYTHON ?= $(FRAMEWORKS)/bin/python
# ExecuTorch's runtime needs a newer torch, which no longer has optimize_for_mobile.
RUNTIME := $(CURDIR)/.runtime
export RUNTIME_PYTHON ?= $(RUNTIME)/bin/python
# ONNX Runtime and LiteRT, in the releases whose shipped facts a test derives again.
LOADERS := $(CURDIR)/.loaders
export LOADER_PYTHON ?= $(LOADERS)/bin/python

# An S3 server, for the tests of object stores. Name a seaweedfs `weed` to use that instead.
SERVICES := $(CURDIR)/.services
export WEED ?= $(SERVICES)/bin/weed

NATIVE := python/modelindex/_native.abi3.so

.PHONY: build environments demo test test-browser test-frameworks test-minimums test-services lint docs fixtures

# Python may be told to write no bytecode, and would then compile the package at every start.
build: $(NATIVE)
	@$(BIN)/python -m compileall -q python

demo: export MODELINDEX_WAREHOUSE := target/demo/warehouse
environments: $(FRAMEWORK_PYTHON) $(RUNTIME_PYTHON) $(LOADER_PYTHON) $(WEED)

demo: build
	@rm -rf target/demo && python tools/demo_fleet.py target/demo/models
	modelindex crawl target/demo/models
	modelindex query "SELECT name, architecture, status FROM models WHERE format = 'safetensors' ORDER BY name"
	modelindex check --runtime torch==2.10 || test $$? = 1

test: build
	cargo test --release --quiet --package modelindex-scanner
	pytest --quiet -n auto --dist worksteal

# It drives the `chromium` on the PATH, or the program that CHROMIUM names.
test-browser: build
	$(BIN)/pip install --quiet --disable-pip-version-check 'playwright>=1.49'
	pytest --quiet -m browser

test-frameworks: build $(FRAMEWORK_PYTHON) $(RUNTIME_PYTHON) $(LOADER_PYTHON)
	pytest --quiet -m frameworks -n auto --dist loadfile

# A quick pass on the oldest release of each dependency that pyproject.toml allows.
test-minimums: build .minimums/installed
	PYTHONPATH=$(CURDIR)/python .minimums/bin/python -m pytest --quiet tests/test_smoke.py tests/test_secrets.py \
		tests/storage/test_stores.py tests/crawler/test_cluster.py \
		-k 'smoke or version_1 or odd_key or azure or google or rows_of_a_local_crawl'

test-services: build $(WEED)
	pytest --quiet -m services -n auto --dist loadfile

lint: build
	ruff check
	ruff format --check
	mypy
	cargo clippy --release --all-targets -- -D warnings
	cargo fmt --check

docs: build
	python tools/write_reference.py

fixtures: $(FRAMEWORK_PYTHON)
	for family in torch executorch paddle other saved models faults; do $(FRAMEWORK_PYTHON) tests/fixtures/make_$$family.py tests/fixtures/$$family || exit; done

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check 'maturin>=1.9,<2'
	$(BIN)/maturin develop --release --quiet --extras dev > /dev/null
	touch $@

.minimums/installed: pyproject.toml tools/minimums.py
	$(PYTHON) -m venv --clear .minimums
	$(PYTHON) tools/minimums.py > .minimums/requirements.txt
	.minimums/bin/pip install --quiet --disable-pip-version-check --no-compile -r .minimums/requirements.txt pytest hypothesis
	touch $@

$(NATIVE): .venv/installed Cargo.toml python/modelindex/schema.py $(shell find rust -name '*.rs' -o -name Cargo.toml)
	$(BIN)/maturin develop --release --quiet --skip-install
	touch $@

# PyPI's torch is a CUDA build of several GB, so this one comes from conda-forge.
$(FRAMEWORKS)/bin/python:
	micromamba create --yes --quiet --prefix $(FRAMEWORKS) -c conda-forge python=3.11 'pytorch=2.10.0=cpu_generic*' pip numpy
	$@ -m pip install --quiet --no-deps executorch==1.4.1 torchao==0.16.0
	$@ -m pip install --quiet --no-warn-conflicts flatbuffers pandas pyyaml ruamel.yaml tabulate packaging paddlepaddle==3.3.1
	$@ -m pip install --quiet --no-warn-conflicts gguf h5py huggingface_hub joblib lz4 onnx safetensors scikit-learn
	$@ -m pip install --quiet --no-warn-conflicts transformers peft diffusers accelerate lightning mlflow-skinny sentence-transformers
	touch $@

$(RUNTIME)/bin/python:
	micromamba create --yes --quiet --prefix $(RUNTIME) -c conda-forge python=3.11 'pytorch=2.13.0=cpu_generic*' pip numpy
	$@ -m pip install --quiet --no-deps executorch==1.4.1 torchao==0.18.0
	$@ -m pip install --quiet --no-warn-conflicts flatbuffers pandas pyyaml ruamel.yaml tabulate packaging
	touch $@

$(LOADERS)/bin/python:
	micromamba create --yes --quiet --prefix $(LOADERS) -c conda-forge python=3.11 pip
	$@ -m pip install --quiet onnx onnxruntime==1.32.0 ai-edge-litert==2.5.1
	touch $@

$(SERVICES)/bin/weed:
	micromamba create --yes --quiet --prefix $(SERVICES) -c conda-forge seaweedfs

.DELETE_ON_ERROR:
