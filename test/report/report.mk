# The programs that the report's tests profile or ask.
TEST_BINARIES += $(BUILD)/report/on_cpu $(BUILD)/report/on_gpu $(BUILD)/report/list_fields
REPORT_HOST_HEADERS := test/hosts/scenario.h preload/include/zprof.h

$(BUILD)/report/on_cpu: test/report/on_cpu.c $(REPORT_HOST_HEADERS) | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $< -o $@ -ldl

$(BUILD)/report/on_gpu: test/report/on_gpu.c $(call double_objects,13,programs/kernels.c) $(DOUBLE_CUDART13)
	@mkdir -p $(@D)
	$(CC) $(DOUBLE_CFLAGS) $^ -o $@ -ldl

$(BUILD)/report/list_fields: test/report/list_fields.c $(wildcard sinks/tables/*.h)
	@mkdir -p $(@D)
	$(CC) $(SOURCE_FLAGS) $(WARNINGS) $< -o $@
