PYTHON ?= python3
# llama.cpp's build options, such as -DGGML_CUDA=ON.
CMAKE_ARGS ?=
# A wheel of the pinned llama-cpp-python, or a folder or page that has one, to use in place of a build.
PREBUILT ?=

# The full path of an installed llama.cpp, to use in place of ours.
TOKENLOOM_LLAMA_CPP ?=
export CMAKE_ARGS PREBUILT TOKENLOOM_LLAMA_CPP
# The build does not run in this folder.
override PREBUILT := $(or $(realpath $(PREBUILT)),$(PREBUILT))

UV_VERSION := 0.13.15
UV := .tools/bin/uv
BIN := .venv/bin
export UV_CONSTRAINT := constraints.txt

PROJECTS := pyproject.toml $(wildcard core/pyproject.toml native/pyproject.toml plugins/*/pyproject.toml)
NATIVE_SOURCES := $(wildcard native/*.py native/llama_build/*.* native/csrc/*.* native/csrc/*/* plugins/*/*.py plugins/*/csrc/*)
INSTALLED := .venv/.installed-$(firstword $(shell echo '$(CMAKE_ARGS)|$(PREBUILT)|$(TOKENLOOM_LLAMA_CPP)' | cksum))
CONVERT := .venv/.convert
# mkdocstrings lays out signatures with the ruff that it finds on the path.
SITE := PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build --strict

COMPILED := tokenloom_native tokenloom_gbnf
BUILD := $(UV) build -q --python $(PYTHON)
ifeq ($(shell uname),Darwin)
REPAIR := $(UV) tool run -q --from delocate delocate-wheel
else
# A GPU's driver belongs to the machine that runs the wheel.
REPAIR := $(UV) tool run -q --with patchelf auditwheel repair --exclude 'libcuda.so*' --exclude 'libvulkan.so*'
endif

.PHONY: install demo test test-models test-arm test-vulkan lint bench dist dist-pure independence installations constraints signatures docs docs-check

install: $(INSTALLED)

demo: install
	$(BIN)/python examples/extract.py

# Threads that spin while they wait would take the cores of the other tests.
test: install
	OMP_WAIT_POLICY=passive $(BIN)/pytest -q --numprocesses auto --maxprocesses 8 --dist loadfile

test-models: $(CONVERT)
	$(BIN)/python -m pip install -q --constraint constraints.txt xllamacpp
	TOKENLOOM_TEST_MODELS=1 $(BIN)/pytest -q tests/models $(ARGS)

test-arm: install
	$(BIN)/python .ci/arm.py $(UV) build/arm

# In an environment of its own. ggml takes Mesa's software driver only if it is named.
test-vulkan: | $(UV)
	$(UV) venv -q --allow-existing --python $(PYTHON) build/vulkan
	CMAKE_ARGS='-DGGML_VULKAN=ON $(CMAKE_ARGS)' $(UV) pip install -q --python build/vulkan --reinstall . pytest
	GGML_VK_VISIBLE_DEVICES=$(or $(GGML_VK_VISIBLE_DEVICES),0) TOKENLOOM_TEST_GPU=1 \
		build/vulkan/bin/pytest -q core/tests/test_gpu.py $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo --no-cache
	$(BIN)/python .ci/signatures.py --check
	$(BIN)/mypy core/src native/src $(wildcard plugins/*/src)

signatures: install
	$(BIN)/python .ci/signatures.py

docs: install
	$(BIN)/python .ci/reference
	$(SITE)

docs-check: install
	$(BIN)/python .ci/reference --check
	$(SITE)

# pip, because it keeps the wheel that it builds of a peer.
bench: $(CONVERT)
	$(BIN)/python -m pip install -q --constraint constraints.txt --group bench
	$(BIN)/python benchmarks/$(or $(BENCH),generation).py $(ARGS)

dist: export override CMAKE_ARGS := -DTOKENLOOM_PORTABLE=ON $(CMAKE_ARGS)
dist: dist-pure
	$(if $(TOKENLOOM_LLAMA_CPP),$(error a wheel carries its own llama.cpp: unset TOKENLOOM_LLAMA_CPP))
	rm -rf build/unrepaired
	for name in $(COMPILED); do $(BUILD) --wheel -o build/unrepaired dist/$$name-*.tar.gz || exit; done
	$(REPAIR) -w dist build/unrepaired/*.whl

# Every sdist, and the wheels that are the same on all platforms.
dist-pure: | $(UV)
	rm -rf dist
	for folder in core native plugins/*; do cp LICENSE $$folder; done
	$(BUILD) --sdist --all-packages
	for sdist in $$(ls dist/*.tar.gz | grep -v $(COMPILED:%=-e %-)); do $(BUILD) --wheel -o dist $$sdist || exit; done

independence: install dist
	$(BIN)/python .ci/independence.py $(UV) dist

installations: install dist
	$(BIN)/python .ci/installations.py dist

constraints: | $(UV)
	UV_CONSTRAINT= $(UV) pip compile -q --upgrade --universal --no-header --no-annotate pyproject.toml \
		--all-extras --group dev --group docs --group bench --group release | grep -v '^-e ' > constraints.new
	mv constraints.new constraints.txt

-include fuzz/targets.mk plugins/*/targets.mk

$(UV):
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tokenloom needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .tools
	.tools/bin/pip install -q uv==$(UV_VERSION)

$(INSTALLED): $(PROJECTS) $(NATIVE_SOURCES) constraints.txt | $(UV)
	@echo "Installing. The first time builds llama.cpp, which takes about five minutes on two cores."
	$(UV) venv -q --allow-existing --python $(PYTHON) .venv
	$(UV) pip install -q --python .venv --compile-bytecode --reinstall-package tokenloom-native \
		--editable '.[mcp,media,ocr,ray,server]' --group dev --group docs
	rm -f .venv/.installed-*
	touch $@

# pip, because uv ignores pip's configuration, which may name a CPU build of torch that is gigabytes smaller.
$(CONVERT): plugins/hub/pyproject.toml constraints.txt | $(INSTALLED)
	$(BIN)/python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"]["convert"], sep="\n")' \
		< $< > $@.txt
	$(BIN)/python -m pip install -q --constraint constraints.txt --requirement $@.txt
	mv $@.txt $@
