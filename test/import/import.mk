TEST_BINARIES += $(BUILD)/import/store_writer

$(BUILD)/import/store_writer: test/import/store_writer.c $(call objects_in,core)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $^ -o $@ $(STATIC_LIBS) -ldl -lm -Wl,--gc-sections
