.PHONY: fuzz
FUZZ_ARGS ?= -max_total_time=300
FUZZ_CFLAGS := -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all

$(BUILD)/fuzz-reader: test/fuzz/reader.c $(ENGINE_OBJECTS)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) -fsanitize=fuzzer $^ -o $@ $(filter -l:%,$(STATIC_LIBS)) -ldl -lm

fuzz: all double $(BUILD)/hosts/abi $(BUILD)/hosts/nvtx ## Fuzz the reader with libFuzzer (needs clang; FUZZ_ARGS limits it)
	$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=clang CFLAGS='$(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link' $(BUILD)/fuzz/fuzz-reader
	mkdir -p $(BUILD)/fuzz/corpus
	python3 test/fuzz/seeds.py $(BUILD)/fuzz/corpus
	cd $(BUILD)/fuzz && ./fuzz-reader -max_len=50000 -timeout=20 -verbosity=0 -print_final_stats=1 $(FUZZ_ARGS) corpus
