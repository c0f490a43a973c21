#include "sinks/replay/go_stacks.h"

static const char *name_at(struct dictionary *dictionary, name_id function)
{
    return dictionary_text(dictionary, function_read(dictionary, function).name);
}

struct go_stack go_stack_of(struct process_replay *replay, name_id id)
{
    struct dictionary *dictionary = replay->follower.stats->process->companion;
    struct go_stack *stack = array_at(&replay->go_stacks, id);
    if (stack->is_known)
        return *stack;
    name_id outermost = 0, next = 0;
    struct frame_entry frame;
    for (name_id at = id, depth = 0; depth < STACK_MAX_CALLS && frame_next(dictionary, &at, &frame); depth++) {
        next = outermost;
        outermost = frame.function;
    }
    bool is_of_go = outermost && name_means(name_at(dictionary, outermost), MEANS_GO_RUNTIME);
    stack->start = is_of_go && next && name_means(name_at(dictionary, outermost), MEANS_GO_ROOT) ? next : 0;
    stack->is_main = stack->start && name_means(name_at(dictionary, next), MEANS_GO_MAIN);
    for (name_id at = id, depth = 0; is_of_go && depth < STACK_MAX_CALLS && frame_next(dictionary, &at, &frame);
         depth++)
        stack->is_searching |= name_means(name_at(dictionary, frame.function), MEANS_GO_SEARCH);
    stack->is_known = true;
    return *stack;
}
