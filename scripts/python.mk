# The Python module's extension, so that PYTHONPATH=scripts/python works in a checkout. pip builds its own.
PYTHON_INCLUDE := $(shell python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)
PYTHON_EXTENSION := $(BUILD)/python/_sections.abi3.so
TEST_BINARIES += $(PYTHON_EXTENSION)
lint: CUDA_CFLAGS += -isystem $(PYTHON_INCLUDE)

all: $(if $(wildcard $(PYTHON_INCLUDE)/Python.h),$(PYTHON_EXTENSION))

$(PYTHON_EXTENSION): $(wildcard scripts/python/*.[ch]) preload/include/zprof.h | $(AFTER_SETUP)
	@mkdir -p $(@D)
	$(CC) -shared $(LIBRARY_CFLAGS) $(LDFLAGS) -isystem $(PYTHON_INCLUDE) $(filter %.c,$^) -o $@
