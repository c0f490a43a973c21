# CMocka units of the reading side.
TEST_BINARIES += $(BUILD)/reader/units

$(BUILD)/reader/units: test/reader/units.c test/unit/unit.h $(call objects_in,core core/format core/read)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(filter-out %.h,$^) -o $@ $(STATIC_LIBS) -lcmocka -ldl -lm -Wl,--gc-sections
