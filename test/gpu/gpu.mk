# Tests on real hardware; README.md describes them.
NVCC ?= $(shell command -v nvcc)
NVCC_FLAGS ?= -O2 -arch=all-major
GPU := $(BUILD)/gpu
GPU_BINARIES := $(addprefix $(GPU)/,static shared per-thread cupti_cost.so) $(BUILD)/double/probe.so
GPU_RUN = BUILD=$(BUILD) python3 test/gpu/run.py

.PHONY: test-gpu test-gpu-build test-gpu-rehearsal
test-gpu: all $(if $(NVCC),test-gpu-build) ## Run the tests that need a GPU (GPU_ARGS selects)
	$(GPU_RUN) $(GPU_ARGS)

test-gpu-build: $(GPU_BINARIES) ## Compile the programs of test-gpu, with nvcc

test-gpu-rehearsal: all double $(GPU_BINARIES) $(GPU)/static-double ## Try test-gpu's own logic on the test double
	$(GPU_RUN) --rehearse $(GPU_ARGS)

$(GPU)/per-thread.o: GPU_STREAM_FLAGS := --default-stream per-thread
$(GPU)/legacy.o $(GPU)/per-thread.o: test/gpu/workload.cu | $(CUDA_READY)
	$(if $(NVCC),,$(error nvcc is not on PATH; set NVCC))
	@mkdir -p $(@D)
	$(NVCC) $(NVCC_FLAGS) $(GPU_STREAM_FLAGS) -I. -c $< -o $@

# A run path, unlike an rpath, yields to LD_LIBRARY_PATH, which the rehearsal needs.
GPU_SHARED_FLAGS = -cudart shared -Xlinker --enable-new-dtags,-rpath,$(CUDA_LIB)
$(GPU)/static: $(GPU)/legacy.o
	$(NVCC) $(NVCC_FLAGS) $< -o $@
$(GPU)/shared: $(GPU)/legacy.o
$(GPU)/per-thread: $(GPU)/per-thread.o
$(GPU)/shared $(GPU)/per-thread:
	$(NVCC) $(NVCC_FLAGS) $(GPU_SHARED_FLAGS) $< -o $@

$(GPU)/static-double: $(GPU)/legacy.o $(BUILD)/double/static/libcudart_static.a
	$(CXX) -pthread $^ -o $@ -ldl

$(GPU)/cupti_cost.so: test/gpu/cupti_cost.c | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) -shared -fPIC $< -o $@ -ldl
