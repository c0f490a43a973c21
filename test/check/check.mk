.PHONY: check-rates
CHECK_WORKLOAD := $(BUILD)/test/check_workload
TEST_BINARIES += $(CHECK_WORKLOAD) $(BUILD)/test/check_plain

# By their paths, since the double's fragment is read after this one.
$(CHECK_WORKLOAD): test/check/workload.c $(BUILD)/double/obj/13/programs/kernels.o \
		$(BUILD)/double/cudart13/libcudart.so.13 preload/include/zprof.h | $(CUDA_READY) \
		$(BUILD)/double/driver/libcuda.so.1 $(BUILD)/double/cupti13/libcupti.so.13
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $(filter-out %.h,$^) -o $@ -ldl

$(BUILD)/test/check_plain: test/check/plain.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@

check-rates: all $(VENV_READY) ## Measure how often zprof check is right (minutes; RATES_ARGS=--help)
	$(VENV)/bin/python test/check/rates.py $(RATES_ARGS)
