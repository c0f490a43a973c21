#include "core/sample/sampler.h"

#include "core/clock.h"
#include "core/files.h"
#include "core/log.h"
#include "core/sample/capture.h"
#include "core/sample/perf.h"
#include "core/sample/permissions.h"
#include "core/sample/polling.h"
#include "core/sample/sample_writer.h"
#include "core/sample/signal_ring.h"
#include "core/sample/touched_pages.h"
#include "core/sample/turns.h"
#include "core/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

#define PERF_HZ 499 /* not in step with anything that a program does a round number of times a second */
#define POLLING_HZ 200
#define FASTEST_POLLING_HZ 1000
#define WAITS_HZ 100
#define SAMPLER_LACKS_PROC ESRCH
#define ROUND_REST 9 /* times as long as a round of polls took */
#define TELLING_INTERVAL_NS (50 * NS_PER_MS)
#define ROUNDS_PER_ORPHAN_SEARCH 16
#define MOST_UNCHECKED_MODULES 32 /* that a process has opened, and may since have unmapped */

struct sampler {
    struct watch watch;
    struct perf perf;
    struct sample_writer *writer;
    char *folder;
    const char *counters;
    recording_retirer *retire;
    int64_t *moved_ns;
    int perf_error;
    size_t unfollowed_threads;
    bool shows_survivors, is_started, is_done;
    pid_t pid, parent;
    int64_t poll_interval_ns;
    int stop_request; /* an eventfd */
    pthread_t thread;
};

static void take_perf_record(void *context, struct perf_record *record)
{
    struct sampler *sampler = context;
    struct watch *watch = &sampler->watch;
    struct watched_process *process = watch_find(watch, record->pid), *parent = watch_find(watch, record->parent_pid);
    if (record->kind == PERF_IS_FORK && parent && record->pid != record->parent_pid) {
        if (process) /* the pid is used again */
            watch_remove(watch, process, record->ns);
        process = watch_add(watch, record->pid, parent, record->ns);
    } else if (!process) {
        return;
    } else if (record->kind == PERF_IS_SAMPLE) {
        int64_t ns = perf_sample_ns(&sampler->perf);
        capture_work(watch, process, record->tid, &record->registers, &record->stack, record->ns,
                     record->is_in_kernel ? 0 : ns, record->is_in_kernel ? ns : 0);
    } else if (record->kind == PERF_IS_FAULT) {
        touched_pages_add(watch, process, record, perf_faults_per_sample(&sampler->perf));
    } else if (record->kind == PERF_IS_LOSS) {
        capture_note_loss(watch, process, record->tid, record->ns, record->lost);
        polling_find_children(watch, process, process->pid, record->tid); /* their forks may be among the lost */
    } else if (record->kind == PERF_IS_MAPPING) {
        mappings_add(&process->mappings, record->mapping);
    } else if (record->kind == PERF_IS_EXEC) {
        watch_note_exec(watch, process, record->program, record->ns);
    }
    turns_take(watch, process, record);
}

static void drain(struct sampler *sampler)
{
    struct watch *watch = &sampler->watch;
    perf_drain(&sampler->perf, take_perf_record, sampler);
    struct watched_process **process;
    if (watch->method == METHOD_SIGNAL) {
        map_each (process, &watch->processes)
            signal_ring_drain(watch, *process);
    }
}

/* Returns false when asked to stop. Where stacks are read after their samples, we get up for each of those.
 * So we do for a page fault, to see the page before it can change hands. */
static bool rest_until(struct sampler *sampler, int64_t until_ns)
{
    __auto_type wakers = &sampler->perf.wakers;
    size_t rings = sampler->perf.rings.count,
           skipped = sampler->watch.reads_late || sampler->perf.fault_events.count ? 0 : rings;
    *array_at(wakers, rings) = (struct pollfd){.fd = sampler->stop_request, .events = POLLIN};
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (rings)
        until_ns = MIN(until_ns, sampler->watch.reads_late ? perf_next_sample_ns(&sampler->perf, now_ns)
                                                           : now_ns + sampler->perf.ring_ns / 3);
    int64_t ns = MAX(until_ns - now_ns, 0);
    ppoll(wakers->items + skipped, rings + 1 - skipped, &(struct timespec){ns / NS_PER_SECOND, ns % NS_PER_SECOND},
          NULL);
    for (size_t index = skipped; index < rings; index++) {
        if (wakers->items[index].revents & ~POLLIN) /* its first thread has ended */
            wakers->items[index].fd = -1;
    }
    return !wakers->items[rings].revents;
}

/* Orphans become the children of a subreaper. */
static void find_orphans(struct sampler *sampler)
{
    struct watched_process *first = watch_find(&sampler->watch, sampler->pid);
    if (first && sampler->parent && (sampler->watch.method == METHOD_SIGNAL || sampler->watch.method == METHOD_POLLING))
        polling_find_children(&sampler->watch, first, sampler->parent, sampler->parent);
}

/* An open file keeps its room on the disk, and its symbols their memory. */
static void close_unused_modules(struct watch *watch, int64_t now_ns)
{
    bool keeps_deleted = modules_sweep(&watch->modules, now_ns, &watch->batch.unused_modules);
    struct watched_process **slot;
    map_each (slot, &watch->processes) {
        struct mappings *mappings = &(*slot)->mappings;
        int64_t deleted_ns = 0;
        for (size_t index = 0; keeps_deleted && index < mappings->list.count; index++) {
            const struct module *module = mappings->list.items[index].module;
            deleted_ns = MAX(deleted_ns, module ? module->deleted_ns : 0);
        }
        /* One that stays mapped, as after an upgrade, is asked about less often. */
        if ((deleted_ns || mappings->opened >= MOST_UNCHECKED_MODULES) &&
            capture_refresh_mappings(*slot, now_ns, !deleted_ns || now_ns - deleted_ns < NS_PER_SECOND))
            mappings_drop_unlisted(mappings);
    }
}

static void remove_all(struct watch *watch, bool shows_survivors)
{
    struct watched_process **slot;
    while ((slot = map_next(&watch->processes, NULL))) {
        struct task_status status;
        if (shows_survivors && !(*slot)->has_ended && task_read_status(&(*slot)->leader, &status) &&
            status.state != 'Z')
            watch_tell_fact(watch, *slot, FACT_SAMPLING, SAMPLING_WAS_STOPPED, text_copy("running"));
        watch_remove(watch, *slot, clock_ns(CLOCK_MONOTONIC));
    }
}

struct found_thread {
    pid_t tid;
    int64_t business; /* its time on the CPU, and above all whether it runs now */
};

static struct found_thread find_thread(pid_t pid, pid_t tid)
{
    struct task task = {.pid = pid, .tid = tid};
    struct task_status status = {0};
    task_read_status(&task, &status);
    task_close(&task);
    return (struct found_thread){tid, status.user_ns + status.kernel_ns + (status.state == 'R' ? INT64_MAX / 2 : 0)};
}

static int compare_business(const void *left, const void *right)
{
    return COMPARE(((const struct found_thread *)right)->business, ((const struct found_thread *)left)->business);
}

/* Threads and children are listed before any is followed, or those that they start meanwhile would count twice. */
static void attach(struct sampler *sampler, struct watched_process *first)
{
    struct watch *watch = &sampler->watch;
    pid_list pids = {0}, tids = {0};
    ARRAY(struct found_thread) threads = {0};
    first->was_found = true;
    *array_push(&pids) = first->pid;
    for (size_t index = 0; index < pids.count; index++) {
        struct watched_process *process = watch_find(watch, pids.items[index]);
        if (!process)
            continue;
        process->is_forked = false;
        tids.count = 0;
        procfs_list_threads(process->pid, &tids);
        array_each (tid, &tids) {
            *array_push(&threads) = find_thread(process->pid, *tid);
            procfs_list_children(process->pid, *tid, &pids);
            polling_find_children(watch, process, process->pid, *tid);
        }
    }
    /* Each takes a descriptor for every CPU, so there may not be enough for all. */
    array_sort(&threads, compare_business);
    for (size_t index = 0; watch->method == METHOD_PERF && index < threads.count; index++) {
        int error = perf_follow(&sampler->perf, threads.items[index].tid, false);
        sampler->perf_error = sampler->perf.rings.count ? 0 : error;
        sampler->unfollowed_threads += error == EMFILE;
    }
    struct watched_process **process;
    map_each (process, &watch->processes) {
        mappings_clear(&(*process)->mappings);
        mappings_read(&(*process)->mappings);
    }
    array_free(&pids);
    array_free(&tids);
    array_free(&threads);
}

/* A child that was started between the listing and the following has no events. Any other has its fork in a ring. */
static void attach_latecomers(struct sampler *sampler)
{
    struct watch *watch = &sampler->watch;
    pid_list tids = {0}, children = {0}, parents = {0};
    struct watched_process **slot;
    map_each (slot, &watch->processes) {
        tids.count = 0;
        procfs_list_threads((*slot)->pid, &tids);
        array_each (tid, &tids)
            procfs_list_children((*slot)->pid, *tid, &children);
        while (parents.count < children.count)
            *array_push(&parents) = (*slot)->pid;
    }
    clock_sleep(NS_PER_MS); /* the kernel lists a child just before it tells of it */
    drain(sampler);
    for (size_t index = 0; index < children.count; index++) {
        struct watched_process *parent = watch_find(watch, parents.items[index]);
        struct watched_process *child = parent ? polling_add_child(watch, parent, children.items[index]) : NULL;
        if (child)
            attach(sampler, child);
    }
    array_free(&tids);
    array_free(&children);
    array_free(&parents);
}

static void *sample(void *context)
{
    struct sampler *sampler = context;
    struct watch *watch = &sampler->watch;
    int64_t round_due_ns = 0, look_due_ns = 0, told_ns = 0;
    unsigned seed = 1;
    if (!sampler->parent && watch->method == METHOD_PERF)
        attach_latecomers(sampler);
    for (uint64_t round = 0; watch->processes.count && rest_until(sampler, MIN(round_due_ns, look_due_ns));) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        drain(sampler);
        look_due_ns = began_ns + turns_catch_up(watch, began_ns);
        if (began_ns < round_due_ns)
            continue;
        int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        watch->batch.settled_ns = began_ns - (watch->turns.perf ? TURN_DELAY_NS : NS_PER_MS);
        polling_go_round(watch, round++);
        if (round % ROUNDS_PER_ORPHAN_SEARCH == 0)
            find_orphans(sampler);
        if (began_ns - told_ns >= TELLING_INTERVAL_NS) {
            close_unused_modules(watch, began_ns);
            sample_writer_tell(sampler->writer, &watch->batch);
            told_ns = began_ns;
        }
        /* Uneven, so as not to keep step with the program. */
        int64_t interval_ns = MAX(sampler->poll_interval_ns, ROUND_REST * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns));
        round_due_ns = began_ns + MIN(interval_ns, 20 * sampler->poll_interval_ns) * (75 + rand_r(&seed) % 51) / 100;
    }
    drain(sampler);
    turns_catch_up(watch, clock_ns(CLOCK_MONOTONIC));
    polling_go_round(watch, 0);
    remove_all(watch, sampler->shows_survivors);
    sample_writer_tell(sampler->writer, &watch->batch);
    __atomic_store_n(&sampler->is_done, true, __ATOMIC_RELEASE);
    return NULL;
}

/* Where memory runs out, the kernel would otherwise kill the largest process, which is the program. A core would hold
 * the program's data, and replace the program's own. */
void sampler_become_dispensable(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (fd >= 0) {
        file_write(fd, "1000", strlen("1000"));
        close(fd);
    }
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
}

struct sampler *sampler_new(const struct sampler_options *options)
{
    int64_t choice = setting_number(SETTING_SAMPLE);
    const char *counters = setting_is_set(SETTING_COUNTERS) ? setting_text(SETTING_COUNTERS)
                           : options->parent                ? "device"
                                                            : "off";
    if (choice == SAMPLE_OFF && strcmp(counters, "off") == 0)
        return NULL;
    sampler_become_dispensable();
    procfs_raise_file_limit();
    if (!clock_origin().tick)
        clock_init();
    struct sampler *sampler = memory_new(sizeof *sampler);
    sampler->folder = text_copy(options->folder);
    sampler->shows_survivors = options->shows_survivors;
    sampler->parent = options->parent;
    sampler->watch.control = options->run_start_ns ? control_open(options->folder, options->run_start_ns) : NULL;
    sampler->watch.meets_hosts = options->run_start_ns;
    sampler->perf.wants_faults = sampler->watch.follows_memory = setting_number(SETTING_MEMORY) != MEMORY_OFF;
    sampler->moved_ns = options->moved_ns;
    sampler->counters = counters;
    sampler->retire = options->retire;
    sampler->watch.method = choice == SAMPLE_OFF ? METHOD_NONE : choice == SAMPLE_SIGNAL ? METHOD_SIGNAL : METHOD_PERF;
    sampler->perf.period_ns = NS_PER_SECOND / (choice > SAMPLE_SIGNAL ? choice : PERF_HZ);
    if (options->parent && sampler->watch.method == METHOD_PERF)
        sampler->perf_error = perf_follow(&sampler->perf, options->parent, true);
    return sampler;
}

static struct sample_writer_options choose_method(struct sampler *sampler)
{
    struct watch *watch = &sampler->watch;
    int64_t choice = setting_number(SETTING_SAMPLE), hz = NS_PER_SECOND / sampler->perf.period_ns;
    struct sample_writer_options options = {sampler->folder, sampler->counters, watch->control,
                                            sampler->retire, sampler->moved_ns, .method = SAMPLED_BY_PERF};
    if (watch->method == METHOD_NONE) {
        options.method = "counters";
        sampler->poll_interval_ns = 2 * TELLING_INTERVAL_NS;
        return options;
    }
    if (watch->method == METHOD_SIGNAL) {
        hz = SAMPLE_SIGNAL_HZ;
        options.method = SAMPLED_BY_SIGNAL;
    } else if (sampler->perf_error) {
        watch->method = METHOD_POLLING;
        hz = choice > SAMPLE_SIGNAL ? MIN(choice, FASTEST_POLLING_HZ) : POLLING_HZ;
        options.method = SAMPLED_BY_POLLING;
        options.note = text_format("Perf events are refused here (%s), so time on the CPU has no native stacks. For "
                                   "those, use zprof run --sample signal.",
                                   permissions_why_perf_is_refused(sampler->perf_error));
    } else if (sampler->unfollowed_threads) {
        options.note = text_format("The %zu least busy threads have no native stacks on the CPU: %s.",
                                   sampler->unfollowed_threads, permissions_why_perf_is_refused(EMFILE));
    }
    options.hz = (int)hz;
    watch->period_ns = watch->method == METHOD_PERF ? sampler->perf.period_ns : NS_PER_SECOND / hz;
    watch->sees_kernel = watch->method == METHOD_SIGNAL || (watch->method == METHOD_PERF && sampler->perf.sees_kernel);
    sampler->poll_interval_ns = watch->method == METHOD_PERF ? NS_PER_SECOND / MIN(hz, WAITS_HZ) : watch->period_ns;
    return options;
}

int sampler_start(struct sampler *sampler, pid_t pid)
{
    if (!sampler)
        return 0;
    if (!procfs_is_ours())
        return SAMPLER_LACKS_PROC;
    sampler->pid = pid;
    struct watch *watch = &sampler->watch;
    struct watched_process *first = watch_add(watch, pid, NULL, clock_ns(CLOCK_MONOTONIC));
    struct task_status status = {.name = "process"};
    task_read_status(&first->leader, &status);
    watch_name_program(watch, first, status.name);
    if (!sampler->parent && watch->method != METHOD_NONE)
        attach(sampler, first);

    turns_start(watch, &sampler->perf);
    sigset_t all, mask;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    sampler->writer = sample_writer_start(choose_method(sampler));
    sampler->stop_request = eventfd(0, EFD_CLOEXEC);
    int error = !sampler->writer            ? EAGAIN
                : sampler->stop_request < 0 ? errno
                                            : pthread_create(&sampler->thread, NULL, sample, sampler);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    sampler->is_started = !error;
    return error;
}

bool sampler_is_done(const struct sampler *sampler)
{
    return !sampler || !sampler->is_started || __atomic_load_n(&sampler->is_done, __ATOMIC_ACQUIRE);
}

int sampler_stop(struct sampler *sampler, bool was_killed)
{
    if (!sampler)
        return 0;
    struct watch *watch = &sampler->watch;
    if (sampler->is_started) {
        eventfd_write(sampler->stop_request, 1);
        pthread_join(sampler->thread, NULL);
    }
    perf_close(&sampler->perf);
    int error = sampler->writer ? sample_writer_stop(sampler->writer, was_killed) : 0;
    if (sampler->stop_request > 0)
        close(sampler->stop_request);
    if (watch->control)
        control_close(watch->control);
    turns_free(&watch->turns);
    map_free(&watch->processes);
    array_free(&watch->batch.notices);
    array_free(&watch->batch.samples);
    modules_free(&watch->modules);
    array_free(&watch->batch.unused_modules);
    function_table_free(&watch->functions);
    free(sampler->folder);
    free(sampler);
    return error;
}

const char *sampler_error_text(int error)
{
    return error == SAMPLER_LACKS_PROC ? "/proc is missing, or is that of another PID namespace" : error_text(error);
}
