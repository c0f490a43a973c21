/* Nothing lists the greenlets, so they are reached through libev's tables:
 *
 *     the hub's loop -> libev's loop -> a watcher -> its callback's Waiter -> the greenlet -> its innermost frame
 *
 * Where these lie depends on how each library was built. Such places are searched for, and known by the type of the
 * object that they lead to. */
#include "core/stacks/greenlets.h"

#include "core/meanings.h"

#include <string.h>

#define MOST_CALLS 128
#define HUB_LOCALS 4
#define ENTRIES_PER_LOOK 64 /* of each table */
#define LARGEST_TABLE (1 << 20)

enum {
    LOOP_BYTES = 256,
    LIBEV_LOOP_BYTES = 1024,
    HEAP_FIRST = 3,
    READ_AND_WRITE = 3,
    WATCHER_LEAST_HEAD = 40, /* libev's part lies at the end of the object */
    WATCHER_MOST_HEAD = 104,
    WATCHER_CALLBACK = 24,
    METHOD_SELF = 24,
    WAITER_GREENLET = 32,
    GREENLET_STATE = 32,
    GREENLET_STATE_BYTES = 192,
    FRAME_OBJECT_FRAME = 24,
};

static bool may_be_address(uint64_t word)
{
    return word >= MIB && word >> 48 == 0 && word % 8 == 0;
}

/* It begins with the time of day. */
static bool is_libev_loop(const struct python *python, uint64_t address)
{
    double seconds;
    return may_be_address(address) && python->read(python->context, address, &seconds, sizeof seconds) &&
           seconds > 1e9 && seconds < 1e10;
}

static uint64_t find_libev_loop(const struct python *python, uint64_t hub_frame)
{
    for (int index = 0; index < HUB_LOCALS; index++) {
        uint64_t loop = python_frame_local(python, hub_frame, index);
        bool is_loop = python_is_a(python, loop, "gevent.libev.corecext.loop");
        for (int64_t offset = 0; is_loop && offset < LOOP_BYTES; offset += 8) {
            if (is_libev_loop(python, python_field(python, loop, offset)))
                return python_field(python, loop, offset);
        }
    }
    return 0;
}

/* An entry of the timers' heap is a time and a watcher. One of the descriptors' table is a watcher and its events. */
static uint64_t watcher_in(const struct python *python, uint64_t address)
{
    union {
        uint64_t words[2];
        double seconds;
    } entry;
    if (!python->read(python->context, address, &entry, sizeof entry))
        return 0;
    uint8_t events = entry.words[1];
    uint64_t watcher = entry.seconds > 1e-3 && entry.seconds < 1e10 ? entry.words[1]
                       : events && events <= READ_AND_WRITE         ? entry.words[0]
                                                                    : 0;
    return may_be_address(watcher) ? watcher : 0;
}

/* A table is an address followed by its room, and for the heap by its count. Of a large one, a random part is taken. */
static void list_watchers(struct event_loop *loop, const struct python *python, uint64_t most)
{
    loop->tasks.count = 0;
    for (int64_t offset = 0; offset < LIBEV_LOOP_BYTES; offset += 8) {
        uint64_t table = python_word(python, loop->address, offset),
                 sizes = python_word(python, loop->address, offset + 8);
        uint64_t room = (uint32_t)sizes, count = sizes >> 32 ? MIN((sizes >> 32) + HEAP_FIRST, room) : room;
        if (!may_be_address(table) || room > LARGEST_TABLE)
            continue;
        uint64_t first = event_loop_random(loop, count), listed = MIN(count, most);
        for (uint64_t index = 0; index < listed; index++) {
            uint64_t watcher = watcher_in(python, table + (first + index) % count * 16);
            if (watcher)
                *array_push(&loop->tasks) = watcher;
        }
        loop->credit -= (int64_t)(listed / ENTRIES_PER_LOOK / 2);
    }
}

/* The innermost frame of the greenlet that the watcher will wake, or 0. */
static uint64_t find_frame(const struct python *python, uint64_t watcher, enum awaited *awaited)
{
    uint64_t waiter = 0;
    for (int64_t head = WATCHER_LEAST_HEAD; !waiter && head <= WATCHER_MOST_HEAD; head += 8) {
        struct python_name type = python_type_name(python, watcher - head);
        *awaited = strcmp(type.text, "gevent.libev.corecext.timer") == 0 ? AWAITED_TIMER : AWAITED_NOTHING;
        if (*awaited || strcmp(type.text, "gevent.libev.corecext.io") == 0)
            waiter = python_field(python, python_field(python, watcher - head, WATCHER_CALLBACK), METHOD_SELF);
    }
    if (!name_means(python_type_name(python, waiter).text, MEANS_GEVENT_WAITER))
        return 0;
    uint64_t state = python_field(python, python_field(python, waiter, WAITER_GREENLET), GREENLET_STATE);
    for (int64_t offset = 0; offset < GREENLET_STATE_BYTES; offset += 8) {
        uint64_t frame = python_word(python, state, offset);
        if (may_be_address(frame) && python_is_a(python, frame, "frame"))
            return python->layout.minor < 11 ? frame : python_field(python, frame, FRAME_OBJECT_FRAME);
    }
    return 0;
}

/* Outermost first. Gives none unless some are the program's own. */
static size_t read_calls(const struct python_reader *reader, uint64_t frame, struct call *calls)
{
    struct python_frame frames[MOST_CALLS];
    bool is_whole, is_own = false;
    size_t count = python_walk_from(reader->objects->python, frame, frames, MOST_CALLS, &is_whole);
    for (size_t index = 0; index < count; index++) {
        struct call *call = &calls[count - 1 - index];
        frames[index].is_entry = false; /* its native frames are not on the stack */
        if (!python_names_describe(reader->names, reader->objects->python, reader->functions, &frames[index],
                                   CODE_HAS_MOVED, reader->now_ns, call))
            return 0;
        is_own = is_own || !name_means(call->function->file, MEANS_PYTHON_LIBRARY);
    }
    return is_own ? count : 0;
}

void greenlets_add_waiter(struct event_loop *loop, const struct python_reader *reader, struct python_stack *stack)
{
    const struct python *python = reader->objects->python;
    if (stack->count != 1 || !name_means(stack->calls[0].function->file, MEANS_GEVENT_HUB))
        return;
    if (!is_libev_loop(python, loop->address))
        loop->address = find_libev_loop(python, stack->frames[0].address);
    if (!loop->address)
        return;
    int64_t looks = event_loop_earn_looks(loop, reader->now_ns);
    list_watchers(loop, python, (uint64_t)looks * ENTRIES_PER_LOOK);
    struct call calls[MOST_CALLS];
    for (size_t index = 0, count = 0; !count && index < MIN(loop->tasks.count, (size_t)looks);
         index++, loop->credit--) {
        enum awaited awaited;
        uint64_t frame = find_frame(python, event_loop_draw_task(loop, index), &awaited);
        if ((count = read_calls(reader, frame, calls)))
            event_loop_add_calls(stack, calls, count, awaited);
    }
}
