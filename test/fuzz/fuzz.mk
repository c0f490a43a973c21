.PHONY: fuzz
FUZZ_ARGS ?= -max_total_time=300
FUZZ_TARGETS ?= reader importer
FUZZ_LEVEL ?= -O1
FUZZ_CFLAGS := $(FUZZ_LEVEL) -g -fsanitize=address,undefined -fno-sanitize-recover=all

$(BUILD)/fuzz-importer: $(addprefix $(BUILD)/obj/scripts/cli/,inputs.o report_input.o)
$(BUILD)/fuzz-reader $(BUILD)/fuzz-importer: $(BUILD)/fuzz-%: test/fuzz/%.c $(filter-out $(call objects_in,core/sample core/write),$(ENGINE_OBJECTS))
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $(CFLAGS) -fsanitize=fuzzer $^ -o $@ $(filter -l:%,$(STATIC_LIBS)) -ldl -lm

# LeakSanitizer can misread the thread-locals of a library that is loaded late, such as libdw, and crash.
fuzz: all double $(BUILD)/hosts/abi $(BUILD)/hosts/nvtx ## Fuzz the reader and the importer with libFuzzer (needs clang; FUZZ_ARGS limits each)
	$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=clang CFLAGS='$(FUZZ_CFLAGS) -fsanitize=fuzzer-no-link' $(FUZZ_TARGETS:%=$(BUILD)/fuzz/fuzz-%)
	mkdir -p $(BUILD)/fuzz/corpus-reader $(BUILD)/fuzz/corpus-importer
	python3 test/fuzz/seeds.py $(BUILD)/fuzz/corpus-reader $(BUILD)/fuzz/corpus-importer
	cd $(BUILD)/fuzz && for target in $(FUZZ_TARGETS); do \
		ASAN_OPTIONS=intercept_tls_get_addr=0 ./fuzz-$$target -max_len=50000 -timeout=20 -verbosity=0 -print_final_stats=1 $(FUZZ_ARGS) corpus-$$target || exit; done
