/* Recognises the few instructions that say something of a stack. Addresses are the module's, and `end` is that of the
 * next instruction, as a return address is. */
#pragma once

#include "core/stacks/modules.h"

/* Where the call leads, if it is a direct one; else 0. */
uint64_t instruction_call_target(const struct module *module, uint64_t end);
/* Whether it is a call, direct or not. */
/* What a call through a register was last given as a constant, which is an address of the process's; or 0. */
uint64_t instruction_far_target(const struct module *module, uint64_t end);
bool instruction_is_call(const struct module *module, uint64_t end);
/* What a spin loop waits with. */
bool instruction_is_pause(const struct module *module, uint64_t end);
/* Whether it is a system call. Its number is -1 unless it is set just before, as the C library does. */
bool instruction_is_system_call(const struct module *module, uint64_t end, long *number);
/* Whether the code at `start` jumps on through a pointer, as the linker's stubs do. That lies at `slot`, if not 0. */
bool instructions_are_stub(const struct module *module, uint64_t start, uint64_t *slot);
/* Whether the code at `start` is what signal handlers return to, where that has no unwind rules. */
bool instructions_end_handler(const struct module *module, uint64_t start);
