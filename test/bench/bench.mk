# PEERS is a conda prefix that has tracy-profiler-client and nsight-compute. uftrace is found on PATH.
.PHONY: bench bench-quick
PEERS ?= $(DEPS)/peers
BENCH := $(BUILD)/bench
TEST_BINARIES += $(BENCH)/loops
# clang-tidy cannot read this one without Tracy's headers.
NOT_TIDIED += test/bench/tracy.cpp

$(BENCH)/libcudart.so.13: test/bench/empty_cudart.c | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -shared -fPIC $< -o $@ -Wl,-soname,$(@F),--default-symver

$(BENCH)/loops: test/bench/loops.c test/bench/traced.c test/bench/measure.h preload/include/zprof.h $(BENCH)/libcudart.so.13 | $(CUDA_READY)
	$(CC) $(TEST_CFLAGS) -pg -c test/bench/traced.c -o $(BENCH)/traced.o
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $< $(BENCH)/traced.o $(BENCH)/libcudart.so.13 -o $@ -Wl,-rpath,'$$ORIGIN',--disable-new-dtags -ldl

$(BENCH)/tracy: test/bench/tracy.cpp test/bench/measure.h
	@mkdir -p $(@D)
	$(CXX) -O2 -pthread -I. -isystem $(PEERS)/include/tracy -DTRACY_ENABLE $< -o $@ \
		$(PEERS)/lib/libTracyClient.so -Wl,-rpath,$(abspath $(PEERS))/lib

bench: all $(BENCH)/loops $(if $(wildcard $(PEERS)/lib/libTracyClient.so),$(BENCH)/tracy) ## Time zprof and its installed peers (BENCH_ARGS: --help)
	python3 test/bench/bench.py --peers $(PEERS) $(BENCH_ARGS)

bench-quick: all $(BENCH)/loops ## Time zprof alone, in about a minute (BENCH_ARGS='--build FOLDER' times another build)
	python3 test/bench/bench.py --quick $(BENCH_ARGS)
