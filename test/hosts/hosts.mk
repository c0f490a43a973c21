# Small programs that the tests in test/library run under the preloaded library.
HOSTS := $(BUILD)/hosts
HOST_HEADERS := test/hosts/scenario.h preload/include/zprof.h
TEST_BINARIES += $(addprefix $(HOSTS)/,abi nvtx endings processes hazards jobs jobs_like_go own_json cplusplus nvidia_libraries \
	libinterposer.so libfork_handler.so libovphysx.so)

$(HOSTS)/%: test/hosts/%.c $(HOST_HEADERS) | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) $< -o $@ $(HOST_LIBS) -ldl

$(HOSTS)/lib%.so: test/hosts/lib%.c $(HOST_HEADERS) | $(CUDA_READY)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(CUDA_CFLAGS) -shared -fPIC $< -o $@ -ldl

$(HOSTS)/nvtx: $(HOSTS)/libnvtx_user.so
$(HOSTS)/nvtx: private HOST_LIBS = -L$(HOSTS) -lnvtx_user -Wl,-rpath,'$$ORIGIN'
$(HOSTS)/hazards: private HOST_LIBS = -lm -Wl,-z,now
$(HOSTS)/own_json: private HOST_LIBS = -rdynamic

$(HOSTS)/jobs_like_go: test/hosts/jobs.c $(HOST_HEADERS) | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $< -o $@ -rdynamic -ldl

$(HOSTS)/cplusplus: test/hosts/cplusplus.cpp $(HOST_HEADERS) | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CXX) -std=c++11 -Ipreload/include $(WARNINGS) -O2 -pthread -fno-pie -no-pie $< -o $@ -ldl
