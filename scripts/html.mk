# The assembler embeds these, so the compiler's list of dependencies lacks them.
$(BUILD)/obj/sinks/views/html.o: $(wildcard sinks/views/html/*)
