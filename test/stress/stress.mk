.PHONY: stress
STRESS_RUNS ?= 1000
STRESS_SEED ?= 1
STRESS_HOSTS := $(BUILD)/stress/load $(BUILD)/stress/storm
STRESS_DRIVERS := $(BUILD)/stress/driver $(BUILD)/stress/storms
STRESS_FAULTS := $(BUILD)/stress/libfaults.so
TEST_BINARIES += $(STRESS_HOSTS) $(STRESS_DRIVERS) $(STRESS_FAULTS)

$(STRESS_FAULTS): test/stress/libfaults.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -U_FORTIFY_SOURCE -shared -fPIC $< -o $@ -ldl

$(STRESS_HOSTS): $(BUILD)/stress/%: test/stress/%.c $(wildcard test/stress/*.h) test/hosts/scenario.h preload/include/zprof.h | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@ -ldl

$(STRESS_DRIVERS): $(BUILD)/stress/%: test/stress/%.c $(wildcard test/stress/*.h) $(call objects_in,core core/format core/read core/write)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(filter %.c %.o,$^) -o $@ $(STATIC_LIBS) -ldl -lm

stress: all $(STRESS_HOSTS) $(STRESS_DRIVERS) $(STRESS_FAULTS) $(BUILD)/cli/actor $(BUILD)/sampling/work $(VENV)/ready ## Kill, exit, fork, flush, lower limits and fail calls under load, STRESS_RUNS times each
	rm -rf $(BUILD)/stress/work && mkdir $(BUILD)/stress/work
	cd $(BUILD)/stress/work && for kind in kills exits; do \
		../driver $$kind $(STRESS_RUNS) $(STRESS_SEED) $(abspath $(BUILD))/libzprof.so ../load || exit 1; done
	cd $(BUILD)/stress/work && ../storms $(STRESS_RUNS) $(STRESS_SEED) $(abspath $(BUILD))/libzprof.so ../storm
	cd $(BUILD)/stress/work && ../storms $(STRESS_RUNS) $(STRESS_SEED) $(abspath $(STRESS_FAULTS)):$(abspath $(BUILD))/libzprof.so ../storm
	cd test && $(abspath $(VENV))/bin/python -m stress.command_faults $(STRESS_RUNS) $(STRESS_SEED)
