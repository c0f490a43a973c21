TEST_BINARIES += $(BUILD)/test/random_events

$(BUILD)/test/random_events: test/pftrace/random_events.c preload/include/zprof.h | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $< -o $@ -ldl
