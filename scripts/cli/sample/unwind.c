#include "scripts/cli/sample/unwind.h"

#include <string.h>

#define CALL_BYTES 8 /* of the longest call instruction */
#define NEAR_SEARCH_BYTES (8 * KIB)
#define FAR_SEARCH_BYTES (64 * KIB)
#define MOST_STEPS 20000 /* frames tried and words searched, for one stack */

struct walk {
    struct mappings *mappings;
    struct stack_memory memory;
    struct native_stack *stack;
    int steps_left;
    int guesses; /* on which the current frame rests */
};

static bool follows_indirect_call(const uint8_t *end)
{
    for (int length = 2; length < CALL_BYTES; length++) {
        const uint8_t *call = end - length;
        int mode = call[1] >> 6, operand = call[1] & 7;
        int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && operand == 5) ? 4 : 0;
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 && length == 2 + (mode != 3 && operand == 4) + displacement)
            return true;
    }
    return false;
}

static bool is_stub(const struct module *module, uint64_t address)
{
    const uint8_t *code = module_bytes(module, address, 8);
    if (code && memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0)
        code += code[4] == 0xf2 ? 5 : 4;
    return code && code[0] == 0xff && code[1] == 0x25;
}

enum evidence { EVIDENCE_NONE, EVIDENCE_OF_SOME_CALL, EVIDENCE_OF_THIS_CALL };

/* What the instruction before `word` says for its being the return address of the function that starts at `callee`,
 * which is 0 if that is not known. */
static enum evidence weigh(struct walk *walk, uint64_t word, uint64_t callee)
{
    const struct mapping *mapping = mappings_find(walk->mappings, word - 1);
    const uint8_t *code = mapping && mapping->module
                              ? module_bytes(mapping->module, word - mapping->bias - CALL_BYTES, CALL_BYTES)
                              : NULL;
    if (!code)
        return EVIDENCE_NONE;
    int32_t distance;
    memcpy(&distance, code + CALL_BYTES - sizeof distance, sizeof distance);
    if (code[CALL_BYTES - 1 - sizeof distance] == 0xe8) {
        uint64_t target = word + distance;
        if (target == callee)
            return EVIDENCE_OF_THIS_CALL;
        if (is_stub(mapping->module, target - mapping->bias) ||
            (!callee && target - mapping->start < mapping->end - mapping->start))
            return EVIDENCE_OF_SOME_CALL;
    }
    return follows_indirect_call(code + CALL_BYTES) ? EVIDENCE_OF_SOME_CALL : EVIDENCE_NONE;
}

static bool walk_up(struct walk *walk, struct registers registers, bool follows_call);

// NOLINTNEXTLINE(misc-no-recursion)
static bool try_return_slot(struct walk *walk, uint64_t slot, bool has_frame_pointer)
{
    struct registers caller = {0};
    uint64_t word;
    if (!stack_read(&walk->memory, slot, &word))
        return false;
    registers_set(&caller, REGISTER_PC, word);
    registers_set(&caller, REGISTER_SP, slot + sizeof word);
    if (has_frame_pointer && stack_read(&walk->memory, slot - sizeof word, &word))
        registers_set(&caller, REGISTER_BP, word);
    size_t count = walk->stack->count;
    walk->guesses++;
    bool is_whole = walk_up(walk, caller, true);
    walk->guesses--;
    if (!is_whole)
        walk->stack->count = count;
    return is_whole;
}

/* Looks up the stack for a return address from which the rest unwinds to the thread's start. A call leaves it just
 * below a multiple of 16. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool search(struct walk *walk, uint64_t top, uint64_t callee, enum evidence wanted)
{
    size_t reach = wanted == EVIDENCE_OF_THIS_CALL ? NEAR_SEARCH_BYTES : FAR_SEARCH_BYTES;
    uint64_t word;
    for (uint64_t slot = (top | 8) & ~UINT64_C(7);
         slot - top < reach && walk->steps_left-- > 0 && stack_read(&walk->memory, slot, &word); slot += 16) {
        if (weigh(walk, word, callee) >= wanted && try_return_slot(walk, slot, false))
            return true;
    }
    return false;
}

/* For generated code and hand-written assembly, which have no rules. Compilers that generate code at run time keep
 * frame pointers, and assembly that leaves them alone would only lose a few callers by them, so they come second. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool guess_without_rule(struct walk *walk, const struct registers *registers)
{
    uint64_t top = registers->values[REGISTER_SP], base = registers->values[REGISTER_BP], word;
    bool has_base = registers->known >> REGISTER_BP & 1 && base - top < FAR_SEARCH_BYTES &&
                    stack_read(&walk->memory, base + sizeof word, &word);
    const struct mapping *caller = has_base ? mappings_find(walk->mappings, word) : NULL;
    if (caller && (!caller->module || walk->guesses) && try_return_slot(walk, base + sizeof word, true))
        return true;
    return search(walk, top, 0, EVIDENCE_OF_SOME_CALL) || (caller && try_return_slot(walk, base + sizeof word, true));
}

/* For a frame that is found by a register which a blocked thread does not show. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool guess_without_register(struct walk *walk, const struct mapping *mapping, uint64_t address, uint64_t top)
{
    uint64_t start = module_function_start(mapping->module, address), callee = start ? start + mapping->bias : 0;
    return (callee && search(walk, top, callee, EVIDENCE_OF_THIS_CALL)) ||
           search(walk, top, callee, EVIDENCE_OF_SOME_CALL);
}

// NOLINTNEXTLINE(misc-no-recursion): each level adds a frame
static bool walk_up(struct walk *walk, struct registers registers, bool follows_call)
{
    struct native_stack *stack = walk->stack;
    while (stack->count < STACK_MAX_FRAMES && walk->steps_left-- > 0) {
        uint64_t pc = registers.values[REGISTER_PC] - follows_call;
        const struct mapping *mapping = mappings_find(walk->mappings, pc);
        if (!mapping) {
            stack->met_unknown_code |= !walk->guesses;
            return false;
        }
        uint64_t address = pc - mapping->bias;
        stack->frames[stack->count++] = (struct native_frame){mapping->module, address};
        enum step step =
            mapping->module ? rules_step(mapping->module, address, &walk->memory, &registers) : STEP_HAS_NO_RULE;
        if (step == STEP_HAS_NO_RULE)
            return guess_without_rule(walk, &registers);
        if (step == STEP_NEEDS_REGISTER)
            return guess_without_register(walk, mapping, address, registers.values[REGISTER_SP]);
        if (step == STEP_AT_START || step == STEP_FAILED)
            return step == STEP_AT_START;
        follows_call = step == STEP_TO_CALLER;
    }
    return false;
}

static bool walk_whole_stack(struct mappings *mappings, struct stack_memory memory, struct registers registers,
                             struct native_stack *stack)
{
    stack->count = 0;
    return walk_up(&(struct walk){mappings, memory, stack, .steps_left = MOST_STEPS}, registers, false);
}

void unwind(struct mappings *mappings, const struct stack_memory *memory, struct registers registers,
            struct native_stack *stack)
{
    stack->met_unknown_code = false;
    stack->is_whole = walk_whole_stack(mappings, *memory, registers, stack);
    /* What lay beyond the copy was read later, and is believed only if it leads to the thread's start. */
    if (!stack->is_whole && memory->size && memory->remote && stack->count < STACK_MAX_FRAMES) {
        struct stack_memory copy = {memory->start, memory->bytes, memory->size, NULL};
        walk_whole_stack(mappings, copy, registers, stack);
    }
}
