TEST_BINARIES += $(addprefix $(BUILD)/endings/,leaks locks)
$(BUILD)/endings/%: test/endings/%.c test/hosts/scenario.h $(BUILD)/obj/core/clock.o $(BUILD)/obj/core/files.o
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -fno-builtin $< $(filter %.o,$^) -o $@ -ldl -Wl,--gc-sections

.PHONY: bench-memory
bench: bench-memory
bench-memory: all $(BUILD)/endings/leaks ## Measure --memory heap, beside heaptrack and memray (MEMORY_BENCH_ARGS: --help)
	python3 test/bench/bench_memory.py $(MEMORY_BENCH_ARGS)
