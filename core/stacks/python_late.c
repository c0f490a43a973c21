#include "core/stacks/python_late.h"

#include <string.h>

#define LONGEST_INSTRUCTION 24 /* bytes, with its inline cache */

static bool stops_at(const struct python_past *past, const struct python_frame *frame)
{
    for (size_t index = 0; index < RECENT_STOPS; index++) {
        if (past->stops[index].code == frame->code && past->stops[index].offset == frame->offset)
            return true;
    }
    return false;
}

void python_past_add(struct python_past *past, const struct python_reader *reader, const struct python_stack *stack,
                     bool is_blocked)
{
    if (!stack->count || stack->is_torn)
        return;
    const struct python_frame *innermost = stack->frames;
    struct recent_stack *slot = past->stacks;
    for (size_t index = 1; index < RECENT_STACKS && slot->innermost.code != innermost->code; index++) {
        struct recent_stack *other = &past->stacks[index];
        slot = other->innermost.code == innermost->code || other->seen_ns < slot->seen_ns ? other : slot;
    }
    slot->innermost = *innermost;
    slot->instructions = python_instructions(reader->objects->python, innermost);
    slot->seen_ns = reader->now_ns;
    array_reserve(&slot->calls, stack->count);
    slot->calls.count = stack->count;
    memcpy(slot->calls.items, stack->calls, stack->count * sizeof *stack->calls);
    if (is_blocked && !stops_at(past, innermost))
        past->stops[past->stop_count++ % RECENT_STOPS] = *innermost;
}

/* Registers, or else the evaluator's locals. */
struct clue {
    const struct kept_registers *registers;
    const uint64_t *locals;
    size_t local_count;
};

/* The offset of the instruction that was running, or -1. The interpreter points just past its first two bytes. */
static int32_t offset_in(const struct kept_registers *registers, struct instructions instructions)
{
    for (size_t index = 0; index < COUNT_OF(registers->values); index++) {
        uint64_t offset = registers->values[index] - instructions.start - 2;
        if (offset < instructions.size && offset % 2 == 0)
            return (int32_t)offset;
    }
    return -1;
}

/* Locals may be stale, but for the start of the running function's instructions. That tells nothing of the line. */
static int32_t offset_by(struct clue clue, struct instructions instructions, const struct python_frame *frame)
{
    for (size_t index = 0; index < clue.local_count; index++) {
        if (instructions.size && clue.locals[index] == instructions.start)
            return frame->offset;
    }
    return clue.registers ? offset_in(clue.registers, instructions) : -1;
}

static bool describe(const struct python_reader *reader, struct python_frame frame, int32_t offset, struct call *call)
{
    frame.offset = offset;
    return python_names_describe(reader->names, reader->objects->python, reader->functions, &frame, CODE_IS_INNERMOST,
                                 reader->now_ns, call);
}

/* Puts the call in the place of the one at `depth`, and of all that this has called. */
static void replace_top(struct python_stack *stack, size_t depth, struct call call)
{
    stack->count -= depth;
    memmove(stack->calls, stack->calls + depth, stack->count * sizeof *stack->calls);
    stack->calls[0] = call;
}

static bool find_in_reading(const struct python_reader *reader, struct clue clue, size_t most,
                            struct python_stack *stack)
{
    for (size_t depth = 0; depth < MIN(stack->count, most); depth++) {
        const struct python_frame *frame = &stack->frames[depth];
        int32_t offset = offset_by(clue, python_instructions(reader->objects->python, frame), frame);
        struct call call = stack->calls[depth];
        if (offset < 0)
            continue;
        if (abs(offset - frame->offset) > LONGEST_INSTRUCTION && !describe(reader, *frame, offset, &call))
            return false;
        replace_top(stack, depth, call);
        return true;
    }
    return false;
}

static bool find_in_past(struct python_past *past, const struct python_reader *reader, struct clue clue,
                         struct python_stack *stack)
{
    for (struct recent_stack *recent = past->stacks; recent < past->stacks + RECENT_STACKS; recent++) {
        int32_t offset = offset_by(clue, recent->instructions, &recent->innermost);
        struct call call;
        if (offset < 0 || !describe(reader, recent->innermost, offset, &call) ||
            call.function != recent->calls.items[0].function)
            continue;
        stack->count = recent->calls.count;
        memcpy(stack->calls, recent->calls.items, stack->count * sizeof *stack->calls);
        stack->calls[0] = call;
        stack->is_torn = false;
        return true;
    }
    return false;
}

/* A function that no reading has met. Its callers are known if its frame lay where one of the reading's lies. */
static bool find_unmet(const struct python_reader *reader, const struct kept_registers *registers,
                       struct python_stack *stack)
{
    const struct python *python = reader->objects->python;
    struct python_frame frame = {0};
    for (size_t index = 0; index < COUNT_OF(registers->values) && !frame.code; index++)
        frame.code = python_code_around(python, reader->names->code_type, registers->values[index]);
    int32_t offset = frame.code ? offset_in(registers, python_instructions(python, &frame)) : -1;
    struct call call;
    if (offset < 0 || stack->count < 2 || !describe(reader, frame, offset, &call))
        return false;
    for (size_t depth = 0; depth + 1 < stack->count; depth++) {
        for (size_t index = 0; index < COUNT_OF(registers->values); index++) {
            if (registers->values[index] == stack->frames[depth].address) {
                replace_top(stack, depth, call);
                return true;
            }
        }
    }
    replace_top(stack, stack->count - 2, call);
    stack->is_torn = true;
    return true;
}

bool python_past_correct(struct python_past *past, const struct python_reader *reader, const struct python_clues *clues,
                         struct python_stack *stack)
{
    /* The evaluator's rarely used parts lie apart from it, so one of the inner frames may be the real one. */
    for (size_t index = 0; index < clues->inner_count; index++) {
        if (find_in_reading(reader, (struct clue){.registers = clues->inner[index]}, 1, stack))
            return true;
    }
    if (!clues->evaluator)
        return false;
    const struct clue both[] = {{.registers = clues->evaluator}, {NULL, clues->locals, clues->local_count}};
    for (size_t index = 0; index < COUNT_OF(both); index++) {
        if (find_in_reading(reader, both[index], SIZE_MAX, stack) || find_in_past(past, reader, both[index], stack))
            return true;
    }
    /* Where the thread does not stop, a reading of another moment is still a fair sample, and has all its callers. */
    return stack->count && (clues->must_be_exact || stops_at(past, stack->frames)) &&
           find_unmet(reader, clues->evaluator, stack);
}

void python_past_free(struct python_past *past)
{
    for (size_t index = 0; index < RECENT_STACKS; index++)
        array_free(&past->stacks[index].calls);
}
