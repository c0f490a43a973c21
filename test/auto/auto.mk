AUTO := $(BUILD)/auto
TEST_BINARIES += $(AUTO)/libmpi.so $(AUTO)/libtorch_cpu.so $(AUTO)/seeks_mpi $(AUTO)/uses_mpi $(AUTO)/uses_mpi.so
TEST_BINARIES += $(AUTO)/forks_in_loader $(AUTO)/small_kokkos

$(AUTO)/libmpi.so: test/auto/small_mpi.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -shared -fPIC $< -o $@

$(AUTO)/libtorch_cpu.so: test/auto/small_torch.cpp
	@mkdir -p $(@D)
	$(CXX) $(WARNINGS) -O1 -shared -fPIC $< -o $@

$(AUTO)/seeks_mpi $(AUTO)/forks_in_loader $(AUTO)/small_kokkos: $(AUTO)/%: test/auto/%.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -fPIC $< -o $@ -ldl -pthread

$(AUTO)/uses_mpi.so: AUTO_FLAGS := -shared -fPIC -Wl,-z,now
$(AUTO)/uses_mpi $(AUTO)/uses_mpi.so: test/auto/uses_mpi.c $(AUTO)/libmpi.so
	$(CC) $(TEST_CFLAGS) $(AUTO_FLAGS) $< -o $@ -L$(AUTO) -lmpi -Wl,-rpath,'$$ORIGIN'

.PHONY: bench-auto
NOT_TIDIED += test/bench/mpi_loop.c test/real/mpi_calls.c
bench: bench-auto
bench-auto: all ## Time ZPROF_AUTO beside torch.profiler (BENCH_AUTO_ARGS: --help)
	python3 test/bench/bench_auto.py $(BENCH_AUTO_ARGS)
