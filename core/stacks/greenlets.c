/* Nothing lists the greenlets, so they are reached through libev's tables:
 *
 *     the hub's loop -> libev's loop -> a watcher -> its callback's Waiter -> the greenlet -> its innermost frame
 *
 * Where these lie depends on how each library was built. Such places are searched for, and known by the type of the
 * object that they lead to. */
#include "core/stacks/greenlets.h"

#include "core/stacks/holdups.h"

#include <string.h>

#define MOST_COMPARED 16
#define VARIABLES_SEARCHED 12 /* for queues: the first locals, and a random run of the globals */
#define VALUES_SEARCHED 32    /* of a frame, for locks */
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
    TIMER_BYTES = 48,
    METHOD_SELF = 24,
    WAITER_GREENLET = 32,
    GREENLET_BYTES = 160,
    GREENLET_STATE = 32,
    GREENLET_STATE_BYTES = 192,
    FRAME_OBJECT_FRAME = 24,
    FRAME_BYTES = 1024,
    LOCK_FIRST = 16,
    LOCK_BYTES = 72,
    QUEUE_BYTES = 96,
    DEQUE_LENGTH = 16,
    DEQUE_FIRST_BLOCK = 24,
    DEQUE_FIRST_INDEX = 40,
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

/* The Waiter that the watcher will call, or 0. */
static uint64_t find_waiter(const struct python *python, uint64_t watcher, enum awaited *awaited)
{
    uint64_t waiter = 0;
    for (int64_t head = WATCHER_LEAST_HEAD; !waiter && head <= WATCHER_MOST_HEAD; head += 8) {
        struct python_name type = python_type_name(python, watcher - head);
        *awaited = strcmp(type.text, "gevent.libev.corecext.timer") == 0 ? AWAITED_TIMER : AWAITED_NOTHING;
        if (*awaited || strcmp(type.text, "gevent.libev.corecext.io") == 0)
            waiter = python_field(python, python_field(python, watcher - head, WATCHER_CALLBACK), METHOD_SELF);
    }
    return waiter;
}

/* The innermost frame of the waiter's greenlet, or 0. */
static uint64_t find_frame(const struct python *python, uint64_t waiter)
{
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

/* gevent's lock keeps its waiters in a list. An RLock has such a lock, and the standard semaphore a condition. */
static bool has_waiters(struct python_objects *objects, uint64_t lock)
{
    const struct python *python = objects->python;
    if (!may_be_address(lock) || !name_means(python_type_name(python, lock).text, MEANS_GEVENT_LOCK))
        return false;
    uint64_t waiters = python_attribute(objects, python_attribute(objects, lock, "_cond"), "_waiters");
    lock = python_attribute(objects, lock, "_block") ?: lock;
    for (int64_t offset = LOCK_FIRST; !waiters && offset < LOCK_BYTES; offset += 8)
        waiters =
            python_is_a(python, python_field(python, lock, offset), "list") ? python_field(python, lock, offset) : 0;
    return python_field(python, waiters, DEQUE_LENGTH) != 0; /* where a list has its length too */
}

/* A `with` keeps its lock's __exit__ among the frame's values: as a method, or from 3.14 as a function and then the
 * lock. From 3.11, the callee's frame follows those values. */
static int count_wanted_locks(struct python_objects *objects, uint64_t frame, uint64_t callee)
{
    const struct python *python = objects->python;
    int64_t slots = callee - frame < FRAME_BYTES ? python_frame_room(python, frame, callee) : VALUES_SEARCHED;
    int count = 0;
    bool follows_function = false;
    for (int64_t index = 0; index < MIN(slots, VALUES_SEARCHED); index++) {
        uint64_t value = python_frame_local(python, frame, index);
        struct python_name type = may_be_address(value) ? python_type_name(python, value) : (struct python_name){0};
        if (strcmp(type.text, "method") == 0)
            count += has_waiters(objects, python_field(python, value, METHOD_SELF));
        else if (follows_function && python->layout.minor >= 14)
            count += has_waiters(objects, value);
        follows_function = strstr(type.text, "function");
    }
    return count;
}

/* A Greenlet lists what to call at its end, as for a join or a pool. The main one has no such list. */
static bool is_awaited(const struct python *python, uint64_t greenlet)
{
    bool has_list = strcmp(python_type_name(python, greenlet).text, "greenlet.greenlet") != 0;
    for (int64_t offset = GREENLET_STATE; has_list && offset < GREENLET_BYTES; offset += 8) {
        uint64_t links = python_field(python, greenlet, offset);
        if (may_be_address(links) && python_is_a(python, links, "list"))
            return python_field(python, links, DEQUE_LENGTH);
    }
    return true;
}

/* False unless some of its calls are the program's own. Of a deep stack, the innermost are kept. */
static bool read_greenlet(const struct python_reader *reader, uint64_t waiter, struct task *task)
{
    const struct python *python = reader->objects->python;
    struct python_frame frames[MOST_AWAITS];
    bool is_whole;
    task->is_own = false;
    task->wanted_locks = 0;
    task->count = python_walk_from(python, find_frame(python, waiter), frames, MOST_AWAITS, &is_whole);
    for (size_t index = 0; index < task->count; index++) {
        struct call *call = &task->calls[task->count - 1 - index];
        frames[index].is_entry = false; /* its native frames are not on the stack */
        if (!python_names_describe(reader->names, python, reader->functions, &frames[index], CODE_HAS_MOVED,
                                   reader->now_ns, call))
            return false;
        bool is_own = !name_means(call->function->file, MEANS_PYTHON_LIBRARY);
        if (is_own && index)
            task->wanted_locks += count_wanted_locks(reader->objects, frames[index].address, frames[index - 1].address);
        task->is_own |= is_own;
        task->outer_frame = frames[index].address;
    }
    task->frame = task->count ? frames->address : 0;
    task->is_handler = task->count && name_means(task->calls->function->file, MEANS_GEVENT_SERVER);
    return task->is_own;
}

/* A greenlet that stands at a queue has no watcher. The queue keeps its Waiter in a deque, and a putter's has the item.
 */
static void note_queue(struct event_loop *loop, const struct python_reader *reader, uint64_t queue)
{
    const struct python *python = reader->objects->python;
    bool is_queue = may_be_address(queue) && name_means(python_type_name(python, queue).text, MEANS_GEVENT_QUEUE);
    for (int64_t offset = 0; is_queue && offset < QUEUE_BYTES; offset += 8) {
        uint64_t deque = python_field(python, queue, offset);
        if (!may_be_address(deque) || !python_is_a(python, deque, "collections.deque") ||
            !python_field(python, deque, DEQUE_LENGTH))
            continue;
        uint64_t items = python_field(python, deque, DEQUE_FIRST_BLOCK) + 8;
        uint64_t waiter = python_word(python, items + 8 * python_field(python, deque, DEQUE_FIRST_INDEX), 0);
        bool is_full = strstr(python_type_name(python, waiter).text, "ItemWaiter");
        struct task task;
        if (read_greenlet(reader, waiter, &task))
            holdups_add(loop, (struct holdup){is_full ? HELD_BY_FULL_QUEUE : HELD_BY_EMPTY_QUEUE, task.calls->function,
                                              .queue = queue});
    }
}

static void note_queues(struct event_loop *loop, const struct python_reader *reader, const struct task *task)
{
    const struct python *python = reader->objects->python;
    uint64_t globals = python_frame_globals(python, task->outer_frame), count = python_dict_length(python, globals);
    uint64_t first = event_loop_random(loop, count);
    for (int index = 0; count && index < VARIABLES_SEARCHED; index++) {
        note_queue(loop, reader, python_frame_local(python, task->outer_frame, index));
        note_queue(loop, reader, python_dict_value(python, globals, (first + index) % count));
    }
    for (size_t index = 0; index < MOST_HOLDUPS; index++)
        note_queue(loop, reader, loop->holdups[index].queue);
}

/* Of a greenlet in gevent.sleep; zeros for any other. The watcher holds the time that it is due. */
static struct timer read_timer(const struct python_reader *reader, uint64_t watcher, const struct task *task)
{
    const struct python *python = reader->objects->python;
    bool sleeps = task->awaited == AWAITED_TIMER && task->count > 1 &&
                  name_means(task->calls[task->count - 1].function->file, MEANS_GEVENT_HUB);
    int64_t delay_ns =
        sleeps ? python_read_seconds(python, python_frame_local(python, task->frame, 0), LONGEST_SLEEP_SECONDS) : 0;
    double seconds;
    for (uint64_t offset = 0;
         delay_ns && offset < TIMER_BYTES && python->read(python->context, watcher + offset, &seconds, sizeof seconds);
         offset += 8) {
        double left_ns = seconds * NS_PER_SECOND - (double)reader->now_ns;
        if (left_ns > -NS_PER_SECOND && left_ns < (double)delay_ns)
            return (struct timer){reader->now_ns + (int64_t)left_ns - delay_ns, reader->now_ns + (int64_t)left_ns};
    }
    return (struct timer){0};
}

struct choice {
    struct task task;
    struct timer timer; /* the first to be due of those like it */
    int rank;           /* the more it holds others up, the higher */
    bool is_contested;
};

/* A client's socket may lead to a handler in the same loop. */
static bool is_client_of(const struct task *client, const struct task *handler)
{
    return !client->is_handler && client->awaited != AWAITED_TIMER && handler->is_handler &&
           handler->awaited == AWAITED_TIMER;
}

/* The first in a random order stays, so that they share the time evenly, unless another holds it up. */
static void consider(struct choice *choice, const struct task *task, struct timer timer, int rank)
{
    if (!choice->task.count || (rank != choice->rank ? rank > choice->rank : is_client_of(&choice->task, task))) {
        *choice = (struct choice){*task, timer, rank, .is_contested = choice->is_contested && rank == choice->rank};
    } else if (rank == choice->rank && !is_client_of(task, &choice->task)) {
        choice->is_contested |= choice->task.awaited == AWAITED_TIMER
                                    ? !timer.set_ns || !choice->timer.set_ns || !tasks_sleep_alike(task, &choice->task)
                                    : task->awaited == AWAITED_TIMER;
        choice->timer = timer.due_ns < choice->timer.due_ns ? timer : choice->timer;
    }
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
    struct choice choice = {0};
    struct task task = {0};
    size_t index = 0, compared = 0;
    for (; compared < MOST_COMPARED && index < MIN(loop->tasks.count, (size_t)looks); index++) {
        uint64_t watcher = event_loop_draw_task(loop, index), waiter = find_waiter(python, watcher, &task.awaited);
        if (!read_greenlet(reader, waiter, &task))
            continue;
        bool is_heartbeat = task_looks_like_heartbeat(python, &task) &&
                            !is_awaited(python, python_field(python, waiter, WAITER_GREENLET));
        if (!compared++)
            note_queues(loop, reader, &task);
        consider(&choice, &task, read_timer(reader, watcher, &task),
                 task.wanted_locks + holdups_is_limit(loop, python, &task) - is_heartbeat);
    }
    loop->credit -= (int64_t)index;
    holdups_age(loop, MAX(index, loop->tasks.count / 2));
    if (!choice.task.count)
        return;
    /* A heartbeat's timer ends many waits and holds nothing up, so one counts only if nothing else is waited for. */
    if (!choice.is_contested && index == loop->tasks.count)
        stack->timer_set_ns = choice.timer.set_ns;
    event_loop_add_calls(stack, choice.task.calls, choice.task.count, choice.task.awaited);
}
