#include "sinks/analyses/sample_profile.h"

#define NOT_OWN (FUNCTION_IS_SYSTEM | FUNCTION_IS_UNNAMED)
#define MOST_PAIRS 1000000

void state_times_add(struct state_times *sum, const struct state_times *part)
{
    for (int state = 0; state < THREAD_STATES; state++)
        sum->ns[state] += part->ns[state];
    sum->idle_ns += part->idle_ns;
}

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

/* The first call from `start` on whose function has exactly `wanted` of the flags in `mask`; else the stack's depth. */
static size_t find_call(const struct catalog *catalog, size_t start, uint32_t mask, uint32_t wanted)
{
    while (start < catalog->stack.count &&
           (catalog->functions.items[catalog->stack.items[start].function].flags & mask) != wanted)
        start++;
    return start;
}

/* The innermost of the program's own, or the next best. */
static size_t own_call(const struct catalog *catalog)
{
    static const uint32_t choices[][2] = {
        {NOT_OWN, 0}, {FUNCTION_IS_PYTHON, FUNCTION_IS_PYTHON}, {FUNCTION_IS_SYSTEM, 0}, {FUNCTION_IS_UNNAMED, 0}};
    for (size_t index = 0; index < COUNT_OF(choices); index++) {
        size_t place = find_call(catalog, 0, choices[index][0], choices[index][1]);
        if (place < catalog->stack.count)
            return place;
    }
    return 0;
}

static void add_self(struct ledger *ledger, struct cataloged_call call, uint64_t ns)
{
    array_at(&ledger->rows, call.function)->self_ns += ns;
    if (call.line)
        add_pair(&ledger->lines, call.function, call.line, ns);
}

/* A function's callers are the direct one, the nearest of the program's own, and the nearest in Python. */
static void add_totals(struct profile *profile, struct ledger *ledger, size_t first, enum thread_state state,
                       uint64_t ns)
{
    const struct catalog *catalog = &profile->catalog;
    size_t own = 0, python = 0;
    profile->stack_number++;
    for (size_t place = first; place < catalog->stack.count; place++) {
        uint32_t function = catalog->stack.items[place].function;
        struct ledger_row *row = array_at(&ledger->rows, function);
        bool is_plumbing =
            ledger == &profile->waits && place > first && catalog_has_flag(catalog, function, FUNCTION_IS_SYSTEM);
        if (row->stack_number == profile->stack_number || is_plumbing)
            continue;
        row->stack_number = profile->stack_number;
        row->total_ns += ns;
        row->ns[state] += ns;
        own = find_call(catalog, MAX(own, place + 1), NOT_OWN, 0);
        python = find_call(catalog, MAX(python, place + 1), FUNCTION_IS_PYTHON, FUNCTION_IS_PYTHON);
        const size_t callers[] = {place + 1, own == place + 1 ? SIZE_MAX : own,
                                  python == place + 1 || python == own ? SIZE_MAX : python};
        for (size_t index = 0; index < COUNT_OF(callers); index++) {
            if (callers[index] < catalog->stack.count)
                add_pair(&ledger->callers, function, catalog->stack.items[callers[index]].function, ns);
        }
    }
}

void profile_add_stack(struct profile *profile, name_id frame, enum thread_state state, uint64_t ns)
{
    struct catalog *catalog = &profile->catalog;
    catalog_read_stack(catalog, frame, state == STATE_KERNEL);
    if (!catalog->stack.count)
        return;
    const struct cataloged_call *calls = catalog->stack.items;
    if (state == STATE_WORKING || state == STATE_KERNEL) {
        size_t python = find_call(catalog, 0, FUNCTION_IS_PYTHON, FUNCTION_IS_PYTHON);
        add_self(&profile->work, calls[0], ns);
        if (python && python < catalog->stack.count)
            add_self(&profile->work, calls[python], ns);
        add_totals(profile, &profile->work, 0, state, ns);
        catalog_add_stack(catalog, ns);
    } else if (state == STATE_SPINNING) {
        size_t spinner = 0;
        if (spinner + 1 < catalog->stack.count && strstr(catalog->functions.items[calls->function].name, "sched_yield"))
            spinner++;
        add_pair(&profile->spinning, calls[spinner].function, calls[own_call(catalog)].function, ns);
    } else {
        size_t own = own_call(catalog);
        state = state == STATE_SPINNING_FOR_GPU ? STATE_GPU : state;
        if (state != STATE_RUNNABLE) { /* or a busy machine would put the hottest functions first among waits too */
            add_self(&profile->waits, calls[own], ns);
            profile->waits.rows.items[calls[own].function].own_ns[state] += ns;
        }
        add_totals(profile, &profile->waits, own, state, ns);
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
    map_free(&profile->hot);
    array_free(&profile->zones);
    json_t *held[] = {profile->threads, profile->last_seen, profile->notes, profile->method};
    for (size_t index = 0; index < COUNT_OF(held); index++)
        json_decref(held[index]);
}
