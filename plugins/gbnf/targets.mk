# The property tests, with more seeds, on a copy of the matcher built with ASan and UBSan (GCC on Linux).
# FUZZ_SCALE sets how many grammars are tried, and FUZZ_SEED which.
FUZZ_SCALE ?= 3
FUZZ_SEED ?= 0
GBNF_FUZZ := $(CURDIR)/build/fuzz-gbnf
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -fno-wrapv

.PHONY: fuzz-gbnf
fuzz-gbnf: install
	rm -rf $(GBNF_FUZZ)
	mkdir -p $(GBNF_FUZZ)
	cp -R plugins/gbnf/src/tokenloom_gbnf plugins/gbnf/csrc plugins/gbnf/build_ffi.py $(GBNF_FUZZ)
	rm $(GBNF_FUZZ)/tokenloom_gbnf/*.so
	$(UV) pip install -q --python .venv setuptools
	cd $(GBNF_FUZZ) && $(CURDIR)/$(BIN)/python build_ffi.py $(SANITIZERS) -O1 -g
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=$(GBNF_FUZZ) \
		FUZZ_SCALE=$(FUZZ_SCALE) FUZZ_SEED=$(FUZZ_SEED) $(BIN)/pytest -q --capture=sys -k "not llamas" \
		plugins/gbnf/tests/test_properties.py plugins/gbnf/tests/test_matcher.py
