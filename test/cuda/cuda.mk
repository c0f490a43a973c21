# Programs for the CUDA tests, and what those tests fetch from PyPI.
CUDA_TESTS := $(BUILD)/cuda-tests
CUDA_TEST_CC = mkdir -p $(@D) && $(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) -Wno-unused-parameter -Wno-missing-field-initializers

# Other releases of NVIDIA's packages, for their headers and libraries. The build itself has CUDA 13.0.
CUDA_RELEASES := $(DEPS)/cuda-releases
CUDA_RELEASE_NAMES := cupti-cu12+12.0.90 cupti-cu12+12.9.79 cupti+13.5.76 runtime-cu12+12.9.79
$(CUDA_RELEASES)/%/ready: | $(VENV)/ready
	$(VENV)/bin/pip install --quiet --no-deps --upgrade --target $(@D) nvidia-cuda-$(subst +,==,$*)
	find $(@D) -name 'lib*.*' ! -name 'libcupti.so*' ! -name 'libcudart.so*' -delete
	touch $@

# Apart from the other test packages and without its declared dependencies, which include all of JupyterLab.
$(DEPS)/hta/ready: | $(VENV)/ready
	$(VENV)/bin/pip install --quiet --no-deps --no-compile --upgrade --target $(@D) -r test/cuda/hta-requirements.txt
	touch $@

$(CUDA_TESTS)/scenes: test/cuda/scenes.c preload/include/zprof.h $(BUILD)/double/obj/13/programs/kernels.o \
		$(BUILD)/double/cudart13/libcudart.so.13
	$(CUDA_TEST_CC) $(filter-out %.h,$^) -o $@ -ldl

$(CUDA_TESTS)/scenes-static: test/cuda/scenes.c preload/include/zprof.h $(BUILD)/double/obj/13/programs/kernels.o \
		$(BUILD)/double/static/libcudart_static.a
	$(CUDA_TEST_CC) $(filter-out %.h,$^) -o $@ -ldl

$(CUDA_TESTS)/scenes-guest: test/cuda/guest.c $(BUILD)/double/obj/13/programs/kernels.o \
		$(BUILD)/double/cudart13/libcudart.so.13 $(BUILD)/double/cupti13/libcupti.so.13
	$(CUDA_TEST_CC) $^ -o $@ -ldl

# As NVIDIA's, this static cudart has no debug information, and hashes for the names of its inner functions.
$(CUDA_TESTS)/libcudart_hashed.a: $(BUILD)/double/static/libcudart_static.a
	mkdir -p $(@D) && objcopy --strip-debug --redefine-sym copy=libcudart_static_0123456789abcdef $< $@

$(CUDA_TESTS)/scenes-waits: $(BUILD)/double/cudart13/libcudart.so.13
$(CUDA_TESTS)/scenes-waits-static: $(CUDA_TESTS)/libcudart_hashed.a
$(CUDA_TESTS)/scenes-waits $(CUDA_TESTS)/scenes-waits-static: test/cuda/waits.c $(BUILD)/double/obj/13/programs/kernels.o
	$(CUDA_TEST_CC) $^ -o $@ -ldl

$(CUDA_TESTS)/collectives: test/cuda/collectives.c $(BUILD)/double/driver/libcuda.so.1
	$(CUDA_TEST_CC) $^ -o $@ -ldl

$(CUDA_TESTS)/payloads: test/cuda/payloads.c | $(CUDA_READY)
	$(CUDA_TEST_CC) $< -o $@ -ldl

# A plugin with a private, renamed cudart, as wheels ship them.
$(CUDA_TESTS)/libcudart-%.so.13: $(BUILD)/double/static/libcudart_static.a
	mkdir -p $(@D) && echo 'libcudart.so.13 { global: cuda*; __cuda*; local: *; };' >$@.map
	$(CC) -shared -pthread -Wl,--whole-archive $< -Wl,--no-whole-archive -o $@ -ldl \
		-Wl,-soname,$(@F),-Bsymbolic,--version-script=$@.map

$(CUDA_TESTS)/wheel-%.so: test/cuda/wheel.c test/double/programs/kernels.c $(CUDA_TESTS)/libcudart-%.so.13
	$(CUDA_TEST_CC) -shared -fPIC $^ -o $@ -Wl,-Bsymbolic,-rpath,'$$ORIGIN'

CUDART12 := $(abspath $(CUDA_RELEASES))/runtime-cu12+12.9.79/nvidia/cuda_runtime
$(CUDA_TESTS)/real13: test/cuda/real_runtime.c | $(CUDA_READY)
	$(CUDA_TEST_CC) $< -o $@ $(CUDA_LIB)/libcudart.so.13 -ldl -Wl,-rpath,$(CUDA_LIB)

$(CUDA_TESTS)/real13-per-thread: test/cuda/real_runtime.c | $(CUDA_READY)
	$(CUDA_TEST_CC) -DCUDA_API_PER_THREAD_DEFAULT_STREAM $< -o $@ $(CUDA_LIB)/libcudart.so.13 -ldl -Wl,-rpath,$(CUDA_LIB)

$(CUDA_TESTS)/real12: test/cuda/real_runtime.c | $(CUDA_READY) $(CUDA_RELEASES)/runtime-cu12+12.9.79/ready
	$(CUDA_TEST_CC) -I$(CUDART12)/include $< -o $@ $(CUDART12)/lib/libcudart.so.12 -ldl -Wl,-rpath,$(CUDART12)/lib

TEST_BINARIES += $(addprefix $(CUDA_TESTS)/,scenes scenes-static scenes-guest scenes-waits scenes-waits-static payloads \
		collectives real13 real13-per-thread real12 $(foreach copy,a b,wheel-$(copy).so libcudart-$(copy).so.13)) \
	$(CUDA_RELEASE_NAMES:%=$(CUDA_RELEASES)/%/ready) $(DEPS)/hta/ready

NVCC ?= $(shell command -v nvcc)
ifneq ($(NVCC),)
$(CUDA_TESTS)/chevrons: test/cuda/chevrons.cu
	mkdir -p $(@D) && $(NVCC) -cudart shared $< -o $@ -Xlinker -rpath,$(CUDA_LIB)
TEST_BINARIES += $(CUDA_TESTS)/chevrons
endif

.PHONY: bench-launch
bench: bench-launch
bench-launch: all double $(BUILD)/gpu/cupti_cost.so ## Time zprof's own work for one launch, on the test double
	BUILD=$(BUILD) python3 test/bench/bench_launch.py $(LAUNCH_ARGS)
