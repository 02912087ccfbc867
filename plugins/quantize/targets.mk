SECONDS ?= 20
FUZZ_SEED ?= 0

.PHONY: fuzz-imatrix
fuzz-imatrix: install
	$(BIN)/python plugins/quantize/fuzz/imatrix.py --seconds $(SECONDS) --seed $(FUZZ_SEED)
