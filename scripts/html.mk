# The assembler embeds these, so the compiler's list of dependencies lacks them.
$(BUILD)/obj/sinks/html/file.o: $(wildcard sinks/html/*.css sinks/html/*.js)
