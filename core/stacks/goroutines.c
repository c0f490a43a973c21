/* The layouts are those of g and timer in Go's runtime/runtime2.go and time.go. Only the start of a g is the same in
 * all releases, and a stripped program has no symbols, so the rest is found by what points to what. */
#include "core/stacks/goroutines.h"

#include "core/clock.h"
#include "core/meanings.h"
#include "core/stacks/instructions.h"

#include <string.h>

#define MOST_GOROUTINES 256 /* at one look */
#define FEW_GOROUTINES 32   /* past these, any sleeper that fits the limit will do */
#define LONGEST_LOOK_NS (5 * NS_PER_MS)
#define MOST_CODE_BYTES (32 * KIB) /* searched for calls, for one stack */
#define NEAR_FRAMES 6
#define OUTER_FRAMES 4 /* in which a goroutine reports back */
#define MOST_STARTS 4096
#define SLEEP_FRAMES 2 /* runtime.gopark and time.Sleep */
/* A long sleep beside work or the network is likely a time limit, which never runs out. */
#define LONGEST_RACED_NS (100 * NS_PER_MS)
#define MOST_SEARCHES 3
#define SEARCHED_BYTES (256 * KIB) /* the linker puts small variables first */
#define LOOKING_SHARE 20           /* one part in, of the sampling thread's time */
#define SAVED_UP_NS (200 * NS_PER_MS)
#define ROUNDING_NS (2 * NS_PER_MS) /* the poller's limit is in whole milliseconds */

/* In words */
enum { G_STACK_LOW, G_STACK_HIGH, G_THREAD = 6, G_SP, G_PC, G_SELF, G_FIRST_TIMER = 24, G_WORDS = 56 };
enum { TIMER_FIRST_OWNER = 5, TIMER_WORDS = 9, DUE_BEFORE_OWNER = 4, PERIOD_BEFORE_OWNER = 3 };
enum { QUEUE_PLACE_WORDS = 13, CHANNEL_ROOM = 1, CHANNEL_TIMER = 4 };

struct look {
    struct goroutines *known;
    struct mappings *mappings;
    struct remote *remote;
    struct module *module;
    uint64_t bias;
};

static const char *name_of(const struct native_frame *frame)
{
    return frame->module ? go_table_function_at(&frame->module->go, frame->address) : NULL;
}

static bool is_goroutine(pid_t tid, uint64_t slot)
{
    uint64_t address, g[G_SELF + 1];
    return !remote_read_once(tid, slot, &address, sizeof address) && !remote_read_once(tid, address, g, sizeof g) &&
           g[G_SELF] == address;
}

/* It is the only slice of goroutines among the program's variables. */
static uint64_t find_list(const struct look *look)
{
    pid_t tid = look->remote->tid;
    uint64_t start = look->module->go.variables + look->bias, found = 0;
    size_t count = MIN(look->module->go.variables_size, SEARCHED_BYTES) / sizeof start;
    uint64_t *words = memory_new(SEARCHED_BYTES);
    count = remote_read_once(tid, start, words, count * sizeof *words) ? 0 : count;
    for (size_t at = 0; !found && at + 2 < count; at++) {
        uint64_t items = words[at], length = words[at + 1], room = words[at + 2];
        if (items && length > 1 && length < UINT32_MAX && room >= length && room <= 4 * length &&
            is_goroutine(tid, items) && is_goroutine(tid, items + (length - 1) * sizeof items))
            found = start + at * sizeof *words;
    }
    free(words);
    return found;
}

/* When it runs out, on CLOCK_MONOTONIC; 0 unless it is a timer that runs once and has that argument. */
static int64_t due_ns_of_timer(const struct look *look, uint64_t address, uint64_t argument)
{
    uint64_t timer[TIMER_WORDS];
    bool is_read = address && remote_read(look->remote, address, timer, sizeof timer);
    for (size_t owner = TIMER_FIRST_OWNER; is_read && owner < TIMER_WORDS; owner++) {
        if (timer[owner] == argument && timer[owner - DUE_BEFORE_OWNER] && !timer[owner - PERIOD_BEFORE_OWNER])
            return (int64_t)timer[owner - DUE_BEFORE_OWNER];
    }
    return 0;
}

/* In time.Sleep, the goroutine points to a timer that wakes it. */
static int64_t due_ns_of_sleep(const struct look *look, const uint64_t *g)
{
    size_t *known_at = &look->known->timer_at;
    for (size_t at = *known_at ?: G_FIRST_TIMER; at <= (*known_at ?: G_WORDS - 1); at++) {
        int64_t due_ns = due_ns_of_timer(look, g[at], g[G_SELF]);
        if (due_ns) {
            *known_at = at;
            return due_ns;
        }
    }
    return 0;
}

/* In <-time.After(), it points to its place in the channel's queue, that to the channel, and from Go 1.23 that to its
 * timer. */
static int64_t due_ns_of_receive(const struct look *look, const uint64_t *g)
{
    size_t *known_at = &look->known->queue_place_at;
    uint64_t place[QUEUE_PLACE_WORDS], channel[CHANNEL_TIMER + 1];
    for (size_t at = *known_at ?: G_FIRST_TIMER; at <= (*known_at ?: G_WORDS - 1); at++) {
        if (!g[at] || !remote_read(look->remote, g[at], place, sizeof place) || place[0] != g[G_SELF])
            continue;
        *known_at = at;
        for (size_t index = 1; index < QUEUE_PLACE_WORDS; index++) {
            bool may_be_timers = place[index] && remote_read(look->remote, place[index], channel, sizeof channel) &&
                                 channel[CHANNEL_ROOM] == 1;
            int64_t due_ns = may_be_timers ? due_ns_of_timer(look, channel[CHANNEL_TIMER], place[index]) : 0;
            if (due_ns)
                return due_ns;
        }
    }
    return 0;
}

static bool has_function(const struct native_stack *stack, enum name_meaning meaning)
{
    for (size_t index = 0; index < MIN(stack->count, NEAR_FRAMES); index++) {
        if (name_means(name_of(&stack->frames[index]), meaning))
            return true;
    }
    return false;
}

static void unwind_parked(const struct look *look, const uint64_t *g, struct native_stack *stack)
{
    struct registers registers = {0};
    registers_set(&registers, REGISTER_SP, g[G_SP]);
    registers_set(&registers, REGISTER_PC, g[G_PC]);
    unwind(look->mappings, &(struct stack_memory){.remote = look->remote}, registers, stack);
}

/* A goroutine that only sleeps and looks around, as a monitor does, holds nobody up. One that others can wait for has
 * code on its stack that hands something over. */
static bool can_be_awaited(const struct module *module, const struct native_stack *stack, size_t first)
{
    const struct go_table *table = &module->go;
    size_t left = MOST_CODE_BYTES;
    for (size_t index = first; index < stack->count && stack->frames[index].module == module; index++) {
        uint64_t end, at = go_table_function_range(table, stack->frames[index].address, &end);
        for (; at < end && left; left--) {
            at += HAS_LINK_REGISTER ? 4 : 1;
            uint64_t target = instruction_call_target(module, at), unused;
            bool is_under_way = at == stack->frames[index].address + 1;
            if (target && !is_under_way && go_table_function_range(table, target, &unused) == target &&
                name_means(go_table_function_at(table, target), MEANS_GO_HANDOVER))
                return true;
        }
    }
    return false;
}

/* time.Sleep keeps its argument where its caller left room for it. */
static int64_t find_sleep_begin(const struct look *look, const struct native_stack *stack, int64_t due_ns)
{
    int64_t length_ns;
    uint64_t argument = stack->registers[SLEEP_FRAMES].sp + (HAS_LINK_REGISTER ? sizeof length_ns : 0);
    bool is_read =
        has_function(stack, MEANS_GO_SLEEP) && remote_read(look->remote, argument, &length_ns, sizeof length_ns);
    return is_read && length_ns > 0 && length_ns < due_ns ? due_ns - length_ns : 0;
}

static bool find_sleeper(const struct look *look, int64_t now_ns, int64_t limit_ns, struct native_stack *stack)
{
    uint64_t list[2], address, g[G_WORDS], sleeper[G_WORDS];
    if (!remote_read(look->remote, look->known->list, list, sizeof list))
        return false;
    int64_t first_ns = INT64_MAX;
    bool is_main = false, has_rival = list[1] > MOST_GOROUTINES; /* which may end the wait sooner */
    for (uint64_t index = 0; index < MIN(list[1], MOST_GOROUTINES); index++) {
        /* From both ends: the oldest do the lasting work, and the newest serve requests. */
        uint64_t at = index % 2 ? list[1] - 1 - index / 2 : index / 2;
        if (!remote_read(look->remote, list[0] + at * sizeof address, &address, sizeof address) ||
            !remote_read(look->remote, address, g, sizeof g) || g[G_SELF] != address)
            return false;
        has_rival |= g[G_THREAD] != 0;
        if (g[G_THREAD] || g[G_SP] < g[G_STACK_LOW] || g[G_SP] >= g[G_STACK_HIGH])
            continue;
        unwind_parked(look, g, stack);
        has_rival |= has_function(stack, MEANS_GO_NETWORK_WAIT) && !has_function(stack, MEANS_GO_ACCEPT);
        int64_t due_ns = !stack->is_whole                        ? 0
                         : has_function(stack, MEANS_GO_SLEEP)   ? due_ns_of_sleep(look, g)
                         : has_function(stack, MEANS_GO_RECEIVE) ? due_ns_of_receive(look, g)
                                                                 : 0;
        if (due_ns > now_ns - ROUNDING_NS && due_ns < MIN(first_ns, now_ns + limit_ns + ROUNDING_NS) &&
            (!index || can_be_awaited(look->module, stack, SLEEP_FRAMES))) {
            first_ns = due_ns;
            is_main = !index;
            memcpy(sleeper, g, sizeof g);
        }
        bool is_enough = first_ns != INT64_MAX && index >= FEW_GOROUTINES && (is_main || limit_ns <= LONGEST_RACED_NS);
        if (is_enough || clock_ns(CLOCK_MONOTONIC) - now_ns > LONGEST_LOOK_NS) {
            has_rival = true;
            break;
        }
    }
    if (first_ns == INT64_MAX || (has_rival && !is_main && limit_ns > LONGEST_RACED_NS))
        return false;
    unwind_parked(look, sleeper, stack);
    if (!stack->is_whole || stack->count <= SLEEP_FRAMES)
        return false;
    look->known->timer_due_ns = first_ns;
    look->known->timer_set_ns = find_sleep_begin(look, stack, first_ns);
    /* runtime.gopark says less than its caller. */
    memmove(stack->frames, stack->frames + 1, --stack->count * sizeof *stack->frames);
    return true;
}

bool goroutines_find_sleeper(struct goroutines *goroutines, struct mappings *mappings, struct remote *remote,
                             int64_t limit_ns, struct native_stack *stack)
{
    struct module *module = stack->count ? stack->frames[0].module : NULL;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!module || now_ns < goroutines->paid_ns || !has_function(stack, MEANS_GO_POLLER))
        return false;
    struct look look = {goroutines, mappings, remote, .module = module};
    array_each (mapping, &mappings->list)
        look.bias = mapping->module == module ? mapping->bias : look.bias;
    if (!goroutines->list && goroutines->searches < MOST_SEARCHES) {
        goroutines->searches++;
        goroutines->list = find_list(&look);
    }
    bool is_found = goroutines->list && find_sleeper(&look, now_ns, limit_ns, stack);
    goroutines->paid_ns =
        MAX(goroutines->paid_ns, now_ns - SAVED_UP_NS) + (clock_ns(CLOCK_MONOTONIC) - now_ns) * LOOKING_SHARE;
    return is_found;
}

bool goroutines_is_monitor(const struct native_stack *stack)
{
    return has_function(stack, MEANS_GO_MONITOR);
}

uint64_t goroutines_find_awaited(struct goroutines *goroutines, const struct native_stack *stack,
                                 const struct registers *registers, uint64_t earlier)
{
    const struct native_frame *root = stack->count ? &stack->frames[stack->count - 1] : NULL;
    if (!root || !registers_know(registers, REGISTER_GOROUTINE) || !name_means(name_of(root), MEANS_GO_ROOT))
        return earlier;
    size_t first = stack->count - MIN(stack->count, OUTER_FRAMES);
    uint64_t key = 0, end;
    for (size_t index = first; index < stack->count; index++)
        key = key * 1000003 + go_table_function_range(&root->module->go, stack->frames[index].address, &end);
    if (goroutines->reports_back.count >= MOST_STARTS)
        map_free(&goroutines->reports_back);
    int8_t *answer = map_add(&goroutines->reports_back, key, sizeof *answer);
    if (!*answer)
        *answer = can_be_awaited(root->module, stack, first) ? 1 : -1;
    return *answer > 0 ? registers->values[REGISTER_GOROUTINE] : 0;
}

/* Its last act was to leave its stack from the function that ends goroutines. */
bool goroutines_has_ended(struct mappings *mappings, pid_t tid, uint64_t goroutine)
{
    uint64_t g[G_SELF + 1];
    bool is_there = goroutine && !remote_read_once(tid, goroutine, g, sizeof g) && g[G_SELF] == goroutine;
    const struct mapping *code = is_there && !g[G_THREAD] ? mappings_find(mappings, g[G_PC]) : NULL;
    return code && code->module &&
           name_means(go_table_function_at(&code->module->go, g[G_PC] - code->bias), MEANS_GO_END);
}
