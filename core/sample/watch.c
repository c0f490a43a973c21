#include "core/sample/watch.h"

#include "core/command_line.h"
#include "core/job.h"
#include "core/settings.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define OWN_JOB_MARK "libzprof.so"
#define OWN_THREAD_PREFIX "zprof-"

struct watched_process *watch_find(const struct watch *watch, pid_t pid)
{
    struct watched_process **slot = map_find(&watch->processes, pid);
    return slot ? *slot : NULL;
}

bool watch_is_own_thread(const struct watched_thread *thread)
{
    return thread->is_go_monitor || strncmp(thread->name, OWN_THREAD_PREFIX, strlen(OWN_THREAD_PREFIX)) == 0;
}

bool watch_is_first_note(struct watched_process *process, enum sampling_fact note)
{
    bool is_first = !(process->notes >> note & 1);
    process->notes |= 1U << note;
    return is_first;
}

void watch_tell_fact(struct watch *watch, const struct watched_process *process, enum fact_subject about, uint64_t key,
                     char *text)
{
    *array_push(&watch->batch.notices) =
        (struct notice){NOTICE_FACT, process->subject, .about = about, .key = key, .text = text};
}

/* The library starts its jobs as `ld.so libzprof.so ...`, and they then take a name. */
static bool is_own_job(const char *program, const char *command)
{
    return strcmp(program, "zprof-job") == 0 || strcmp(program, SAMPLER_NAME) == 0 ||
           strcmp(program, KEEPER_NAME) == 0 ||
           (strncmp(program, "ld-", strlen("ld-")) == 0 && (!*command || strstr(command, OWN_JOB_MARK)));
}

void watch_name_program(struct watch *watch, struct watched_process *process, const char *program)
{
    struct command_line line;
    command_line_read(&line, process->pid, program);
    snprintf(process->program, sizeof process->program, "%.31s", line.program);
    process->is_ignored = is_own_job(program, line.whole);
    struct watched_process *parent = process->is_ignored ? watch_find(watch, process->parent_pid) : NULL;
    if (parent && parent->children) { /* or it would pass for a launcher that waits for its children */
        parent->children--;
        process->parent_pid = 0;
    }
    watch_tell_fact(watch, process, FACT_RUN, RUN_PROGRAM, text_copy(line.program));
    watch_tell_fact(watch, process, FACT_RUN, RUN_COMMAND, text_copy(line.shown));
    watch_tell_fact(watch, process, FACT_RUN, RUN_ARGUMENTS, text_copy(setting_text(SETTING_ARGUMENTS)));
    if (setting_is_set(SETTING_FRAME))
        watch_tell_fact(watch, process, FACT_SETTING, SETTING_FRAME, text_copy(setting_text(SETTING_FRAME)));
    if (setting_is_set(SETTING_WARMUP))
        watch_tell_fact(watch, process, FACT_SETTING, SETTING_WARMUP, text_copy(setting_text(SETTING_WARMUP)));
    /* A process may be gone by now, or have written its title over its variables. */
    char *home = procfs_variable(process->pid, "HOME");
    if (!home && getenv("HOME"))
        home = text_copy(getenv("HOME"));
    if (home)
        watch_tell_fact(watch, process, FACT_RUN, RUN_HOME, home);
}

static void begin_subject(struct watch *watch, struct watched_process *process, int64_t ns)
{
    process->subject = ++watch->subjects;
    process->began_ns = ns;
    *array_push(&watch->batch.notices) =
        (struct notice){NOTICE_BEGIN, process->subject, ns, .pid = process->pid, .parent_pid = process->parent_pid};
}

static void end_subject(struct watch *watch, struct watched_process *process, int64_t ns)
{
    struct watched_thread **thread;
    while ((thread = map_next(&process->threads, NULL)))
        watch_remove_thread(watch, process, *thread, ns);
    map_free(&process->threads);
    task_close(&process->leader);
    wake_log_close(&process->wakes);
    if (process->memory.read_ns) /* a record at the very end may be rounded past it */
        *array_push(&watch->batch.samples) = raw_sample_copy(
            &(struct raw_sample){process->subject, MAX(ns - NS_PER_MS / 100, process->memory.read_ns + MEMORY_GONE),
                                 .sample.memory = MEMORY_GONE});
    process_memory_free(&process->memory);
    if (process->end.pidfd)
        close(process->end.pidfd - 1);
    mappings_clear(&process->mappings);
    map_free(&process->goroutines.reports_back);
    jit_objects_free(&process->jit_objects);
    process->mappings.hotspot = NULL;
    interpreter_free(&process->interpreter);
    *array_push(&watch->batch.notices) = (struct notice){NOTICE_END, process->subject, .ns = ns};
}

struct watched_process *watch_add(struct watch *watch, pid_t pid, struct watched_process *parent, int64_t ns)
{
    struct watched_process *process = memory_new(sizeof *process);
    *process = (struct watched_process){.pid = pid,
                                        .leader = {.pid = pid, .tid = pid},
                                        .mappings = {.modules = &watch->modules, .pid = pid},
                                        .has_stale_mappings = true};
    if (parent) {
        parent->children++;
        process->parent_pid = parent->pid;
        process->is_forked = true;
        process->is_ignored = parent->is_ignored;
        process->layout = parent->layout;
        process->memory.inherited = parent->memory.told[MEMORY_PRIVATE];
        memcpy(process->program, parent->program, sizeof process->program);
        array_each (mapping, &parent->mappings.list)
            mappings_add(&process->mappings, *mapping);
    }
    *(struct watched_process **)map_add(&watch->processes, pid, sizeof(void *)) = process;
    begin_subject(watch, process, ns);
    return process;
}

void watch_note_exec(struct watch *watch, struct watched_process *process, const char *program, int64_t ns)
{
    bool was_polled = process->named_threads;
    end_subject(watch, process, ns);
    *process = (struct watched_process){.pid = process->pid,
                                        .parent_pid = process->parent_pid,
                                        .leader = process->leader,
                                        .children = process->children,
                                        .mappings = process->mappings,
                                        .was_found = was_polled,
                                        .has_stale_mappings = true};
    begin_subject(watch, process, ns);
    watch_name_program(watch, process, program);
}

void watch_remove(struct watch *watch, struct watched_process *process, int64_t ns)
{
    struct watched_process *parent = watch_find(watch, process->parent_pid);
    if (parent && parent->children)
        parent->children--;
    end_subject(watch, process, ns);
    map_remove(&watch->processes, process->pid);
    free(process);
}

static void find_shown_pid(struct watch *watch, struct watched_process *process)
{
    struct inner_id inner = watch->meets_hosts ? procfs_inner_id(process->pid, process->pid) : (struct inner_id){0};
    process->shows_inner_ids = inner.namespaces > 1;
    process->shown_pid = process->shows_inner_ids ? inner.id : process->pid;
    if (process->shows_inner_ids)
        *array_push(&watch->batch.notices) = (struct notice){NOTICE_INNER_PID, process->subject, .pid = inner.id};
    if (inner.namespaces) /* gVisor gives none, and may make up a namespace's name at each asking */
        watch_tell_fact(watch, process, FACT_RUN, RUN_PID_NAMESPACE, procfs_pid_namespace(process->pid));
}

struct watched_thread *watch_thread(struct watch *watch, struct watched_process *process, pid_t tid)
{
    struct watched_thread **slot = map_add(&process->threads, tid, sizeof(void *));
    if (!*slot) {
        *slot = memory_new(sizeof **slot);
        (*slot)->task = (struct task){.pid = process->pid, .tid = tid};
        watch->thread_count++;
        if (!process->shown_pid)
            find_shown_pid(watch, process);
        (*slot)->shown_tid = process->shows_inner_ids ? procfs_inner_id(process->pid, tid).id : tid;
    }
    return *slot;
}

pid_t watch_outer_tid(const struct watched_process *process, pid_t tid)
{
    struct watched_thread **thread;
    if (!process->shows_inner_ids)
        return tid;
    map_each (thread, &process->threads) {
        if ((*thread)->shown_tid == tid)
            return (*thread)->task.tid;
    }
    return 0;
}

void watch_remove_thread(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                         int64_t ns)
{
    if (watch->forget_thread)
        watch->forget_thread(watch, process, thread, ns);
    watch_end_wait(watch, thread);
    bool is_captured = watch_captures(watch, process, ns), is_polled = watch_misses_samples(watch, thread);
    struct raw_sample last = {process->subject, ns, .sample = {thread->task.tid, .flags = SAMPLE_ENDS_THREAD}};
    if (is_captured) {
        last.sample.ns = MAX(is_polled ? thread->owed_cpu_ns : thread->owed_kernel_ns, 0);
        last.sample.state = is_polled ? STATE_WORKING : STATE_KERNEL;
    }
    if (!process->is_ignored)
        watch_tell(watch, thread, &last);
    map_remove(&process->threads, thread->task.tid);
    watch->thread_count--;
    task_close(&thread->task);
    array_free(&thread->footprint);
    array_free(&thread->python_frames);
    array_free(&thread->history.frames);
    array_free(&thread->last_work);
    free(thread);
}

void watch_tell(struct watch *watch, struct watched_thread *thread, const struct raw_sample *raw)
{
    struct raw_sample *copy = raw_sample_copy(raw);
    thread->turns.unsampled_ns -= state_is_on_cpu(raw->sample.state) ? (int64_t)raw->sample.ns : 0;
    copy->sample.key = turns_key(&watch->turns, thread->task.tid);
    copy->sample.tid = thread->shown_tid;
    copy->sample.queued_ns = MIN(MAX(thread->owed_queue_ns, 0), UINT32_MAX);
    thread->owed_queue_ns -= copy->sample.queued_ns;
    *array_push(&watch->batch.samples) = copy;
}

void watch_end_wait(struct watch *watch, struct watched_thread *thread)
{
    if (thread->wait && (thread->wait->sample.ns || thread->owed_queue_ns > 0))
        watch_tell(watch, thread, thread->wait);
    raw_sample_free(thread->wait);
    thread->wait = NULL;
}

bool watch_captures(const struct watch *watch, const struct watched_process *process, int64_t ns)
{
    pid_t pid = process->shown_pid ? process->shown_pid : process->pid;
    return !process->is_ignored && (!watch->control || control_window_is_open(watch->control, pid, ns));
}
