TEST_BINARIES += $(BUILD)/privacy/show_command

$(BUILD)/privacy/show_command: test/privacy/show_command.c $(call objects_in,core)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $^ -o $@ $(STATIC_LIBS) -ldl -lm -Wl,--gc-sections
