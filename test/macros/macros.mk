MACROS := $(BUILD)/macros
MACROS_BINARIES := $(addprefix $(MACROS)/,every_macro every_macro_with_cudart abi_events nvtx_tool.so)
TEST_BINARIES += $(MACROS_BINARIES)

$(MACROS)/every_macro: test/macros/every_macro.c
$(MACROS)/every_macro_with_cudart: test/macros/every_macro.c test/macros/profiler_api.c
$(MACROS)/abi_events: test/macros/abi_events.c
$(MACROS)/nvtx_tool.so: test/macros/nvtx_tool.c
$(MACROS_BINARIES): $(wildcard preload/include/*.h) | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $(if $(filter %.so,$@),-shared -fPIC) $(filter %.c,$^) -o $@ -ldl
