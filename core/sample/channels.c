#include "core/sample/channels.h"

#include "core/clock.h"
#include "core/sample/descriptors.h"
#include "core/stacks/remote.h"

#include <poll.h>
#include <string.h>

#define MOST_DESCRIPTORS 256 /* of one set */
#define LARGE_SET 16
#define REST_PER_DESCRIPTOR_NS (NS_PER_MS / 2)
#define MOST_NESTED_EPOLLS 2

struct reading {
    struct sockets *sockets;
    pid_t tid;
    struct wait_target *target;
    int count, depth;
    bool has_listener, has_request, has_other_socket;
};

void channels_add(struct wait_target *target, uint64_t key)
{
    target->kind = TARGET_CHANNEL;
    for (size_t index = 0; index < target->channel_count; index++) {
        if (target->channels[index] == key)
            return;
    }
    if (target->channel_count == TARGET_MAX_CHANNELS)
        target->channels[0] = channel_key(KEY_ANYONE, 0);
    else
        target->channels[target->channel_count++] = key;
}

static void add_epoll(struct reading *reading, int fd);

// NOLINTNEXTLINE(misc-no-recursion): to a fixed depth
static void add_descriptor(struct reading *reading, int fd, bool reads, bool writes)
{
    if (fd < 0 || ++reading->count > MOST_DESCRIPTORS)
        return;
    bool is_epoll;
    struct channel_end end = descriptor_describe(reading->sockets, reading->tid, fd, &is_epoll);
    if (is_epoll && reading->depth < MOST_NESTED_EPOLLS)
        add_epoll(reading, fd);
    if (end.is_socket)
        reading->target->kind = TARGET_CHANNEL;
    reading->has_listener |= end.is_listening;
    *(end.is_accepted && reads ? &reading->has_request : &reading->has_other_socket) |= end.is_socket;
    for (const uint64_t *key = end.needs; key < end.needs + COUNT_OF(end.needs); key++) {
        enum key_kind kind = channel_key_kind(*key);
        /* A FIFO may be open both ways. */
        bool is_other_way =
            end.needs[0] && end.needs[1] && ((kind == KEY_READ_END && !writes) || (kind == KEY_WRITE_END && !reads));
        if (*key && !is_other_way)
            channels_add(reading->target, kind == KEY_CHILD_OF ? channel_key(kind, reading->target->pid) : *key);
    }
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_epoll(struct reading *reading, int fd)
{
    char text[MOST_DESCRIPTORS * 96];
    descriptor_read_info(reading->tid, fd, text, sizeof text);
    reading->depth++;
    for (char *next = text; (next = strstr(next, "tfd:"));) {
        int member = (int)strtol(next + strlen("tfd:"), &next, 10);
        if (!(next = strchr(next, ':')))
            break;
        unsigned long events = strtoul(next + 1, &next, 16);
        add_descriptor(reading, member, events & POLLIN, events & POLLOUT);
    }
    reading->depth--;
}

static void add_poll(struct reading *reading, const uint64_t *arguments)
{
    struct pollfd list[MOST_DESCRIPTORS];
    size_t count = MIN((uint32_t)arguments[1], COUNT_OF(list));
    if (!count || remote_read_once(reading->tid, arguments[0], list, count * sizeof *list))
        return;
    for (const struct pollfd *item = list; item < list + count; item++)
        add_descriptor(reading, item->fd, item->events & POLLIN, item->events & POLLOUT);
}

static void add_select(struct reading *reading, const uint64_t *arguments)
{
    uint8_t sets[3][512] = {0};
    size_t count = MIN((uint32_t)arguments[0], 8 * sizeof *sets);
    for (size_t set = 0; count && set < COUNT_OF(sets); set++) {
        if (arguments[1 + set])
            remote_read_once(reading->tid, arguments[1 + set], sets[set], howmany(count, 8));
    }
    for (size_t fd = 0; fd < count; fd++) {
        if (isset(sets[0], fd) || isset(sets[1], fd) || isset(sets[2], fd))
            add_descriptor(reading, (int)fd, isset(sets[0], fd), isset(sets[1], fd));
    }
}

void channels_read(struct channel_table *table, pid_t tid, const struct task_call *call, enum descriptor_list list,
                   struct wait_target *target)
{
    struct large_set *set = &table->large_sets[tid % COUNT_OF(table->large_sets)];
    uint64_t place = call->pc ^ call->sp ^ call->arguments[0] << 32;
    if (set->tid == tid && set->place == place && target->seen_ns < set->expiry_ns) {
        int64_t seen_ns = target->seen_ns;
        *target = set->target;
        target->seen_ns = seen_ns;
        return;
    }
    struct reading reading = {&table->holders.sockets, tid, .target = target};
    if (list == LIST_POLL)
        add_poll(&reading, call->arguments);
    else if (list == LIST_SELECT)
        add_select(&reading, call->arguments);
    else
        add_descriptor(&reading, (int)call->arguments[0], list == LIST_READ, list == LIST_WRITE);
    target->is_serving = reading.has_listener || (reading.has_request && !reading.has_other_socket);
    holders_search(&table->holders, target, tid);
    if (reading.count > LARGE_SET)
        *set = (struct large_set){tid, place, target->seen_ns + reading.count * REST_PER_DESCRIPTOR_NS, *target};
}
