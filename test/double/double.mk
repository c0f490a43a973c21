# The CUDA test double and the programs that run on it. Each library has a folder of its own, so that
# LD_LIBRARY_PATH decides which ones a program finds.
DOUBLE := $(BUILD)/double
DOUBLE_CFLAGS = $(TEST_CFLAGS) -O1 -fPIC $(CUDA_CFLAGS) -I$(DOUBLE)/generated
DOUBLE_HEADERS := $(wildcard test/double/*.h test/double/*/*.h) preload/cuda/pm_host.h

# double_objects(variant, sources)
double_objects = $(patsubst test/double/%.c,$(DOUBLE)/obj/$(1)/%.o,$(wildcard $(addprefix test/double/,$(2))))
DOUBLE_FLAGS_13 :=
DOUBLE_FLAGS_12 := -DFAKE_MAJOR=12 -D__NV_LEGACY_LAUNCH
DOUBLE_FLAGS_per-thread := -DCUDA_API_PER_THREAD_DEFAULT_STREAM=1
DOUBLE_FLAGS_plugin := -DAS_PLUGIN

define double_variant
$(DOUBLE)/obj/$(1)/%.o: test/double/%.c $(DOUBLE_HEADERS) | $(CUDA_READY)
	@mkdir -p $$(@D)
	$$(CC) $$(DOUBLE_CFLAGS) $(DOUBLE_FLAGS_$(1)) -c $$< -o $$@
$(DOUBLE)/obj/$(1)/programs/%.o: DOUBLE_CFLAGS += -Wno-unused-parameter
endef
$(foreach variant,13 12 per-thread plugin,$(eval $(call double_variant,$(variant))))

$(DOUBLE)/obj/13/driver/per_thread_api.o: test/double/driver/stream_api.c
$(foreach major,13 12,$(DOUBLE)/obj/$(major)/runtime/per_thread_api.o): test/double/runtime/stream_api.c

# CUPTI's tables of names come from its own headers.
DOUBLE_GENERATED := $(DOUBLE)/generated/callback_names.h $(DOUBLE)/generated/result_names.h
$(foreach major,13 12,$(DOUBLE)/obj/$(major)/cupti/library.o): $(DOUBLE_GENERATED)
lint: $(DOUBLE_GENERATED)
lint: CUDA_CFLAGS += -isystem $(DOUBLE)/generated

$(DOUBLE)/generated/callback_names.h: | $(CUDA_READY)
	@mkdir -p $(@D)
	sed -nE 's/^ *CUPTI_(RUNTIME|DRIVER)_TRACE_CBID_(_*cu\w+) *=.*/CALLBACK(\1, \2)/p' \
		$(CUDA_DIR)/include/cupti_runtime_cbid.h $(CUDA_DIR)/include/cupti_driver_cbid.h >$@

$(DOUBLE)/generated/result_names.h: | $(CUDA_READY)
	@mkdir -p $(@D)
	sed -nE '/FORCE_INT/d; s/^ *(CUPTI_\w+) *=.*/RESULT(\1)/p' $(CUDA_DIR)/include/cupti_result.h >$@

# double_link(version script): the soname is the file's name.
define double_link
@mkdir -p $(@D)
echo '$(1)' >$@.map
$(CC) -shared -pthread $^ -o $@ -ldl -Wl,-soname,$(@F),-Bsymbolic,--version-script=$@.map,-z,defs,-z,nodelete
endef

DOUBLE_COMMON := $(call double_objects,13,common.c)
DOUBLE_DRIVER := $(DOUBLE)/driver/libcuda.so.1
DOUBLE_NVML := $(DOUBLE)/driver/libnvidia-ml.so.1
DOUBLE_CUDART13 := $(DOUBLE)/cudart13/libcudart.so.13
DOUBLE_CUDART12 := $(DOUBLE)/cudart12/libcudart.so.12
DOUBLE_CUDART_STATIC := $(DOUBLE)/static/libcudart_static.a
DOUBLE_CUPTI13 := $(DOUBLE)/cupti13/libcupti.so.13
DOUBLE_CUPTI12 := $(DOUBLE)/cupti12/libcupti.so.12
DOUBLE_CUPTI_INCOMPLETE := $(DOUBLE)/cupti-incomplete/libcupti.so.13

$(DOUBLE_DRIVER): $(call double_objects,13,driver/*.c) $(DOUBLE_COMMON)
	$(call double_link,{ global: cu[A-Z]*; fake_cuda_bridge; local: *; };)

$(DOUBLE_NVML): $(call double_objects,13,nvml.c) $(DOUBLE_COMMON)
	$(call double_link,{ global: nvml*; local: *; };)

$(DOUBLE_CUDART13) $(DOUBLE_CUDART_STATIC): $(call double_objects,13,runtime/*.c) $(DOUBLE_COMMON)
$(DOUBLE_CUDART12): $(call double_objects,12,runtime/*.c) $(DOUBLE_COMMON)
$(DOUBLE_CUDART13) $(DOUBLE_CUDART12):
	$(call double_link,$(@F) { global: cuda*; __cuda*; local: *; };)

$(DOUBLE_CUDART_STATIC):
	@mkdir -p $(@D)
	rm -f $@
	$(AR) rcs $@ $^

$(DOUBLE_CUPTI13) $(DOUBLE_CUPTI_INCOMPLETE): $(call double_objects,13,cupti/*.c) $(DOUBLE_COMMON)
$(DOUBLE_CUPTI12): $(call double_objects,12,cupti/*.c) $(DOUBLE_COMMON)
$(DOUBLE_CUPTI13) $(DOUBLE_CUPTI12):
	$(call double_link,$(@F) { global: cupti*; local: *; };)

$(DOUBLE_CUPTI_INCOMPLETE):
	$(call double_link,$(@F) { global: cupti*; local: cuptiActivityGetNextRecord; *; };)

# It has no code: the fake CUPTI only has to find it.
DOUBLE_NVPERF := $(foreach major,13 12,$(DOUBLE)/cupti$(major)/libnvperf_host.so)
$(DOUBLE_NVPERF): $(DOUBLE_COMMON)
	$(call double_link,{ local: *; };)

$(DOUBLE)/clock_step.so: $(call double_objects,13,clock_step.c)
$(DOUBLE)/probe.so: $(call double_objects,13,programs/probe.c)
$(DOUBLE)/clock_step.so $(DOUBLE)/probe.so:
	$(CC) -shared -pthread $^ -o $@ -ldl

DOUBLE_SCENARIOS := programs/kernels.c programs/workloads.c programs/lifetimes.c
DOUBLE_MAIN := $(DOUBLE_SCENARIOS) programs/main.c
DOUBLE_PROGRAMS := $(addprefix $(DOUBLE)/bin/,static shared13 shared12 per-thread driver-only plugin)

$(DOUBLE)/bin/static: $(call double_objects,13,$(DOUBLE_MAIN)) $(DOUBLE_CUDART_STATIC)
$(DOUBLE)/bin/shared13: $(call double_objects,13,$(DOUBLE_MAIN)) $(DOUBLE_CUDART13)
$(DOUBLE)/bin/shared12: $(call double_objects,12,$(DOUBLE_MAIN)) $(DOUBLE_CUDART12)
$(DOUBLE)/bin/per-thread: $(call double_objects,per-thread,$(DOUBLE_MAIN)) $(DOUBLE_CUDART13)
$(DOUBLE)/bin/driver-only: $(call double_objects,13,programs/driver_only.c) $(DOUBLE_DRIVER)
$(DOUBLE)/bin/plugin: $(call double_objects,13,programs/plugin_host.c) | $(DOUBLE)/bin/plugin.so
$(DOUBLE_PROGRAMS):
	@mkdir -p $(@D)
	$(CC) -pthread $^ -o $@ -ldl

$(DOUBLE)/bin/plugin.so: $(call double_objects,13,$(DOUBLE_SCENARIOS)) $(call double_objects,plugin,programs/main.c) \
		$(DOUBLE_CUDART13)
	@mkdir -p $(@D)
	$(CC) -shared -pthread $^ -o $@ -ldl

DOUBLE_BINARIES := $(DOUBLE_PROGRAMS) $(DOUBLE_DRIVER) $(DOUBLE_CUPTI13) $(DOUBLE_CUPTI12) $(DOUBLE_CUPTI_INCOMPLETE) \
	$(DOUBLE_NVML) $(DOUBLE_NVPERF) $(DOUBLE)/clock_step.so $(DOUBLE)/probe.so
TEST_BINARIES += $(DOUBLE_BINARIES)

.PHONY: double
double: $(DOUBLE_BINARIES) ## Build the CUDA test double and its programs
