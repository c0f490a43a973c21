#include "core/stacks/deep_stacks.h"

#include "core/clock.h"

/* Callers that take turns quickly, one of them for three quarters of the time, pass for settled in one sample of ten.
 */
#define READINGS_TO_SETTLE 8

struct standing_frame {
    struct native_frame frame;
    uint32_t readings; /* in a row, in which it and its callers stood at this call, of this function */
};

static bool is_same_place(const struct native_frame *a, const struct native_frame *b)
{
    return a->module == b->module && a->address == b->address;
}

/* Only the module of `now` is known to be open still. */
static bool is_same_function(const struct native_frame *before, const struct native_frame *now)
{
    return before->module == now->module && (!now->module || module_function_start(now->module, before->address) ==
                                                                 module_function_start(now->module, now->address));
}

/* How many of the outermost frames stand where they did, and call what they did. */
static size_t count_unmoved(const struct stack_history *history, const struct native_stack *stack)
{
    const struct native_frame *outermost = &stack->frames[stack->count - 1];
    size_t level = 0, levels = MIN(history->frames.count, stack->count);
    while (level + 1 < levels && is_same_place(&history->frames.items[level].frame, outermost - level))
        level++;
    return level && !is_same_function(&history->frames.items[level].frame, outermost - level) ? level - 1 : level;
}

static void remember(struct stack_history *history, const struct native_stack *stack, int64_t ns)
{
    /* Samples that waited in a ring together are all unwound against one state of the stack. */
    bool is_new_reading = ns > history->counted_ns;
    history->counted_ns = is_new_reading ? clock_ns(CLOCK_MONOTONIC) : history->counted_ns;
    size_t unmoved = count_unmoved(history, stack);
    history->frames.count = unmoved;
    array_each (standing, &history->frames)
        standing->readings = MIN(standing->readings + is_new_reading, READINGS_TO_SETTLE);
    for (size_t index = stack->count - unmoved; index--;)
        *array_push(&history->frames) = (struct standing_frame){.frame = stack->frames[index]};
}

void deep_stack_judge(struct stack_history *history, struct native_stack *stack, int64_t ns)
{
    size_t copied = 0;
    while (copied < stack->count && !stack->frames[copied].is_read_late)
        copied++;
    if (copied == stack->count && !history->frames.items)
        return;
    if (stack->is_whole)
        remember(history, stack, ns);
    else
        history->frames.count = 0;
    if (copied < stack->count &&
        (!stack->is_whole || history->frames.items[stack->count - 1 - copied].readings < READINGS_TO_SETTLE)) {
        stack->count = copied;
        stack->is_whole = false;
    }
}
