SAMPLING := $(BUILD)/sampling
TEST_BINARIES += $(addprefix $(SAMPLING)/,work work-unoptimised work-stripped refuse first.so second.so libspare_cpus.so)

$(SAMPLING)/work: SAMPLING_FLAGS := -fomit-frame-pointer
$(SAMPLING)/work-unoptimised: SAMPLING_FLAGS := -O0
$(SAMPLING)/work-stripped: SAMPLING_FLAGS := -s
$(SAMPLING)/work $(SAMPLING)/work-unoptimised $(SAMPLING)/work-stripped: test/sampling/work.c test/hosts/scenario.h
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(SAMPLING_FLAGS) $< -o $@ -ldl

TEST_BINARIES += $(SAMPLING)/steps
$(SAMPLING)/steps: test/sampling/steps.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@

TEST_BINARIES += $(addprefix $(SAMPLING)/,targets wake_reader wakes libwakes.so wakes_cpp)
$(SAMPLING)/targets $(SAMPLING)/wake_reader: $(SAMPLING)/%: test/sampling/%.c test/hosts/scenario.h $(call objects_in,core core/*)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< $(filter %.o,$^) -o $@ $(STATIC_LIBS) -ldl -lm -Wl,--gc-sections

$(SAMPLING)/libwakes.so: SAMPLING_FLAGS := -shared -fPIC -DIS_LIBRARY
$(SAMPLING)/wakes $(SAMPLING)/libwakes.so: test/sampling/wakes.c test/hosts/scenario.h
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(SAMPLING_FLAGS) $< -o $@ -ldl

$(SAMPLING)/wakes_cpp: test/sampling/wakes.cpp
	@mkdir -p $(@D)
	$(CXX) $(WARNINGS) -std=c++20 -O2 -g -pthread $< -o $@

$(SAMPLING)/refuse: test/sampling/refuse.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@

$(SAMPLING)/libspare_cpus.so: test/sampling/libspare_cpus.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -shared -fPIC $< -o $@ -ldl

$(SAMPLING)/first.so $(SAMPLING)/second.so: test/sampling/plugin.cpp
	@mkdir -p $(@D)
	$(CXX) $(WARNINGS) -O2 -g -shared -fPIC -DNAME=$(basename $(@F)) $< -o $@

$(BUILD)/bench/handover: test/bench/handover.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@

.PHONY: bench-sampling
bench: bench-sampling
bench-sampling: all $(SAMPLING)/work $(SAMPLING)/refuse $(BUILD)/bench/handover ## Measure the sampler, beside perf and py-spy (SAMPLING_BENCH_ARGS: --help)
	python3 test/bench/bench_sampling.py $(SAMPLING_BENCH_ARGS)

.PHONY: bench-switched
bench: bench-switched
bench-switched: all ## Measure the sampler's slowdown more finely, by switching it on and off (SWITCHED_BENCH_ARGS: --help)
	python3 test/bench/bench_switched.py $(SWITCHED_BENCH_ARGS)
