TEST_BINARIES += $(BUILD)/cli/actor

$(BUILD)/cli/actor: test/cli/actor.c preload/include/zprof.h | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $< -o $@ -ldl
