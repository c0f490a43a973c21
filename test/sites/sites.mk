SITES := $(BUILD)/sites
SITES_PLUGINS := $(SITES)/first.so $(SITES)/other.so $(SITES)/libcublas.so
TEST_BINARIES += $(SITES)/libcuda.so.1 $(SITES)/callers $(SITES_PLUGINS)

# An archive, so that the probe gets only what it uses.
$(SITES)/engine.a: $(filter-out %/write/names.o,$(ENGINE_OBJECTS))
	@mkdir -p $(@D)
	rm -f $@ && $(AR) qcs $@ $^

$(SITES)/libcuda.so.1: test/sites/probe.c $(filter $(BUILD)/obj/preload/sites/%,$(PRELOAD_OBJECTS)) \
		$(BUILD)/obj/preload/process/loader_use.o $(BUILD)/obj/preload/jansson_link.o $(SITES)/engine.a
	@mkdir -p $(@D)
	$(CC) -shared $(LIBRARY_CFLAGS) $^ -o $@ $(STATIC_LIBS) -ldl -lm -Wl,-soname,$(@F),-z,nodelete,--gc-sections,--wrap=stdin

$(SITES)/callers: test/sites/callers.cpp $(SITES)/libcuda.so.1
	$(CXX) $(WARNINGS) -O2 -g -pthread $^ -o $@ -ldl -Wl,--build-id

$(SITES)/other.so $(SITES)/libcublas.so: SITES_FRAME := -DFRAME_BYTES=4000
$(SITES_PLUGINS): test/sites/plugin.c
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -shared -fPIC -DNAME=in_$(basename $(@F)) $(SITES_FRAME) $< -o $@ -Wl,--build-id
