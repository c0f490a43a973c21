#include "scripts/cli/sample/unwind.h"

#include <string.h>

#define CALL_BYTES 8 /* of the longest call instruction */
#define ENDBR "\xf3\x0f\x1e\xfa"
#define FRAME_PROLOGUE "\x55\x48\x89\xe5" /* push rbp; mov rbp, rsp */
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

/* Where the instruction that ends at `end` leads, if its last four bytes are a distance. */
static uint64_t relative_target(const uint8_t *code_end, uint64_t end)
{
    int32_t distance;
    memcpy(&distance, code_end - sizeof distance, sizeof distance);
    return end + distance;
}

/* Follows the linker's stub, if that is what lies there. Returns 0 if where it leads cannot be read. */
static uint64_t past_stub(struct walk *walk, const struct mapping *mapping, uint64_t target)
{
    const uint8_t *code = module_bytes(mapping->module, target - mapping->bias, 2 * (size_t)CALL_BYTES);
    size_t start = code && memcmp(code, ENDBR, 4) == 0 ? 4 + (code[4] == 0xf2) : 0, end = start + 6;
    if (!code || code[start] != 0xff || code[start + 1] != 0x25)
        return target;
    return stack_read(&walk->memory, relative_target(code + end, target + end), &target) ? target : 0;
}

/* The addresses at which the function in question may start. Both are 0 for generated code. */
struct callee {
    uint64_t first, last;
    bool keeps_frame_pointer; /* so its caller's lies just below its return address */
};

enum evidence { EVIDENCE_NONE, EVIDENCE_OF_SOME_CALL, EVIDENCE_OF_THIS_CALL };

/* What the instruction before `word` says for its being the callee's return address. */
static enum evidence weigh(struct walk *walk, uint64_t word, struct callee callee)
{
    const struct mapping *mapping = mappings_find(walk->mappings, word - 1);
    const uint8_t *code = mapping && mapping->module
                              ? module_bytes(mapping->module, word - mapping->bias - CALL_BYTES, CALL_BYTES)
                              : NULL;
    if (!code)
        return EVIDENCE_NONE;
    const uint8_t *end = code + CALL_BYTES;
    uint64_t target = relative_target(end, word);
    if (end[-5] != 0xe8 || target < mapping->start || target >= mapping->end)
        return follows_indirect_call(end) ? EVIDENCE_OF_SOME_CALL : EVIDENCE_NONE;
    target = past_stub(walk, mapping, target);
    if (!target)
        return EVIDENCE_OF_SOME_CALL;
    return target >= callee.first && target <= callee.last ? EVIDENCE_OF_THIS_CALL : EVIDENCE_NONE;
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
 * below a multiple of 16. Earlier calls have left theirs too, so the best evidence is sought first. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool search(struct walk *walk, uint64_t top, struct callee callee)
{
    for (enum evidence wanted = callee.last ? EVIDENCE_OF_THIS_CALL : EVIDENCE_OF_SOME_CALL;
         wanted >= EVIDENCE_OF_SOME_CALL; wanted--) {
        size_t reach = wanted == EVIDENCE_OF_THIS_CALL ? NEAR_SEARCH_BYTES : FAR_SEARCH_BYTES;
        uint64_t word;
        for (uint64_t slot = (top | 8) & ~UINT64_C(7);
             slot - top < reach && walk->steps_left-- > 0 && stack_read(&walk->memory, slot, &word); slot += 16) {
            if (weigh(walk, word, callee) >= wanted && try_return_slot(walk, slot, callee.keeps_frame_pointer))
                return true;
        }
    }
    return false;
}

/* Generated code and hand-written assembly have no rules. Compilers that generate code at run time keep frame pointers.
 * Assembly often leaves its caller's in place, and following that would skip the callers between. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool guess_without_rule(struct walk *walk, const struct mapping *mapping, uint64_t address,
                               const struct registers *registers)
{
    uint64_t top = registers->values[REGISTER_SP], base = registers->values[REGISTER_BP], word;
    bool has_base = registers->known >> REGISTER_BP & 1 && base - top < FAR_SEARCH_BYTES &&
                    stack_read(&walk->memory, base + sizeof word, &word);
    const struct mapping *caller = has_base ? mappings_find(walk->mappings, word) : NULL;
    if (caller && (!caller->module || (!mapping->module && walk->guesses)) &&
        try_return_slot(walk, base + sizeof word, true))
        return true;
    /* It starts after the last function that has rules. */
    struct callee callee = {0};
    if (mapping->module)
        callee = (struct callee){.first = module_function_start(mapping->module, address) + mapping->bias + 1,
                                 .last = address + mapping->bias};
    return search(walk, top, callee) || (caller && try_return_slot(walk, base + sizeof word, true));
}

/* For a frame that is found by a register which a blocked thread does not show. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool guess_without_register(struct walk *walk, const struct mapping *mapping, uint64_t address, uint64_t top)
{
    uint64_t start = module_function_start(mapping->module, address) + mapping->bias;
    const uint8_t *code = module_bytes(mapping->module, start - mapping->bias, sizeof ENDBR + sizeof FRAME_PROLOGUE);
    code = code && memcmp(code, ENDBR, strlen(ENDBR)) == 0 ? code + strlen(ENDBR) : code;
    return search(walk, top,
                  (struct callee){start, start, code && memcmp(code, FRAME_PROLOGUE, strlen(FRAME_PROLOGUE)) == 0});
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
            return guess_without_rule(walk, mapping, address, &registers);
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
