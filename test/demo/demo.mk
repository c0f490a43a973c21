.PHONY: demo
TEST_BINARIES += $(BUILD)/demo

$(BUILD)/demo: test/demo/demo.c preload/include/zprof.h | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@ -lm -ldl

demo: all $(BUILD)/demo ## Profile a small simulation; it needs no GPU
	OVPHYSX_PROFILER=trace,report ZPROF_OUTPUT=$(BUILD)/demo.json LD_PRELOAD=$(abspath $(BUILD))/libzprof.so $(BUILD)/demo
