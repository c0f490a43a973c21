# Programs with planted faults, and the benchmark of the analysis.
TEST_BINARIES += $(BUILD)/analysis/faults $(BUILD)/analysis/paper_job

$(BUILD)/analysis/paper_job: test/analysis/paper_job.c $(ENGINE_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $^ -o $@ $(STATIC_LIBS) -ldl -lm -Wl,--gc-sections

$(BUILD)/analysis/faults: test/analysis/faults.c test/analysis/faults.h $(BUILD)/double/cudart13/libcudart.so.13
	@mkdir -p $(@D)
	$(CC) $(DOUBLE_CFLAGS) $(filter-out %.h,$^) -o $@ -ldl

.PHONY: bench-analysis
bench: bench-analysis
bench-analysis: all double $(BUILD)/analysis/faults ## Check and time the analysis (ANALYSIS_ARGS: --help)
	python3 test/bench/bench_analysis.py $(ANALYSIS_ARGS)
