# `make fuzz` runs every fuzzer, and `make fuzz-peg SECONDS=60` one. A failure prints the seed that repeats it.
SECONDS ?= 20
FUZZERS := peg partial_json schemas chains gbnf_text chat_output crossed
FUZZ_TARGETS := $(addprefix fuzz-,$(subst _,-,$(FUZZERS)))

.PHONY: fuzz $(FUZZ_TARGETS)
fuzz: $(FUZZ_TARGETS) fuzz-imatrix fuzz-gbnf

$(FUZZ_TARGETS): fuzz-%: install
	$(BIN)/python fuzz/$(subst -,_,$*).py --seconds $(SECONDS) $(ARGS)
