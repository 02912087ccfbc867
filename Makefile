PYTHON ?= python3
# llama.cpp's build options, such as -DGGML_CUDA=ON.
CMAKE_ARGS ?=
# A wheel of the pinned llama-cpp-python, or a folder or page that has one, to use in place of a build.
PREBUILT ?=

UV_VERSION := 0.13.15
LLAMA_VERSION := $(shell sed -n 's/^requires = .*llama-cpp-python==\([^"]*\)".*/\1/p' native/pyproject.toml)
UV := .tools/bin/uv
BIN := .venv/bin

# uv builds a source package again whenever an index sends no cache headers, so llama.cpp's wheel
# is built once for each set of options and kept outside the checkout.
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/tokenloom
WHEELS := $(CACHE)/wheels/$(LLAMA_VERSION)-$(firstword $(shell echo '$(CMAKE_ARGS)$(PREBUILT)' | cat - native/short_build.cmake | cksum))
export UV_FIND_LINKS := $(WHEELS)
export UV_CONSTRAINT := constraints.txt

PROJECTS := pyproject.toml $(wildcard core/pyproject.toml native/pyproject.toml plugins/*/pyproject.toml)
NATIVE_SOURCES := $(wildcard native/*.py native/csrc/*.* native/csrc/*/* plugins/*/*.py plugins/*/csrc/*)
INSTALLED := .venv/.installed-$(notdir $(WHEELS))
CONVERT := .venv/.convert

.PHONY: install demo test test-models lint bench dist compatibility independence installations constraints signatures

install: $(INSTALLED)

demo: install
	$(BIN)/python examples/extract.py

test: install
	$(BIN)/pytest -q

test-models: $(CONVERT)
	TOKENLOOM_TEST_MODELS=1 $(BIN)/pytest -q tests/models $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo --no-cache
	$(BIN)/python .ci/signatures.py --check
	$(BIN)/mypy core/src native/src $(wildcard plugins/*/src)

signatures: install
	$(BIN)/python .ci/signatures.py

bench: $(CONVERT)
	$(UV) pip install -q --python .venv --group bench
	$(BIN)/python benchmarks/$(or $(BENCH),generation).py $(ARGS)

dist: $(UV) $(WHEELS)/.built
	rm -rf dist
	for folder in core native plugins/*; do cp LICENSE $$folder; done
	$(UV) build -q --all-packages

compatibility: install
	$(BIN)/python .ci/compatibility.py

independence: install dist
	$(BIN)/python .ci/independence.py $(UV) dist

installations: install dist
	$(BIN)/python .ci/installations.py dist $(WHEELS)

constraints: $(UV) $(WHEELS)/.built
	UV_CONSTRAINT= $(UV) pip compile -q --upgrade --universal --no-header --no-annotate pyproject.toml \
		--all-extras --group dev --group bench | grep -v '^-e ' > constraints.new
	mv constraints.new constraints.txt

-include fuzz/targets.mk plugins/*/targets.mk

$(UV):
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "tokenloom needs Python 3.11 or later: set PYTHON")'
	$(PYTHON) -m venv .tools
	.tools/bin/pip install -q uv==$(UV_VERSION)

$(WHEELS)/.built: | $(UV)
ifeq ($(PREBUILT),)
	@echo "Building llama.cpp. This takes about five minutes on two cores, once."
	CMAKE_ARGS='"-DCMAKE_PROJECT_llama_cpp_INCLUDE=$(CURDIR)/native/short_build.cmake" $(CMAKE_ARGS)' \
		.tools/bin/pip wheel -q --no-deps --no-cache-dir --wheel-dir $(WHEELS) llama-cpp-python==$(LLAMA_VERSION)
else
	.tools/bin/pip download -q --no-deps --no-index --only-binary :all: --find-links '$(PREBUILT)' \
		--dest $(WHEELS) llama-cpp-python==$(LLAMA_VERSION)
endif
	touch $@

$(INSTALLED): $(PROJECTS) $(NATIVE_SOURCES) constraints.txt $(WHEELS)/.built | $(UV)
	$(UV) venv -q --allow-existing --python $(PYTHON) .venv
	$(UV) pip install -q --python .venv --compile-bytecode --reinstall-package llama-cpp-python \
		--editable '.[mcp,media,ray,server]' --group dev
	rm -f .venv/.installed-*
	touch $@

# pip, because uv ignores pip's configuration, which may name a CPU build of torch that is gigabytes smaller.
$(CONVERT): plugins/hub/pyproject.toml constraints.txt | $(INSTALLED)
	$(BIN)/python -c 'import sys, tomllib; print(*tomllib.load(sys.stdin.buffer)["project"]["optional-dependencies"]["convert"], sep="\n")' \
		< $< > $@.txt
	$(BIN)/python -m pip install -q --constraint constraints.txt --requirement $@.txt
	mv $@.txt $@
