/* MPI's calls as zones. Both MPI_X and PMPI_X lead here, since Fortran's bindings and other tools call the latter. */
#include "core/log.h"
#include "preload/auto/mpi_library.h"
#include "preload/auto/mpi_table.h"
#include "preload/auto/sources.h"
#include "preload/auto/zones.h"
#include "preload/process/redirect.h"

#include <stdio.h>

#define NOWHERE UINT8_MAX
#define LONGEST_NAME 32

/* How a call's arguments give its size. */
enum sizing {
    NO_SIZE,
    ONE_COUNT,
    UNLESS_IN_PLACE, /* the count means nothing if the buffer before it is MPI_IN_PLACE */
    COUNT_EACH,      /* for each rank */
    COUNTS,          /* an array with one for each rank */
};

struct call {
    char name[LONGEST_NAME];
    uint8_t sizing, count, type, peer, communicator;
    bool blocks_group;
};

/* Each list below is made by a macro ROW, for every row of the table. */
#define PLAIN(name) ROW(name, NO_SIZE, NOWHERE, NOWHERE, NOWHERE, NOWHERE, false)
#define MESSAGE(name, count, type, peer) ROW(name, ONE_COUNT, count, type, peer, NOWHERE, false)
#define COLLECTIVE(name, twin, sizing, count, type, communicator) \
    ROW(name, sizing, count, type, NOWHERE, communicator, true)   \
    ROW(twin, sizing, count, type, NOWHERE, communicator, false)
#define EVERY_ROW MPI_TABLE(PLAIN, MESSAGE, COLLECTIVE)

#define ROW(name, ...) MPI_##name,
enum { EVERY_ROW CALL_COUNT };
#undef ROW

#define ROW(name, ...) {"MPI_" #name, __VA_ARGS__},
static const struct call calls[CALL_COUNT] = {EVERY_ROW};
#undef ROW

/* No call has more arguments than this, and none has a real number among them. What is read past the last is unused. */
#define WORDS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l

/* MPI 4 has a second form of most calls, ending in _c, whose counts are 64 bits wide. */
enum width { NARROW, WIDE, WIDTHS };

static int (*originals[CALL_COUNT][WIDTHS])(WORDS);
static name_id labels[CALL_COUNT];
static struct {
    name_id bytes, peer, communicator, ranks, sequence;
} keys;

static int64_t count_elements(const struct call *call, enum width width, const long *words, uint32_t ranks)
{
    long count = words[call->count];
    if (call->sizing != COUNTS)
        return (width == WIDE ? count : (int)count) * (call->sizing == COUNT_EACH ? (long)ranks : 1);
    int64_t sum = 0;
    for (uint32_t rank = 0; count && rank < ranks; rank++)
        sum += width == WIDE ? ((const int64_t *)count)[rank] : ((const int *)count)[rank];
    return sum;
}

static void add_arguments(struct auto_arguments *arguments, const struct call *call, enum width width,
                          const long *words)
{
    struct mpi_group *group = NULL;
    /* Between two groups, which arguments count depends on the side. */
    if (call->communicator != NOWHERE && !(group = mpi_group_of(words[call->communicator])))
        return;
    if (call->sizing != NO_SIZE && !(call->sizing == UNLESS_IN_PLACE && mpi_is_in_place(words[call->count - 1]))) {
        int64_t elements = count_elements(call, width, words, group ? group->ranks : 1);
        auto_add(arguments, keys.bytes, elements > 0 ? elements * mpi_type_size(words[call->type]) : 0);
    }
    if (call->peer != NOWHERE && (int)words[call->peer] >= 0)
        auto_add(arguments, keys.peer, (int)words[call->peer]);
    if (group && call->blocks_group) {
        auto_add(arguments, keys.communicator, group->id);
        auto_add(arguments, keys.ranks, group->ranks);
        auto_add(arguments, keys.sequence, __atomic_add_fetch(&group->collectives, 1, __ATOMIC_RELAXED));
    }
}

__attribute__((noinline)) static int call_as_zone(unsigned row, enum width width, const long *words)
{
    static THREAD_LOCAL bool is_inside; /* MPI builds some of its calls from others */
    bool is_recorded = !is_inside && auto_is_recording();
    if (is_recorded) {
        is_inside = true;
        struct auto_arguments arguments;
        arguments.count = 0;
        add_arguments(&arguments, &calls[row], width, words);
        auto_begin_with(labels[row], &arguments);
    }
    int result = originals[row][width](words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7],
                                       words[8], words[9], words[10], words[11]);
    if (is_recorded) {
        recorder_end(DOMAIN_AUTO, 0);
        is_inside = false;
    }
    return result;
}

#define HOOK(name, width)                                                                     \
    static int on_##name##_##width(WORDS)                                                     \
    {                                                                                         \
        return call_as_zone(MPI_##name, width, (long[]){a, b, c, d, e, f, g, h, i, j, k, l}); \
    }
#define ROW(name, ...) HOOK(name, NARROW) HOOK(name, WIDE)
EVERY_ROW
#undef ROW

struct plan {
    const struct exports *library;
    struct redirection redirections[2 * CALL_COUNT * WIDTHS];
    size_t count;
};

COLD static void plan_hook(struct plan *plan, unsigned row, enum width width, void *hook)
{
    char name[LONGEST_NAME + sizeof "P_c"];
    snprintf(name, sizeof name, "P%.*s%s", LONGEST_NAME, calls[row].name, width == WIDE ? "_c" : "");
    originals[row][width] = exports_address(plan->library, name);
    labels[row] = auto_name(calls[row].name, CATEGORY_MPI);
    for (const char *form = name; originals[row][width] && form <= name + 1; form++) {
        ElfW(Sym) *symbol = exports_symbol(plan->library, form);
        if (symbol)
            plan->redirections[plan->count++] = (struct redirection){.symbol = symbol, .hook = hook};
    }
}

void mpi_start(const struct exports *library)
{
    if (!mpi_library_use(library)) {
        log_warn("%s gives no zones: ZPROF_AUTO knows Open MPI and the libraries with MPICH's ABI", library->path);
        return;
    }
    fact_set(FACT_CATEGORY_NAME, CATEGORY_MPI, "mpi");
    keys.bytes = name_of_text(MPI_ARGUMENT_BYTES);
    keys.peer = name_of_text(MPI_ARGUMENT_PEER);
    keys.communicator = name_of_text(MPI_ARGUMENT_COMMUNICATOR);
    keys.ranks = name_of_text(MPI_ARGUMENT_RANKS);
    keys.sequence = name_of_text(MPI_ARGUMENT_SEQUENCE);

    static struct plan plan;
    plan.library = library;
#define ROW(name, ...)                                        \
    plan_hook(&plan, MPI_##name, NARROW, on_##name##_NARROW); \
    plan_hook(&plan, MPI_##name, WIDE, on_##name##_WIDE);
    EVERY_ROW
#undef ROW
    int error = redirect_functions(library, plan.redirections, plan.count);
    plan.library = NULL;
    if (error)
        log_warn("some or all of MPI's calls give no zones, since their references cannot be changed: %s",
                 error_text(error));
}
