#include "core/stacks/unwind.h"

#include <string.h>

#define CALL_BYTES 8 /* of the longest call instruction */
#define ENDBR "\xf3\x0f\x1e\xfa"
#define FRAME_PROLOGUE "\x55\x48\x89\xe5" /* push rbp; mov rbp, rsp */
#define ENTRY_BYTES 128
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

/* Follows the linker's stub, if that is what lies there. Returns 0 if where it leads cannot be read. */
static uint64_t past_stub(struct walk *walk, const struct mapping *mapping, uint64_t target)
{
    const uint8_t *code = module_bytes(mapping->module, target - mapping->bias, 2 * (size_t)CALL_BYTES);
    size_t start = code && memcmp(code, ENDBR, 4) == 0 ? 4 + (code[4] == 0xf2) : 0, end = start + 6;
    if (!code || code[start] != 0xff || code[start + 1] != 0x25)
        return target;
    int32_t distance;
    memcpy(&distance, code + end - sizeof distance, sizeof distance);
    return stack_read(&walk->memory, target + end + distance, &target) ? target : 0;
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
    uint64_t target = module_call_target(mapping->module, word - mapping->bias);
    if (!target)
        return follows_indirect_call(code + CALL_BYTES) ? EVIDENCE_OF_SOME_CALL : EVIDENCE_NONE;
    target = past_stub(walk, mapping, target + mapping->bias);
    if (!target)
        return EVIDENCE_OF_SOME_CALL;
    return target >= callee.first && target <= callee.last ? EVIDENCE_OF_THIS_CALL : EVIDENCE_NONE;
}

/* Makes the registers those of the caller whose return address lies in the slot. */
static bool return_through(struct walk *walk, uint64_t slot, bool has_frame_pointer, struct registers *registers)
{
    uint64_t word;
    if (!stack_read(&walk->memory, slot, &word))
        return false;
    registers->known = 0;
    registers_set(registers, REGISTER_PC, word);
    registers_set(registers, REGISTER_SP, slot + sizeof word);
    if (has_frame_pointer && stack_read(&walk->memory, slot - sizeof word, &word))
        registers_set(registers, REGISTER_BP, word);
    return true;
}

/* The first slot from `from` on with a word for which there is this much evidence, or 0. A call leaves its return
 * address just below a multiple of 16. */
static uint64_t find_return_slot(struct walk *walk, uint64_t from, uint64_t until, struct callee callee,
                                 enum evidence wanted)
{
    uint64_t word;
    for (uint64_t slot = ((from + 7) & ~UINT64_C(15)) + 8;
         slot < until && walk->steps_left-- > 0 && stack_read(&walk->memory, slot, &word); slot += 16) {
        if (weigh(walk, word, callee) >= wanted)
            return slot;
    }
    return 0;
}

static bool walk_up(struct walk *walk, struct registers registers, bool follows_call);

/* Earlier calls have left their return addresses too, so a guess stands only if it leads to the thread's start. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool guess(struct walk *walk, uint64_t top, struct callee callee, enum evidence wanted)
{
    uint64_t until = top + (wanted == EVIDENCE_OF_THIS_CALL ? NEAR_SEARCH_BYTES : FAR_SEARCH_BYTES);
    size_t count = walk->stack->count;
    bool is_whole = false;
    walk->guesses++;
    for (uint64_t slot = top; !is_whole && (slot = find_return_slot(walk, slot, until, callee, wanted)); slot += 8) {
        struct registers caller;
        is_whole = return_through(walk, slot, callee.keeps_frame_pointer, &caller) && walk_up(walk, caller, true);
        walk->stack->count = is_whole ? walk->stack->count : count;
    }
    if (is_whole)
        walk->stack->frames[count].is_guessed = true;
    walk->guesses--;
    return is_whole;
}

/* Where the frame pointer says that the return address lies, if code lies at that; else 0. */
static uint64_t slot_by_frame_pointer(struct walk *walk, const struct registers *registers, bool *returns_to_module)
{
    uint64_t slot = registers->values[REGISTER_BP] + sizeof slot, word;
    if (!(registers->known >> REGISTER_BP & 1) || slot - registers->values[REGISTER_SP] >= FAR_SEARCH_BYTES ||
        !stack_read(&walk->memory, slot, &word))
        return 0;
    const struct mapping *caller = mappings_find(walk->mappings, word);
    *returns_to_module = caller && caller->module;
    return caller ? slot : 0;
}

/* If the guessed frame was itself called through a pointer, that call may be the one that is under way, and the frame
 * a leftover. A missing caller misleads less than a wrong one. */
static void drop_if_ambiguous(struct native_stack *stack, size_t guessed)
{
    struct native_frame *frame = &stack->frames[guessed];
    if (guessed + 1 < stack->count && frame[1].module == frame->module &&
        !module_call_target(frame->module, frame[1].address + 1)) {
        memmove(frame, frame + 1, (--stack->count - guessed) * sizeof *frame);
        memmove(&stack->registers[guessed], &stack->registers[guessed + 1],
                (stack->count - guessed) * sizeof *stack->registers);
    }
}

/* Generated code, Go and hand-written assembly have no rules. The first two keep frame pointers. Assembly, and kernels
 * that a library generates, often leave their caller's in place, and following that would skip the callers between. */
// NOLINTNEXTLINE(misc-no-recursion)
static enum step step_without_rule(struct walk *walk, const struct mapping *mapping, uint64_t address,
                                   struct registers *registers)
{
    bool returns_to_module = false;
    uint64_t slot = slot_by_frame_pointer(walk, registers, &returns_to_module), top = registers->values[REGISTER_SP];
    uint64_t ruled = mapping->module ? module_function_start(mapping->module, address) : 0;
    const struct native_stack *stack = walk->stack;
    bool is_in_chain = stack->count > 1 && stack->frames[stack->count - 2].module == mapping->module;
    if (!slot || (returns_to_module && (mapping->module ? ruled != 0 : !is_in_chain))) {
        /* It starts after the last function that has rules. */
        struct callee callee = {.first = ruled + mapping->bias + 1, .last = address + mapping->bias};
        size_t guessed = stack->count;
        if (ruled && guess(walk, top, callee, EVIDENCE_OF_THIS_CALL))
            return STEP_AT_START;
        if (guess(walk, top, (struct callee){0}, EVIDENCE_OF_SOME_CALL)) {
            drop_if_ambiguous(walk->stack, guessed);
            return STEP_AT_START;
        }
    }
    return slot && return_through(walk, slot, true, registers) ? STEP_TO_CALLER : STEP_FAILED;
}

/* For a frame that is found by a register which a blocked thread does not show. */
// NOLINTNEXTLINE(misc-no-recursion)
static enum step step_without_register(struct walk *walk, const struct mapping *mapping, uint64_t address,
                                       struct registers *registers)
{
    uint64_t start = module_function_start(mapping->module, address), top = registers->values[REGISTER_SP];
    const uint8_t *code = module_bytes(mapping->module, start, sizeof ENDBR + sizeof FRAME_PROLOGUE);
    code = code && memcmp(code, ENDBR, strlen(ENDBR)) == 0 ? code + strlen(ENDBR) : code;
    struct callee callee = {start + mapping->bias, start + mapping->bias,
                            code && memcmp(code, FRAME_PROLOGUE, strlen(FRAME_PROLOGUE)) == 0};
    uint64_t slot = find_return_slot(walk, top, top + NEAR_SEARCH_BYTES, callee, EVIDENCE_OF_THIS_CALL);
    if (slot)
        return return_through(walk, slot, callee.keeps_frame_pointer, registers) ? STEP_TO_CALLER : STEP_FAILED;
    return guess(walk, top, callee, EVIDENCE_OF_SOME_CALL) ? STEP_AT_START : STEP_FAILED;
}

/* The loader's entry has no rules, and a fiber's first return address was put there by no call. */
static bool is_beginning(const struct walk *walk, const struct native_frame *frame, bool follows_call)
{
    const struct module *module = frame->module;
    if (!module || !module->image || !follows_call)
        return false;
    Elf64_Ehdr header = {0};
    memcpy(&header, module->image, MIN(sizeof header, module->size));
    const uint8_t *code = module_bytes(module, frame->address + 1 - CALL_BYTES, CALL_BYTES);
    bool is_planted =
        code && !module_call_target(module, frame->address + 1) && !follows_indirect_call(code + CALL_BYTES);
    return (is_planted && !walk->guesses) || (header.e_entry && frame->address - header.e_entry < ENTRY_BYTES);
}

static void keep_registers(const struct registers *registers, struct kept_registers *kept)
{
    static const uint8_t numbers[] = {REGISTER_BX, REGISTER_BP, 12, 13, 14, 15};
    for (size_t index = 0; index < COUNT_OF(numbers); index++)
        kept->values[index] = registers->known >> numbers[index] & 1 ? registers->values[numbers[index]] : 0;
    kept->sp = registers->values[REGISTER_SP];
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
        keep_registers(&registers, &stack->registers[stack->count]);
        struct native_frame *frame = &stack->frames[stack->count++];
        bool is_late = walk->memory.bytes && registers.values[REGISTER_SP] - walk->memory.start > walk->memory.size;
        *frame = (struct native_frame){mapping->module, .address = pc - mapping->bias, .is_read_late = is_late};
        enum step step =
            mapping->module ? cfi_step(mapping->module, frame->address, &walk->memory, &registers) : STEP_HAS_NO_RULE;
        bool is_doubtful =
            step >= STEP_HAS_NO_RULE ||
            (step == STEP_TO_CALLER && !mappings_find(walk->mappings, registers.values[REGISTER_PC] - 1));
        if (is_doubtful && is_beginning(walk, frame, follows_call))
            return true;
        if (step == STEP_HAS_NO_RULE)
            step = step_without_rule(walk, mapping, frame->address, &registers);
        else if (step == STEP_NEEDS_REGISTER)
            step = step_without_register(walk, mapping, frame->address, &registers);
        if (step == STEP_AT_START || step == STEP_FAILED)
            return step == STEP_AT_START;
        follows_call = step == STEP_TO_CALLER;
    }
    return false;
}

void unwind(struct mappings *mappings, const struct stack_memory *memory, struct registers registers,
            struct native_stack *stack)
{
    stack->count = 0;
    stack->met_unknown_code = false;
    stack->is_whole = walk_up(&(struct walk){mappings, *memory, stack, .steps_left = MOST_STEPS}, registers, false);
}
