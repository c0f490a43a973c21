#include "sinks/replay/stack_causes.h"

#include <string.h>

#define OUTLINED "._omp_fn." /* GCC's name for the body of a parallel region follows that of its function */

static struct causes *causes_of(const struct process_replay *replay)
{
    return &replay->graph->causes;
}

static cause_id cause_of_function(struct process_replay *replay, struct dictionary *dictionary,
                                  struct stack_summary stack)
{
    struct frame_entry frame = frame_read(dictionary, stack.charged);
    struct function_entry function = function_read(dictionary, frame.function);
    char *name = text_copy(dictionary_text(dictionary, function.name)),
         *suffix = strstr(name, OUTLINED) ?: strstr(name, " [clone ");
    if (suffix)
        *suffix = '\0';
    cause_id cause =
        causes_add(causes_of(replay), function.flags & FUNCTION_IS_COMMAND ? CAUSE_COMMAND : CAUSE_FUNCTION, name,
                   function.file ? dictionary_text(dictionary, function.file) : NULL,
                   stack.charge == CHARGE_LINE ? frame.line : 0);
    free(name);
    if (cause && function.flags & FUNCTION_HIDES_CALLS)
        causes_of(replay)->all.items[cause].hides_calls = true;
    return cause;
}

/* A program that a script runs is the user's to change only as a whole, unless it has code of theirs. */
cause_id stack_causes_find(struct process_replay *replay, const struct host_thread *thread,
                           struct dictionary *dictionary, name_id frame)
{
    struct stack_summary stack = stacks_summary(&replay->stacks, dictionary, frame);
    const struct process *process = replay->follower.stats->process;
    bool is_short_lived = thread->tid & THREAD_KEY_MARK;
    if (stack.charge < CHARGE_LINE || stack.meanings & MEANING(IMPORT)) {
        if (is_short_lived && thread->links.command)
            return thread->links.command;
        if (process->is_step)
            return causes_add(causes_of(replay), CAUSE_COMMAND, process->program, NULL, 0);
    }
    bool starts_or_ends =
        stack.meanings & (MEANING(IMPORT) | MEANING(PYTHON_EXIT)) && !(stack.meanings & MEANING(COMPILING));
    if (!stack.charge || (starts_or_ends && !process->is_step))
        return 0;
    struct charged_stack *charged = array_at(&replay->charged_stacks, frame);
    if (!charged->function)
        charged->function = cause_of_function(replay, dictionary, stack);
    return charged->function;
}

static enum cause_how how_of(const struct sample *sample, struct stack_summary stack)
{
    if (stack.meanings & MEANING(COMPILING))
        return HOW_COMPILING;
    switch (sample->state) {
    case STATE_WORKING:
        return HOW_COMPUTING;
    case STATE_KERNEL:
        return sample->flags & SAMPLE_IN_PAGE_FAULT ? HOW_PAGE_FAULTS : HOW_SYSTEM_CALLS;
    case STATE_SLEEP:
        return HOW_SLEEPING;
    case STATE_IO:
        return HOW_IO;
    case STATE_GPU:
    case STATE_SPINNING_FOR_GPU:
        return HOW_GPU;
    default:
        return HOW_WAITING;
    }
}

void stack_causes_count(struct process_replay *replay, cause_id cause, struct dictionary *dictionary,
                        const struct sample *sample, int64_t ns)
{
    if (!cause)
        return;
    struct stack_summary stack = stacks_summary(&replay->stacks, dictionary, sample->frame);
    causes_of(replay)->all.items[cause].how_ns[how_of(sample, stack)] += ns;
    if (stack.charge) {
        struct charged_stack *charged = array_at(&replay->charged_stacks, sample->frame);
        charged->counted_for = cause;
        charged->ns += ns;
    }
}

static char *name_at(struct dictionary *dictionary, name_id frame)
{
    struct function_entry function = function_read(dictionary, frame_read(dictionary, frame).function);
    return (char *)dictionary_text(dictionary, function.flags & FUNCTION_IS_UNNAMED ? function.module : function.name);
}

static void add_parts(struct process_replay *replay, struct dictionary *dictionary, name_id id)
{
    const struct charged_stack *charged = &replay->charged_stacks.items[id];
    struct stack_summary stack = stacks_summary(&replay->stacks, dictionary, id), outer = stack;
    struct frame_entry frame = frame_read(dictionary, stack.charged);
    bool is_command = charged->counted_for != charged->function;
    name_id callee = is_command ? stack.charged : stack.callee;
    /* Past the calls that it makes of itself. */
    for (int depth = 0; depth < STACK_MAX_CALLS && outer.charge &&
                        !strcmp(name_at(dictionary, outer.charged), name_at(dictionary, stack.charged));
         depth++) {
        name_id caller = outer.charged;
        frame_next(dictionary, &caller, &(struct frame_entry){0});
        outer = stacks_summary(&replay->stacks, dictionary, caller);
    }
    bool has_caller = !is_command && outer.charge >= stack.charge;
    const struct cause_part parts[] = {
        {charged->counted_for, DETAIL_LINE, NULL, is_command ? 0 : frame.line ?: function_read(dictionary, frame.function).line, charged->ns},
        {charged->counted_for, DETAIL_CALLEE, callee ? name_at(dictionary, callee) : NULL, 0, charged->ns},
        {charged->counted_for, DETAIL_CALLER, has_caller ? name_at(dictionary, outer.charged) : NULL, 0, charged->ns}};
    for (size_t index = 0; index < COUNT_OF(parts); index++)
        causes_add_part(causes_of(replay), parts[index]);
}

void stack_causes_finish(struct process_replay *replay)
{
    for (name_id id = 0; id < replay->charged_stacks.count; id++) {
        if (replay->charged_stacks.items[id].ns)
            add_parts(replay, replay->follower.stats->process->companion, id);
    }
}
