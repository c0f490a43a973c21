TEST_BINARIES += $(addprefix $(BUILD)/recorder/,puppet strains libfiller.so)

$(BUILD)/recorder/%: test/recorder/%.c test/hosts/scenario.h preload/include/zprof.h | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $< -o $@ -rdynamic -ldl

$(BUILD)/recorder/libfiller.so: test/recorder/libfiller.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -shared -fPIC $< -o $@
