#include "core/control.h"

#include "core/files.h"
#include "core/format.h"
#include "core/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ANY_PROCESS 0

struct job_identity job_identity_here(int64_t run_start_ns)
{
    char boot_id[40];
    clock_read_boot_id(boot_id, sizeof boot_id);
    return (struct job_identity){run_start_ns, checksum(boot_id, strlen(boot_id))};
}

static int open_inside(int parent, const char *folder, int flags)
{
    int directory = openat(parent, folder, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (directory < 0)
        return -errno;
    int fd = openat(directory, CONTROL_FILE, flags | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    if (fd < 0)
        fd = -errno;
    close(directory);
    return fd;
}

struct control *control_open(const char *folder, int64_t run_start_ns)
{
    int fd = open_inside(AT_FDCWD, folder, O_RDWR | O_CREAT);
    int error = fd < 0 ? fd : file_reserve(fd, 0, sizeof(struct control));
    struct control *control = error ? NULL : pages_map(fd, 0, sizeof *control);
    error = error ? -error : errno;
    if (fd >= 0)
        close(fd);
    if (control && run_start_ns && !control->job.run_start_ns)
        control->job = job_identity_here(run_start_ns);
    errno = error;
    return control;
}

void control_close(struct control *control)
{
    if (control)
        munmap(control, sizeof *control);
}

static bool is_of_job(int parent, const char *name, struct job_identity job)
{
    int fd = text_ends_with(name, RECORDING_ENDING) ? open_inside(parent, name, O_RDONLY) : -1;
    if (fd < 0)
        return false;
    struct stat status;
    struct job_identity found;
    bool is_ours = fstat(fd, &status) == 0 && (status.st_uid == geteuid() || !geteuid()) &&
                   file_read_at(fd, &found, sizeof found, 0) == sizeof found && memcmp(&found, &job, sizeof job) == 0;
    close(fd);
    return is_ours;
}

struct job_visit {
    struct job_identity job;
    bool (*visit)(int parent, const char *name, void *context);
    void *context;
};

static bool visit_if_of_job(int parent, const char *name, void *state)
{
    const struct job_visit *wanted = state;
    return !is_of_job(parent, name, wanted->job) || wanted->visit(parent, name, wanted->context);
}

void control_visit_job(const char *path, struct job_identity job,
                       bool (*visit)(int parent, const char *name, void *context), void *context)
{
    int directory = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory < 0)
        return;
    int parent = openat(directory, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    close(directory);
    if (parent < 0)
        return;
    directory_visit(parent, visit_if_of_job, &(struct job_visit){job, visit, context});
    close(parent);
}

/* A slot counts only while it has a time; load_edge() acquires it. */
static void store_edge(struct window_edge *slot, struct window_edge edge)
{
    __atomic_store_n(&slot->ns, 0, __ATOMIC_SEQ_CST);
    __atomic_store_n(&slot->pid, edge.pid, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->opens, edge.opens, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->any_is_open, edge.any_is_open, __ATOMIC_RELAXED);
    __atomic_store_n(&slot->ns, edge.ns, __ATOMIC_RELEASE);
}

static struct window_edge load_edge(const struct window_edge *slot)
{
    struct window_edge edge = {.ns = __atomic_load_n(&slot->ns, __ATOMIC_ACQUIRE)};
    edge.pid = __atomic_load_n(&slot->pid, __ATOMIC_RELAXED);
    edge.opens = __atomic_load_n(&slot->opens, __ATOMIC_RELAXED);
    edge.any_is_open = __atomic_load_n(&slot->any_is_open, __ATOMIC_RELAXED);
    return edge;
}

static size_t orders_kept(const struct control *control)
{
    uint64_t count = __atomic_load_n(&control->order_count, __ATOMIC_ACQUIRE);
    return MIN(count, COUNT_OF(control->orders));
}

static size_t edges_kept(const struct control *control)
{
    uint64_t count = __atomic_load_n(&control->edge_count, __ATOMIC_ACQUIRE);
    return MIN(count, COUNT_OF(control->edges));
}

static struct window_edge last_until(const struct window_edge *slots, size_t count, uint32_t pid, int64_t ns)
{
    struct window_edge last = {0};
    for (size_t index = 0; index < count; index++) {
        struct window_edge edge = load_edge(&slots[index]);
        if (edge.ns > last.ns && edge.ns <= ns && (pid == ANY_PROCESS || edge.pid == pid))
            last = edge;
    }
    return last;
}

void control_add_order(struct control *control, int64_t ns, bool opens)
{
    struct window_edge *slot = &control->orders[control->order_count % COUNT_OF(control->orders)];
    store_edge(slot, (struct window_edge){.ns = ns, .opens = opens});
    __atomic_add_fetch(&control->order_count, 1, __ATOMIC_RELEASE);
}

struct window_edge control_order_after(const struct control *control, int64_t ns)
{
    struct window_edge first = {0};
    for (size_t index = orders_kept(control); index--;) {
        struct window_edge order = load_edge(&control->orders[index]);
        if (order.ns > ns && (!first.ns || order.ns < first.ns))
            first = order;
    }
    return first;
}

struct window_edge control_order_until(const struct control *control, int64_t ns)
{
    return last_until(control->orders, orders_kept(control), ANY_PROCESS, ns);
}

void control_add_edge(struct control *control, int64_t ns, bool opens)
{
    uint64_t open_count = __atomic_add_fetch(&control->open_processes, opens ? 1 : -1, __ATOMIC_ACQ_REL);
    uint64_t index = __atomic_fetch_add(&control->edge_count, 1, __ATOMIC_ACQ_REL);
    store_edge(&control->edges[index % COUNT_OF(control->edges)],
               (struct window_edge){ns, getpid(), opens, open_count != 0});
}

struct window_edge control_edge_until(const struct control *control, int64_t ns)
{
    return last_until(control->edges, edges_kept(control), ANY_PROCESS, ns);
}

struct timed_window timed_window_of_run(int64_t run_start_ns)
{
    struct clock_sample origin = clock_origin();
    int64_t delay_ns = setting_number(SETTING_DELAY), duration_ns = setting_number(SETTING_DURATION);
    int64_t from_ns = origin.monotonic_ns - (origin.realtime_ns - run_start_ns) + delay_ns;
    return (struct timed_window){delay_ns ? from_ns : 0, duration_ns ? from_ns + duration_ns : 0};
}

bool control_window_is_open(const struct control *control, pid_t pid, int64_t ns)
{
    struct timed_window timed = timed_window_of_run(control->job.run_start_ns);
    if (ns < timed.from_ns || (timed.until_ns && ns >= timed.until_ns))
        return false;
    size_t count = edges_kept(control);
    bool has_own_window = last_until(control->edges, count, pid, INT64_MAX).ns;
    struct window_edge edge = last_until(control->edges, count, has_own_window ? pid : ANY_PROCESS, ns);
    struct window_edge order = control_order_until(control, ns);
    if (edge.ns > order.ns)
        return has_own_window ? edge.opens : edge.any_is_open;
    return order.ns ? order.opens : setting_number(SETTING_CAPTURE) == CAPTURE_ALL;
}
