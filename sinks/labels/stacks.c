#include "sinks/labels/stacks.h"

#define MEANINGS_OF_STEP (MEANING(INPUT) | MEANING(COMMUNICATION))

enum function_rank function_rank(const char *name, const char *file, uint32_t flags)
{
    if (flags & FUNCTION_IS_UNNAMED)
        return flags & FUNCTION_IS_SYSTEM ? RANK_NOTHING : RANK_UNNAMED;
    if (name_means(name, MEANS_COMMUNICATION))
        return RANK_MPI;
    if (flags & FUNCTION_IS_SYSTEM || name_means(name, MEANS_JAVA_PARKING))
        return flags & FUNCTION_IS_PYTHON || name_means(name, MEANS_INTERPRETER) ? RANK_PLUMBING : RANK_SYSTEM;
    if (!(flags & FUNCTION_IS_PYTHON))
        return RANK_NATIVE;
    if (name_means(name, MEANS_NAMELESS))
        return name_means(file, MEANS_PYTHON_LIBRARY) ? RANK_PLUMBING : RANK_LINE;
    return name_means(file, MEANS_PYTHON_LIBRARY) ? RANK_LIBRARY : RANK_OWN;
}

enum function_rank function_rank_in_report(const struct report_function_name *function, const char *file,
                                           bool is_system)
{
    return function_rank(function->name, file,
                         (strcmp(function->language, "python") == 0 ? FUNCTION_IS_PYTHON : 0) |
                             (is_system ? FUNCTION_IS_SYSTEM : 0) |
                             (name_means(function->name, MEANS_UNNAMED) ? FUNCTION_IS_UNNAMED : 0));
}

/* Parameters say nothing of what a function does: train(DataLoader&) is no loader. */
static uint32_t meanings_of_function(const char *name)
{
    const char *end = strchr(name, '(');
    while (end && (end == name || end[-1] == ' ' || end[-1] == ':')) /* as in "(anonymous namespace)::next_batch()" */
        end = strchr(end + 1, '(');
    char *plain = end ? memory_checked(strndup(name, end - name)) : NULL;
    uint32_t meanings = name_meanings(plain ?: name, MEANINGS_OF_STEP | MEANING(IMPORT) | MEANING(PYTHON_EXIT) |
                                                         MEANING(COMPILING) | MEANING(MPI_FINALIZE) | MEANING(MPI));
    free(plain);
    return meanings;
}

static enum charge charge_of(enum function_rank rank, const char *name, uint32_t flags)
{
    /* Go's scheduler only waits for goroutines. The collector's work does shrink, if the program allocates less. */
    if (rank == RANK_NATIVE && name_means(name, MEANS_GO_RUNTIME) && !name_means(name, MEANS_GO_COLLECTOR))
        return CHARGE_NONE;
    if (rank == RANK_OWN || (rank == RANK_NATIVE && !(flags & (FUNCTION_IS_INSTALLED | FUNCTION_IS_COMMAND)) &&
                             !name_means(name, MEANS_LANGUAGE_LIBRARY)))
        return CHARGE_OWN;
    if (rank == RANK_LINE)
        return CHARGE_LINE;
    return rank == RANK_NATIVE || rank == RANK_LIBRARY || rank == RANK_UNNAMED ? CHARGE_LIBRARY : CHARGE_NONE;
}

/* As PyTorch's Module._call_impl is, which says less than the forward() that it calls. */
static bool is_private(const char *name)
{
    const char *dot = strrchr(name, '.');
    return (dot ? dot[1] : *name) == '_';
}

static struct stack_summary summary_of_function(struct stacks *stacks, struct dictionary *dictionary, name_id id)
{
    id = dictionary_entry(dictionary, id, ENTRY_FUNCTION) ? id : 0;
    struct stack_summary *summary = array_at(&stacks->by_id, id);
    if (!summary->rank) {
        struct function_entry function = function_read(dictionary, id);
        const char *name = dictionary_text(dictionary, function.name);
        summary->rank = function_rank(name, dictionary_text(dictionary, function.file), function.flags);
        summary->meanings = meanings_of_function(name) | name_meanings(name, MEANING(LOOP_HOLD));
        summary->python = function.flags & FUNCTION_IS_PYTHON;
        summary->charge = charge_of(summary->rank, name, function.flags);
        summary->callee_rank = name_means(name, MEANS_NAMELESS)       ? 0
                               : function.flags & FUNCTION_IS_UNNAMED ? 1
                               : is_private(name)                     ? 2
                                                                      : 3;
    }
    return *summary;
}

static void add_call(struct stack_summary *stack, name_id frame, struct stack_summary function)
{
    bool stands = function.rank >= stack->rank && stack->rank != RANK_MPI;
    if (function.charge && function.charge >= stack->charge && (function.charge > CHARGE_LIBRARY || stands)) {
        stack->charged = frame;
        stack->charge = function.charge;
        stack->callee = stack->callee_rank = 0;
    } else if (stack->charged && function.callee_rank > stack->callee_rank) {
        stack->callee = frame;
        stack->callee_rank = function.callee_rank;
    }
    if (stands) {
        stack->own = frame;
        stack->rank = function.rank;
    }
    if (function.python)
        stack->python = frame;
    if (function.python && function.rank > RANK_LINE)
        stack->named_python = frame;
    if (function.rank >= RANK_LINE)
        stack->is_in_library = function.rank == RANK_LIBRARY;
    stack->meanings |= function.meanings & ~(stack->meanings & MEANINGS_OF_STEP ? MEANINGS_OF_STEP : 0);
}

/* Goes out to the nearest frame that is known, and from there back in. */
struct stack_summary stacks_summary(struct stacks *stacks, struct dictionary *dictionary, name_id frame)
{
    struct stack_summary stack = {0};
    struct frame_entry entry;
    for (name_id id = frame; !stack.rank && frame_next(dictionary, &frame, &entry); id = frame) {
        stack = *array_at(&stacks->by_id, id);
        if (!stack.rank)
            *array_push(&stacks->unknown) = id;
    }
    while (stacks->unknown.count) {
        name_id id = stacks->unknown.items[--stacks->unknown.count];
        add_call(&stack, id, summary_of_function(stacks, dictionary, frame_read(dictionary, id).function));
        stacks->by_id.items[id] = stack;
    }
    return stack;
}

void stacks_free(struct stacks *stacks)
{
    array_free(&stacks->by_id);
    array_free(&stacks->unknown);
}
