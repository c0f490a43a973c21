.PHONY: stress
STRESS_RUNS ?= 1000
STRESS_SEED ?= 1
TEST_BINARIES += $(BUILD)/stress/load $(BUILD)/stress/driver

$(BUILD)/stress/load: test/stress/load.c test/stress/load.h test/hosts/scenario.h preload/include/zprof.h | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@ -ldl

$(BUILD)/stress/driver: test/stress/driver.c test/stress/load.h $(call objects_in,core core/*)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(filter %.c %.o,$^) -o $@ $(STATIC_LIBS) -ldl -lm

stress: all $(BUILD)/stress/load $(BUILD)/stress/driver ## Kill and exit under load, STRESS_RUNS times each
	rm -rf $(BUILD)/stress/work && mkdir $(BUILD)/stress/work
	cd $(BUILD)/stress/work && for kind in kills exits; do \
		../driver $$kind $(STRESS_RUNS) $(STRESS_SEED) $(abspath $(BUILD))/libzprof.so ../load || exit 1; done
