#include "scripts/cli/sample/sampler.h"

#include "core/clock.h"
#include "core/log.h"
#include "core/settings.h"
#include "scripts/cli/sample/look.h"
#include "scripts/cli/sample/perf.h"
#include "scripts/cli/sample/permissions.h"
#include "scripts/cli/sample/polling.h"
#include "scripts/cli/sample/scribe.h"
#include "scripts/cli/sample/signal_ring.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define PERF_HZ 499 /* not in step with anything that a program does a round number of times a second */
#define POLLING_HZ 200
#define FASTEST_POLLING_HZ 1000
#define WAITS_HZ 100
#define ROUND_REST 9 /* times as long as a round of polls took */
#define TELLING_INTERVAL_NS (50 * NS_PER_MS)
#define ROUNDS_PER_ORPHAN_SEARCH 16

struct sampler {
    struct watch watch;
    struct perf perf;
    struct scribe *scribe;
    char *folder;
    const char *counters;
    int perf_error;
    size_t unfollowed_threads;
    bool is_for_child, shows_survivors, is_started, is_done;
    pid_t pid, parent_tid;
    int64_t poll_interval_ns;
    int stop_request; /* an eventfd */
    pthread_t thread;
};

static void take_perf_record(void *context, struct perf_record *record)
{
    struct watch *watch = context;
    struct watched_process *process = watch_find(watch, record->pid), *parent = watch_find(watch, record->parent_pid);
    if (record->kind == PERF_IS_FORK && parent) {
        if (process) /* the pid is used again */
            watch_remove(watch, process, record->ns);
        watch_add(watch, record->pid, parent, record->ns);
    } else if (!process) {
        return;
    } else if (record->kind == PERF_IS_SAMPLE) {
        look_at_work(watch, process, record->tid, &record->registers, &record->stack, record->ns,
                     record->is_in_kernel ? 0 : watch->period_ns, record->is_in_kernel ? watch->period_ns : 0);
    } else if (record->kind == PERF_IS_LOSS) {
        look_note_loss(watch, process, record->tid, record->ns, record->lost);
        polling_find_children(watch, process, process->pid, record->tid); /* their forks may be among the lost */
    } else if (record->kind == PERF_IS_MAPPING) {
        mappings_add(&process->mappings, record->mapping);
    } else if (record->kind == PERF_IS_EXEC) {
        watch_note_exec(watch, process, record->program, record->ns);
    }
}

static void drain(struct sampler *sampler)
{
    struct watch *watch = &sampler->watch;
    perf_drain(&sampler->perf, take_perf_record, watch);
    struct watched_process **process;
    if (watch->method == METHOD_SIGNAL) {
        map_each (process, &watch->processes)
            signal_ring_drain(watch, *process);
    }
}

/* Returns false when asked to stop. A Python stack has to be read soon after its sample, so each one then wakes us. */
static bool rest_until(struct sampler *sampler, int64_t until_ns)
{
    __auto_type wakers = &sampler->perf.wakers;
    size_t rings = sampler->perf.rings.count, skipped = sampler->watch.has_python ? 0 : rings;
    *array_at(wakers, rings) = (struct pollfd){.fd = sampler->stop_request, .events = POLLIN};
    int64_t ns = MAX(until_ns - clock_ns(CLOCK_MONOTONIC), 0);
    if (rings && skipped)
        ns = MIN(ns, sampler->perf.ring_ns / 3);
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
    if (first && sampler->is_for_child &&
        (sampler->watch.method == METHOD_SIGNAL || sampler->watch.method == METHOD_POLLING))
        polling_find_children(&sampler->watch, first, getpid(), sampler->parent_tid);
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
        int error = perf_follow(&sampler->perf, threads.items[index].tid);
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
    int64_t round_due_ns = 0, told_ns = 0;
    unsigned seed = 1;
    if (!sampler->is_for_child && watch->method == METHOD_PERF)
        attach_latecomers(sampler);
    for (uint64_t round = 0; watch->processes.count && rest_until(sampler, round_due_ns);) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        drain(sampler);
        if (began_ns < round_due_ns)
            continue;
        int64_t cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        watch->news.settled_ns = began_ns - NS_PER_MS;
        polling_go_round(watch, round++);
        if (round % ROUNDS_PER_ORPHAN_SEARCH == 0)
            find_orphans(sampler);
        if (began_ns - told_ns >= TELLING_INTERVAL_NS) {
            scribe_tell(sampler->scribe, &watch->news);
            told_ns = began_ns;
        }
        /* Uneven, so as not to keep step with the program. */
        int64_t interval_ns = MAX(sampler->poll_interval_ns, ROUND_REST * (clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns));
        round_due_ns = began_ns + MIN(interval_ns, 20 * sampler->poll_interval_ns) * (75 + rand_r(&seed) % 51) / 100;
    }
    drain(sampler);
    polling_go_round(watch, 0);
    remove_all(watch, sampler->shows_survivors);
    scribe_tell(sampler->scribe, &watch->news);
    __atomic_store_n(&sampler->is_done, true, __ATOMIC_RELEASE);
    return NULL;
}

struct sampler *sampler_new(const struct sampler_options *options)
{
    int64_t choice = setting_number(SETTING_SAMPLE);
    const char *counters = setting_is_set(SETTING_COUNTERS) ? setting_text(SETTING_COUNTERS)
                           : options->is_for_child          ? "device"
                                                            : "off";
    if (choice == SAMPLE_OFF && strcmp(counters, "off") == 0)
        return NULL;
    if (!clock_origin().tick)
        clock_init();
    struct sampler *sampler = memory_new(sizeof *sampler);
    sampler->folder = text_copy(options->folder);
    sampler->is_for_child = options->is_for_child;
    sampler->shows_survivors = options->shows_survivors;
    sampler->parent_tid = gettid();
    sampler->watch.control = options->run_start_ns ? control_open(options->folder, options->run_start_ns) : NULL;
    sampler->counters = counters;
    sampler->watch.method = choice == SAMPLE_OFF ? METHOD_NONE : choice == SAMPLE_SIGNAL ? METHOD_SIGNAL : METHOD_PERF;
    sampler->perf.period_ns = NS_PER_SECOND / (choice > SAMPLE_SIGNAL ? choice : PERF_HZ);
    if (options->is_for_child && sampler->watch.method == METHOD_PERF)
        sampler->perf_error = perf_follow(&sampler->perf, 0);
    return sampler;
}

static struct scribe_options choose_method(struct sampler *sampler)
{
    struct watch *watch = &sampler->watch;
    int64_t choice = setting_number(SETTING_SAMPLE), hz = NS_PER_SECOND / sampler->perf.period_ns;
    struct scribe_options options = {sampler->folder, sampler->counters, watch->control, .method = SAMPLED_BY_PERF};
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

void sampler_start(struct sampler *sampler, pid_t pid)
{
    if (!sampler)
        return;
    procfs_raise_file_limit();
    sampler->pid = pid;
    struct watch *watch = &sampler->watch;
    struct watched_process *first = watch_add(watch, pid, NULL, clock_ns(CLOCK_MONOTONIC));
    struct task_status status = {.name = "process"};
    task_read_status(&first->leader, &status);
    watch_name_program(watch, first, status.name);
    if (!sampler->is_for_child && watch->method != METHOD_NONE)
        attach(sampler, first);

    sigset_t all, mask;
    sigfillset(&all);
    sigdelset(&all, SIGBUS);
    pthread_sigmask(SIG_BLOCK, &all, &mask);
    sampler->scribe = scribe_start(choose_method(sampler));
    sampler->stop_request = eventfd(0, EFD_CLOEXEC);
    int error = !sampler->scribe            ? EAGAIN
                : sampler->stop_request < 0 ? errno
                                            : pthread_create(&sampler->thread, NULL, sample, sampler);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    sampler->is_started = !error;
    if (error) {
        log_warn("cannot start the sampler: %s", error_text(error));
        sampler->is_done = true;
    }
}

bool sampler_is_done(const struct sampler *sampler)
{
    return !sampler || __atomic_load_n(&sampler->is_done, __ATOMIC_ACQUIRE);
}

void sampler_stop(struct sampler *sampler, bool was_killed)
{
    if (!sampler)
        return;
    struct watch *watch = &sampler->watch;
    if (sampler->is_started) {
        eventfd_write(sampler->stop_request, 1);
        pthread_join(sampler->thread, NULL);
    }
    perf_close(&sampler->perf);
    if (sampler->scribe)
        scribe_stop(sampler->scribe, was_killed);
    if (sampler->stop_request > 0)
        close(sampler->stop_request);
    if (watch->control)
        control_close(watch->control);
    map_free(&watch->processes);
    array_free(&watch->news.notices);
    array_free(&watch->news.sightings);
    modules_free(&watch->modules);
    python_functions_free(&watch->functions);
    free(sampler->folder);
    free(sampler);
}
