COUNTER_TESTS := $(BUILD)/counter-tests
TEST_BINARIES += $(addprefix $(COUNTER_TESTS)/,plan frames pause)

$(COUNTER_TESTS)/plan: test/counters/plan.c $(BUILD)/obj/preload/cuda/pm_metrics.o $(BUILD)/obj/core/counters.o \
		$(BUILD)/obj/core/cupti_search.o
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $^ -o $@ -ldl -lm -ljansson -Wl,--gc-sections

$(COUNTER_TESTS)/frames $(COUNTER_TESTS)/pause: $(COUNTER_TESTS)/%: test/counters/%.c \
		$(BUILD)/double/obj/13/programs/kernels.o $(BUILD)/double/static/libcudart_static.a
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $^ -o $@ -ldl
