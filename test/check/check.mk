.PHONY: check-rates check-rates-libraries
CHECK_WORKLOAD := $(BUILD)/test/check_workload
CHECK_LIBRARIES := $(BUILD)/test/check_libraries
TEST_BINARIES += $(CHECK_WORKLOAD) $(CHECK_LIBRARIES)

# By their paths, since the double's fragment is read after this one.
$(CHECK_WORKLOAD): test/check/workload.c $(BUILD)/double/obj/13/programs/kernels.o \
		$(BUILD)/double/cudart13/libcudart.so.13 preload/include/zprof.h | $(CUDA_READY) \
		$(BUILD)/double/driver/libcuda.so.1 $(BUILD)/double/cupti13/libcupti.so.13
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $(filter-out %.h,$^) -o $@ -ldl

check-rates: all $(CHECK_WORKLOAD) ## Measure how often zprof check is right (minutes; RATES_ARGS=--help)
	python3 test/check/rates.py $(RATES_ARGS)

$(CHECK_LIBRARIES): test/check/libraries.c preload/include/zprof.h | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@ -l:libjansson.a -l:libz.a -ldl

check-rates-libraries: all $(CHECK_LIBRARIES) ## The same on real libraries, with sampling on (RATES_ARGS=--help)
	python3 test/check/rates_libraries.py $(RATES_ARGS)
