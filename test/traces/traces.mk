TEST_BINARIES += $(BUILD)/traces/store_writer $(BUILD)/traces/tiny_reader

$(BUILD)/traces/store_writer: test/traces/store_writer.c $(call objects_in,core core/format)
$(BUILD)/traces/tiny_reader: test/traces/tiny_reader.c $(ENGINE_OBJECTS)
$(BUILD)/traces/store_writer $(BUILD)/traces/tiny_reader:
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $^ -o $@ $(STATIC_LIBS) -ldl -lm -Wl,--gc-sections

.PHONY: bench-import
bench: bench-import
bench-import: all ## Time reading a PyTorch trace beside Python's json.load (IMPORT_BENCH_ARGS: --help)
	python3 test/bench/bench_import.py $(IMPORT_BENCH_ARGS)

.PHONY: bench-nsys
bench: bench-nsys
bench-nsys: all ## Time reading exports of Nsight Systems, beside `nsys stats` (NSYS_BENCH_ARGS: --help)
	python3 test/bench/bench_nsys.py $(NSYS_BENCH_ARGS)
