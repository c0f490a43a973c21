#include "sinks/analyses/sample_profile.h"

#define MOST_PAIRS 1000000

static uint64_t sum_where(const struct state_times *times, bool (*holds)(enum thread_state))
{
    uint64_t ns = 0;
    for (int state = 0; state < THREAD_STATES; state++)
        ns += holds(state) ? times->ns[state] : 0;
    return ns;
}

uint64_t state_times_on_cpu(const struct state_times *times)
{
    return sum_where(times, state_is_on_cpu);
}

uint64_t state_times_blocked(const struct state_times *times)
{
    return sum_where(times, state_is_blocked);
}

static void add_pair(struct map *amounts, uint32_t first, uint32_t second, uint64_t ns)
{
    if (amounts->count < MOST_PAIRS || map_find(amounts, key_of_pair(first, second)))
        amount_add(amounts, key_of_pair(first, second), ns);
}

static struct cataloged_call call_at(struct catalog *catalog, name_id frame)
{
    struct frame_entry entry = frame_read(catalog->dictionary, frame);
    return (struct cataloged_call){catalog_function(catalog, entry.function), entry.line, entry.caller};
}

static void add_self(struct ledger *ledger, struct cataloged_call call, uint64_t ns)
{
    array_at(&ledger->rows, call.function)->self_ns += ns;
    if (call.line)
        add_pair(&ledger->lines, call.function, call.line, ns);
}

/* A function's callers are the direct one, the one that stands for the stack above it, and the nearest in Python. */
static void add_totals(struct profile *profile, struct ledger *ledger, const struct cataloged_call *first,
                       enum thread_state state, uint64_t ns)
{
    struct catalog *catalog = &profile->catalog;
    profile->stack_number++;
    for (const struct cataloged_call *call = first; call < catalog->stack.items + catalog->stack.count; call++) {
        struct ledger_row *row = array_at(&ledger->rows, call->function);
        bool is_plumbing =
            ledger == &profile->waits && call > first && catalog_has_flag(catalog, call->function, FUNCTION_IS_SYSTEM);
        if (row->stack_number == profile->stack_number || is_plumbing)
            continue;
        row->stack_number = profile->stack_number;
        row->total_ns += ns;
        row->ns[state] += ns;
        struct stack_summary above = stacks_summary(&catalog->stacks, catalog->dictionary, call->caller);
        if (above.rank)
            add_pair(&ledger->callers, call->function, call_at(catalog, call->caller).function, ns);
        if (above.rank >= RANK_NATIVE && above.own != call->caller && above.own != above.python)
            add_pair(&ledger->callers, call->function, call_at(catalog, above.own).function, ns);
        if (above.python && above.python != call->caller)
            add_pair(&ledger->callers, call->function, call_at(catalog, above.python).function, ns);
    }
}

void profile_add_stack(struct profile *profile, name_id frame, enum thread_state state, uint64_t ns)
{
    struct catalog *catalog = &profile->catalog;
    struct stack_summary stack = stacks_summary(&catalog->stacks, catalog->dictionary, frame);
    catalog_read_stack(catalog, frame, state == STATE_KERNEL);
    if (!catalog->stack.count)
        return;
    const struct cataloged_call *calls = catalog->stack.items;
    name_id owner = stack.charged ?: stack.own;
    uint32_t charged = owner ? call_at(catalog, owner).function : calls->function;
    if (state == STATE_WORKING || state == STATE_KERNEL) {
        array_at(&profile->work.rows, charged)->own_ns += ns;
        add_self(&profile->work, calls[0], ns);
        if (stack.python && (stack.python != frame || state == STATE_KERNEL))
            add_self(&profile->work, call_at(catalog, stack.python), ns);
        add_totals(profile, &profile->work, calls, state, ns);
        catalog_add_stack(catalog, ns);
    } else if (state == STATE_SPINNING) {
        bool yields =
            catalog->stack.count > 1 && name_means(catalog->functions.items[calls->function].name, MEANS_YIELD);
        add_pair(&profile->spinning, calls[yields].function, call_at(catalog, stack.own).function, ns);
    } else {
        for (size_t left = catalog->stack.count; frame != stack.own && --left;)
            frame = calls++->caller;
        state = state == STATE_SPINNING_FOR_GPU ? STATE_GPU : state;
        if (state != STATE_RUNNABLE) { /* or a busy machine would put the hottest functions first among waits too */
            add_self(&profile->waits, calls[0], ns);
            profile->waits.rows.items[calls->function].self_by_state_ns[state] += ns;
            array_at(&profile->waits.rows, charged)->own_ns += ns;
        }
        add_totals(profile, &profile->waits, calls, state, ns);
    }
}

static void ledger_free(struct ledger *ledger)
{
    array_free(&ledger->rows);
    map_free(&ledger->callers);
    map_free(&ledger->lines);
}

void profile_free(struct profile *profile)
{
    catalog_free(&profile->catalog);
    ledger_free(&profile->work);
    ledger_free(&profile->waits);
    map_free(&profile->spinning);
    map_free(&profile->hot.rows);
    array_free(&profile->zones);
}
