#include "core/stacks/unwind.h"

#include "core/clock.h"
#include "core/stacks/hotspot.h"
#include "core/stacks/instructions.h"

#include <signal.h>
#include <string.h>

#define ENTRY_BYTES 128
#define NEAR_SEARCH_BYTES (8 * KIB)
#define FAR_SEARCH_BYTES (64 * KIB)
#define LONGEST_FUNCTION (16 * KIB) /* that is searched for a call */
#define METHOD_BELOW_FP 24          /* in Java's interpreter */
#define CALLERS_SP_BELOW_FP 8
#define MOST_STEPS 20000 /* frames tried and words searched, for one stack */

struct walk {
    struct mappings *mappings;
    struct stack_memory memory;
    struct native_stack *stack;
    int steps_left;
    int guesses; /* on which the current frame rests */
};

/* Follows stubs, if that is what lies there. Returns 0 if where they lead cannot be read. */
static uint64_t past_stubs(struct walk *walk, uint64_t target)
{
    for (int left = 2; target && left; left--) { /* the linker's may lead to a hook of zprof's */
        const struct mapping *mapping = mappings_find(walk->mappings, target);
        uint64_t slot;
        if (!mapping || !mapping->module || !instructions_are_stub(mapping->module, target - mapping->bias, &slot))
            break;
        if (!slot || !stack_read(&walk->memory, slot + mapping->bias, &target))
            return 0;
    }
    return target;
}

static bool read_return_address(const struct walk *walk, uint64_t slot, uint64_t *address)
{
    if (!stack_read(&walk->memory, slot, address))
        return false;
    *address = processor_code_address(*address);
    return true;
}

/* Whether a call ends at the address. Its target is 0 if that cannot be told. */
static bool find_call(struct walk *walk, uint64_t end, uint64_t *target)
{
    const struct mapping *mapping = mappings_find(walk->mappings, end - 1);
    if (!mapping || !mapping->module || !instruction_is_call(mapping->module, end - mapping->bias))
        return false;
    *target = instruction_call_target(mapping->module, end - mapping->bias);
    *target = *target ? past_stubs(walk, *target + mapping->bias) : 0;
    return true;
}

/* The addresses at which the function in question may start. Both are 0 for generated code. */
struct callee {
    uint64_t first, last;
};

enum evidence { EVIDENCE_NONE, EVIDENCE_OF_SOME_CALL, EVIDENCE_OF_THIS_CALL };

/* What the instruction before `word` says for its being the callee's return address. */
static enum evidence weigh(struct walk *walk, uint64_t word, struct callee callee)
{
    uint64_t target;
    if (!find_call(walk, word, &target))
        return EVIDENCE_NONE;
    const struct mapping *caller = target ? NULL : mappings_find(walk->mappings, word - 1);
    if (caller && caller->descriptor && callee.first &&
        instruction_far_target(caller->module, word - caller->bias) == callee.first)
        return EVIDENCE_OF_THIS_CALL;
    if (!target)
        return EVIDENCE_OF_SOME_CALL;
    return target >= callee.first && target <= callee.last ? EVIDENCE_OF_THIS_CALL : EVIDENCE_NONE;
}

/* Makes the registers those of the caller whose return address lies in the slot. Only where a call pushes that does the
 * caller's frame begin just above it. */
static bool return_through(struct walk *walk, uint64_t slot, bool has_frame_pointer, struct registers *registers)
{
    uint64_t word;
    if (!read_return_address(walk, slot, &word))
        return false;
    registers->values[REGISTER_SP] = slot + sizeof word;
    registers->known = (uint64_t)!HAS_LINK_REGISTER << REGISTER_SP;
    registers_set(registers, REGISTER_PC, word);
    if (has_frame_pointer && stack_read(&walk->memory, slot - sizeof word, &word))
        registers_set(registers, REGISTER_FP, word);
    return true;
}

/* The first slot from `from` on with a word for which there is this much evidence, or 0. A call that pushes its return
 * address leaves it just below a multiple of 16. */
static uint64_t find_return_slot(struct walk *walk, uint64_t from, uint64_t until, struct callee callee,
                                 enum evidence wanted)
{
    uint64_t word;
    for (uint64_t slot = HAS_LINK_REGISTER ? from : ((from + 7) & ~UINT64_C(15)) + 8;
         slot < until && walk->steps_left-- > 0 && read_return_address(walk, slot, &word);
         slot += HAS_LINK_REGISTER ? 8 : 16) {
        if (weigh(walk, word, callee) >= wanted)
            return slot;
    }
    return 0;
}

static bool walk_up(struct walk *walk, struct registers registers, bool follows_call);

/* Steps out of the innermost frame so far, whose return address lies in the slot. */
static bool leave_through(struct walk *walk, uint64_t slot, struct registers *registers)
{
    const struct native_frame *frame = &walk->stack->frames[walk->stack->count - 1];
    enum step step =
        frame->module ? cfi_step(frame->module, frame->address, &walk->memory, slot, registers) : STEP_HAS_NO_RULE;
    return step == STEP_TO_CALLER || (step != STEP_FAILED && return_through(walk, slot, false, registers));
}

/* Earlier calls have left their return addresses too, so a guess stands only if it leads to the thread's start. */
// NOLINTNEXTLINE(misc-no-recursion)
static bool try_caller(struct walk *walk, struct registers caller)
{
    size_t count = walk->stack->count;
    walk->guesses++;
    bool is_whole = walk_up(walk, caller, true);
    walk->guesses--;
    if (is_whole)
        walk->stack->frames[count].is_guessed = true;
    else
        walk->stack->count = count;
    return is_whole;
}

// NOLINTNEXTLINE(misc-no-recursion)
static bool guess(struct walk *walk, const struct registers *registers, struct callee callee, enum evidence wanted)
{
    uint64_t top = registers->values[REGISTER_SP];
    uint64_t until = top + (wanted == EVIDENCE_OF_THIS_CALL ? NEAR_SEARCH_BYTES : FAR_SEARCH_BYTES);
    for (uint64_t slot = top; (slot = find_return_slot(walk, slot, until, callee, wanted)); slot += 8) {
        struct registers caller = *registers;
        if (leave_through(walk, slot, &caller) && try_caller(walk, caller))
            return true;
    }
    return false;
}

/* Where the frame pointer says that the return address lies, if code lies at that; else 0. */
static uint64_t slot_by_frame_pointer(struct walk *walk, const struct registers *registers, bool *returns_to_module)
{
    uint64_t slot = registers->values[REGISTER_FP] + sizeof slot, word;
    if (!registers_know(registers, REGISTER_FP) || slot - registers->values[REGISTER_SP] >= FAR_SEARCH_BYTES ||
        !read_return_address(walk, slot, &word))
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
        !instruction_call_target(frame->module, frame[1].address + 1)) {
        memmove(frame, frame + 1, (--stack->count - guessed) * sizeof *frame);
        memmove(&stack->registers[guessed], &stack->registers[guessed + 1],
                (stack->count - guessed) * sizeof *stack->registers);
    }
}

/* Whether the link register holds a return address that is saved nowhere. One into the same code is from a call that
 * has returned. */
static bool returns_by_link(struct walk *walk, const struct mapping *mapping, uint64_t ruled, uint64_t slot,
                            const struct registers *registers)
{
    if (!HAS_LINK_REGISTER || !registers_know(registers, REGISTER_RETURN))
        return false;
    uint64_t link = processor_code_address(registers->values[REGISTER_RETURN]), saved;
    const struct mapping *caller = mappings_find(walk->mappings, link - 1);
    if (!caller || (slot && read_return_address(walk, slot, &saved) && saved == link))
        return false;
    uint64_t pc = registers->values[REGISTER_PC];
    return caller != mapping ||
           (mapping->module && module_function_start(mapping->module, link - 1 - mapping->bias) != ruled) ||
           weigh(walk, link, (struct callee){MAX(ruled + mapping->bias, link < pc ? link : 0), pc}) ==
               EVIDENCE_OF_THIS_CALL;
}

/* Generated code, Go and hand-written assembly have no rules. The first two keep frame pointers. Assembly, and kernels
 * that a library generates, often leave their caller's in place, and following that would skip the callers between.
 * LLVM gives no rules to a function that cannot throw. */
// NOLINTNEXTLINE(misc-no-recursion)
static enum step step_without_rule(struct walk *walk, const struct mapping *mapping, uint64_t address,
                                   struct registers *registers)
{
    bool returns_to_module = false;
    uint64_t slot = slot_by_frame_pointer(walk, registers, &returns_to_module);
    uint64_t ruled = mapping->module ? module_function_start(mapping->module, address) : 0;
    if (returns_by_link(walk, mapping, ruled, slot, registers)) {
        registers_set(registers, REGISTER_PC, processor_code_address(registers->values[REGISTER_RETURN]));
        registers->known &= ~(UINT64_C(1) << REGISTER_RETURN | UINT64_C(1) << REGISTER_SP);
        return STEP_TO_CALLER;
    }
    const struct native_stack *stack = walk->stack;
    bool is_in_chain = stack->count > 1 && stack->frames[stack->count - 2].module == mapping->module;
    if (mapping->descriptor &&
        guess(walk, registers, (struct callee){ruled + mapping->bias, ruled + mapping->bias}, EVIDENCE_OF_THIS_CALL))
        return STEP_AT_START;
    if (!slot || mapping->descriptor || (returns_to_module && (mapping->module ? ruled != 0 : !is_in_chain))) {
        /* It starts after the last function that has rules. */
        struct callee callee = {.first = ruled + mapping->bias + 1, .last = address + mapping->bias};
        size_t guessed = stack->count;
        if (ruled && !mapping->descriptor && guess(walk, registers, callee, EVIDENCE_OF_THIS_CALL))
            return STEP_AT_START;
        if (guess(walk, registers, (struct callee){0}, EVIDENCE_OF_SOME_CALL)) {
            drop_if_ambiguous(walk->stack, guessed);
            return STEP_AT_START;
        }
    }
    return slot && return_through(walk, slot, true, registers) ? STEP_TO_CALLER : STEP_FAILED;
}

/* Compiled Java has frames of a known size, but for the instructions that make and undo them. Its interpreter may add
 * to the caller's frame, and notes where that ended. */
static enum step step_in_java(struct walk *walk, uint64_t pc, struct registers *registers)
{
    struct hotspot_frame frame = hotspot_frame_at(walk->mappings->hotspot, pc, clock_ns(CLOCK_MONOTONIC_COARSE));
    bool returns_to_module;
    uint64_t sp = registers->values[REGISTER_SP], word;
    uint64_t slot = frame.is_interpreted ? slot_by_frame_pointer(walk, registers, &returns_to_module) : 0;
    if (slot && stack_read(&walk->memory, registers->values[REGISTER_FP] - CALLERS_SP_BELOW_FP, &word) && word > slot &&
        word - slot < FAR_SEARCH_BYTES && return_through(walk, slot, true, registers)) {
        registers_set(registers, REGISTER_SP, word);
        return STEP_TO_CALLER;
    }
    if (!frame.bytes || !registers_know(registers, REGISTER_SP))
        return STEP_HAS_NO_RULE;
    const uint32_t sizes[] = {frame.bytes, sizeof word, 2 * sizeof word};
    for (size_t index = 0; index < (walk->stack->count == 1 && !HAS_LINK_REGISTER ? COUNT_OF(sizes) : 1); index++) {
        slot = sp + sizes[index] - sizeof word;
        const struct mapping *caller =
            read_return_address(walk, slot, &word) ? mappings_find(walk->mappings, word) : NULL;
        if (!caller || caller->module)
            continue;
        struct registers before = *registers;
        return_through(walk, slot, slot > sp, registers);
        registers_set(registers, REGISTER_SP, slot + sizeof word);
        if (slot == sp && registers_know(&before, REGISTER_FP))
            registers_set(registers, REGISTER_FP, before.values[REGISTER_FP]);
        return STEP_TO_CALLER;
    }
    return STEP_HAS_NO_RULE;
}

/* For a frame that is found by a register which a blocked thread does not show. */
// NOLINTNEXTLINE(misc-no-recursion)
static enum step step_without_register(struct walk *walk, const struct mapping *mapping, uint64_t address,
                                       struct registers *registers)
{
    uint64_t start = module_function_start(mapping->module, address) + mapping->bias;
    uint64_t top = registers->values[REGISTER_SP];
    struct callee callee = {start, start};
    uint64_t slot = find_return_slot(walk, top, top + NEAR_SEARCH_BYTES, callee, EVIDENCE_OF_THIS_CALL);
    if (slot)
        return leave_through(walk, slot, registers) ? STEP_TO_CALLER : STEP_FAILED;
    return guess(walk, registers, callee, EVIDENCE_OF_SOME_CALL) ? STEP_AT_START : STEP_FAILED;
}

/* The end of the call that is likeliest to lead to the callee, in the function that starts at `start`; or 0. */
static uint64_t find_call_in(struct walk *walk, uint64_t start, struct callee callee)
{
    const struct mapping *mapping = mappings_find(walk->mappings, start);
    uint64_t found = 0;
    for (uint64_t end = start + 4; mapping && mapping->module && end < start + LONGEST_FUNCTION; end += 4) {
        if (!instruction_is_call(mapping->module, end - mapping->bias))
            continue;
        if (module_function_start(mapping->module, end - 1 - mapping->bias) + mapping->bias != start)
            break;
        enum evidence evidence = weigh(walk, end, callee);
        if (evidence == EVIDENCE_OF_THIS_CALL)
            return end;
        found = !found && evidence ? end : found;
    }
    return found;
}

/* A function that calls nothing leaves its return address in the link register, which a blocked thread does not show.
 * But its caller has saved its own, and the call before that one tells which function the caller is. Where it does not,
 * the caller is left out. */
// NOLINTNEXTLINE(misc-no-recursion)
static enum step step_without_link(struct walk *walk, const struct mapping *mapping, uint64_t address,
                                   const struct registers *registers)
{
    uint64_t start = module_function_start(mapping->module, address) + mapping->bias, word, target;
    uint64_t top = registers->values[REGISTER_SP];
    for (uint64_t slot = top;
         slot < top + NEAR_SEARCH_BYTES && walk->steps_left-- > 0 && read_return_address(walk, slot, &word);
         slot += 8) {
        if (!find_call(walk, word, &target))
            continue;
        struct registers caller = *registers;
        registers_set(&caller, REGISTER_PC, target ? find_call_in(walk, target, (struct callee){start, start}) : 0);
        if (caller.values[REGISTER_PC] ? try_caller(walk, caller)
                                       : return_through(walk, slot, true, &caller) && try_caller(walk, caller))
            return STEP_AT_START;
    }
    return STEP_FAILED;
}

/* The kernel has left the signal's description on the stack, and then the registers. */
static enum step step_out_of_handler(struct walk *walk, struct registers *registers)
{
    uint64_t context = registers->values[REGISTER_SP] + sizeof(siginfo_t), word;
    for (int number = 0; number < REGISTERS; number++) {
        if (!stack_read(&walk->memory, context + processor_context_offset(number), &word))
            return STEP_FAILED;
        registers_set(registers, number, word);
    }
    return STEP_TO_INTERRUPTED;
}

/* The loader's entry has no rules, and a fiber's first return address was put there by no call. */
static bool is_beginning(const struct walk *walk, const struct native_frame *frame, bool follows_call)
{
    const struct module *module = frame->module;
    if (!module || !module->image || !follows_call)
        return false;
    Elf64_Ehdr header = {0};
    memcpy(&header, module->image, MIN(sizeof header, module->size));
    bool is_planted = module_bytes(module, frame->address, 1) && !instruction_is_call(module, frame->address + 1);
    return (is_planted && !walk->guesses) || (header.e_entry && frame->address - header.e_entry < ENTRY_BYTES);
}

static void keep_registers(const struct registers *registers, struct kept_registers *kept)
{
    static const uint8_t numbers[] = {PRESERVED_REGISTERS};
    for (size_t index = 0; index < COUNT_OF(numbers); index++)
        kept->values[index] = registers_know(registers, numbers[index]) ? registers->values[numbers[index]] : 0;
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
        if (!mapping->module && registers_know(&registers, REGISTER_FP) &&
            registers.values[REGISTER_FP] - METHOD_BELOW_FP - registers.values[REGISTER_SP] < FAR_SEARCH_BYTES)
            stack_read(&walk->memory, registers.values[REGISTER_FP] - METHOD_BELOW_FP, &frame->method);
        enum step step = STEP_HAS_NO_RULE;
        if (mapping->module && instructions_end_handler(mapping->module, frame->address + follows_call))
            step = step_out_of_handler(walk, &registers);
        else if (mapping->module)
            step = cfi_step(mapping->module, frame->address, &walk->memory, 0, &registers);
        else if (walk->mappings->hotspot)
            step = step_in_java(walk, pc, &registers);
        bool is_doubtful =
            step >= STEP_HAS_NO_RULE ||
            (step == STEP_TO_CALLER && !mappings_find(walk->mappings, registers.values[REGISTER_PC] - 1));
        if (is_doubtful && is_beginning(walk, frame, follows_call))
            return true;
        if (step == STEP_HAS_NO_RULE)
            step = step_without_rule(walk, mapping, frame->address, &registers);
        else if (step == STEP_NEEDS_REGISTER)
            step = step_without_register(walk, mapping, frame->address, &registers);
        else if (step == STEP_NEEDS_LINK && HAS_LINK_REGISTER)
            step = step_without_link(walk, mapping, frame->address, &registers);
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
