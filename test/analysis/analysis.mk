# Programs with planted faults, and the benchmark of the analysis.
TEST_BINARIES += $(BUILD)/analysis/faults

$(BUILD)/analysis/faults: test/analysis/faults.c test/analysis/faults.h $(BUILD)/double/cudart13/libcudart.so.13
	@mkdir -p $(@D)
	$(CC) $(DOUBLE_CFLAGS) $(filter-out %.h,$^) -o $@ -ldl

.PHONY: bench-analysis
bench: bench-analysis
bench-analysis: all double $(BUILD)/analysis/faults ## Check and time the analysis (ANALYSIS_ARGS: --help)
	python3 test/bench/bench_analysis.py $(ANALYSIS_ARGS)
