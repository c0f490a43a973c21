# Tests on real hardware; README.md describes them.
NVCC ?= $(shell command -v nvcc)
NVCC_FLAGS ?= -O2 -arch=all-major
GPU := $(BUILD)/gpu
GPU_BUNDLE := $(BUILD)/gpu-bundle
GPU_PYTHON ?= python3
# Each .cu file is a program with the static cudart. The workload is called static, and has two more forms.
GPU_STATIC := $(addprefix $(GPU)/,$(subst workload,static,$(basename $(notdir $(wildcard test/gpu/*.cu)))) waits)
GPU_SHARED := $(addprefix $(GPU)/,shared per-thread guest waits-shared)
GPU_BINARIES := $(GPU_STATIC) $(GPU_SHARED) $(GPU)/cupti_cost.so $(GPU)/probe.so
GPU_LIBRARIES := $(GPU)/lib/libcudart.so.13 $(GPU)/lib/libcupti.so.13
# It is 32 MB unpacked, and only a machine without CUPTI's wheel needs it.
GPU_NVPERF := $(GPU)/lib/libnvperf_host.so.gz

.PHONY: test-gpu test-gpu-build test-gpu-rehearsal gpu-bundle
test-gpu: all $(if $(NVCC),test-gpu-build) ## Run the tests that need a GPU (GPU_ARGS selects)
	BUILD=$(BUILD) OUT=$(GPU)/results $(GPU_PYTHON) test/gpu/run.py --if-gpu $(GPU_ARGS)

test-gpu-build: $(GPU_BINARIES) $(GPU_LIBRARIES) $(GPU_NVPERF) ## Compile the programs of test-gpu, with nvcc

gpu-bundle: all test-gpu-build ## Write build/gpu-bundle/, whose ./run tests zprof on any machine with a GPU and Python
	test/gpu/bundle.sh $(BUILD) $(GPU_BUNDLE) $(GPU_BINARIES) $(GPU_LIBRARIES) $(GPU_NVPERF)

test-gpu-rehearsal: gpu-bundle double $(GPU_STATIC:=-double) ## Try the bundle's own logic on the test double and the CPU
	PYTHON=$(GPU_PYTHON) OUT=$(GPU)/rehearsal $(GPU_WITHIN) $(GPU_BUNDLE)/run --rehearse $(BUILD) $(GPU_ARGS)

define gpu_compile
$(if $(NVCC),,$(error nvcc is not on PATH; set NVCC))
@mkdir -p $(@D)
$(NVCC) $(NVCC_FLAGS) $(1) -g -Xcompiler -ffile-prefix-map=$(CURDIR)=. -I. -MMD -MP -c $< -o $@
endef
$(GPU)/%.o: test/gpu/%.cu | $(CUDA_READY)
	$(call gpu_compile)
$(GPU)/static.o: test/gpu/workload.cu | $(CUDA_READY)
	$(call gpu_compile)
$(GPU)/per-thread.o: test/gpu/workload.cu | $(CUDA_READY)
	$(call gpu_compile,--default-stream per-thread)
# Two programs of the double's tests, which are C, get a real kernel.
$(GPU)/guest.o $(GPU)/waits.o: $(GPU)/%.o: test/cuda/%.c | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) -Wno-unused-parameter -MMD -MP -c $< -o $@
$(addprefix $(GPU)/,guest waits waits-shared waits-double): $(GPU)/parts/launch.o
-include $(wildcard $(GPU)/*.d $(GPU)/parts/*.d)

# The C++ library is static too, since the GPU machine's may be older.
$(GPU_STATIC): %: %.o
	$(NVCC) $(NVCC_FLAGS) -Xcompiler -static-libstdc++,-static-libgcc -Xlinker --gc-sections $^ -o $@
# A run path, unlike an rpath, yields to LD_LIBRARY_PATH, which the rehearsal needs.
$(GPU)/shared: $(GPU)/static.o
$(GPU)/per-thread: $(GPU)/per-thread.o
$(GPU)/waits-shared: $(GPU)/waits.o
$(GPU)/guest: $(GPU)/guest.o $(GPU)/lib/libcupti.so.13
$(GPU_SHARED):
	$(CXX) -pthread -static-libstdc++ -static-libgcc $^ -o $@ $(CUDA_LIB)/libcudart.so.13 -ldl \
		-Wl,--gc-sections,--enable-new-dtags,-rpath,'$$ORIGIN/lib'

$(GPU_STATIC:=-double): %-double: %.o $(BUILD)/double/static/libcudart_static.a
	$(CXX) -pthread $(filter %.o,$^) $(filter %.a,$^) -o $@ -ldl

$(GPU_LIBRARIES): $(GPU)/lib/%: | $(CUDA_READY)
	install -D $(CUDA_LIB)/$* $@

$(GPU_NVPERF): | $(CUDA_READY)
	@mkdir -p $(@D)
	gzip -c "$$(dirname "$$(realpath $(CUDA_LIB)/libcupti.so.13)")/libnvperf_host.so" >$@

$(GPU)/probe.so: $(BUILD)/double/probe.so
	install -D $< $@

$(GPU)/cupti_cost.so: test/gpu/cupti_cost.c | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) -shared -fPIC $< -o $@ -ldl
