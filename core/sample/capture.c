#include "core/sample/capture.h"

#include "core/auto.h"
#include "core/clock.h"
#include "core/log.h"
#include "core/sample/page_faults.h"
#include "core/sample/permissions.h"
#include "core/sample/system_calls.h"
#include "core/settings.h"

#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

#define PYTHON_TRIES 5
/* At 1, Yama refuses for a moment as a process ends, and until the new child of a preloaded program has admitted us. */
#define LASTING_REFUSAL_NS (2 * NS_PER_SECOND)
#define PROMPT_NS 150000 /* within this, a thread is taken to be still where it was sampled */

bool capture_refresh_mappings(struct watched_process *process, int64_t now_ns, bool is_urgent)
{
    /* A young process loads libraries all the time, and has few. */
    int64_t rest_ns = MIN((now_ns - process->began_ns) / 8, is_urgent ? 100 * NS_PER_MS : NS_PER_SECOND);
    if (now_ns - process->mappings_read_ns < rest_ns)
        return false;
    process->mappings_read_ns = now_ns;
    process->has_stale_mappings = false;
    mappings_read(&process->mappings);
    return true;
}

static void note_refusal(struct watched_process *process, int error)
{
    if (error == EPERM && !process->refused_ns)
        process->refused_ns = clock_ns(CLOCK_MONOTONIC);
}

void capture_confirm_refusal(struct watch *watch, struct watched_process *process, int64_t ns)
{
    char byte;
    if (process->refused_ns && remote_read_once(process->pid, 0, &byte, 1) != EPERM)
        process->refused_ns = 0;
    if (!process->refused_ns ||
        (process->parent_pid && ns - process->refused_ns < LASTING_REFUSAL_NS && permissions_yama_scope() == 1))
        return;
    process->refused_ns = 0;
    if (!watch_is_first_note(process, SAMPLING_NOTE_ON_MEMORY))
        return;
    const char *cause = permissions_why_memory_is_closed();
    log_warn_once("cannot read the memory of process %d, so it has no Python stacks and its waits have no names: %s",
                  process->pid, cause);
    watch_tell_fact(watch, process, FACT_SAMPLING, SAMPLING_NOTE_ON_MEMORY,
                    text_format("A process's memory could not be read, so it has no Python stacks and its waits have "
                                "no names: %s.",
                                cause));
}

void capture_note_hidden_call(struct watch *watch, struct watched_process *process, const struct task *task)
{
    char byte;
    note_refusal(process, remote_read_once(task->tid, 0, &byte, 1));
    if (!procfs_shows_calls() && watch_is_first_note(process, SAMPLING_NOTE_ON_CALLS))
        watch_tell_fact(watch, process, FACT_SAMPLING, SAMPLING_NOTE_ON_CALLS,
                        text_copy("This kernel or sandbox does not show what a blocked thread waits for, so waits have "
                                  "no kind and no native stacks."));
}

static void offer_auto(struct watch *watch, struct watched_process *process)
{
    if (process->auto_changes == process->mappings.changes)
        return;
    process->auto_changes = process->mappings.changes;
    unsigned sources = 0;
    array_each (mapping, &process->mappings.list) {
        const char *source = auto_source_of(mapping->path);
        sources |= !source ? 0 : strcmp(source, "mpi") == 0 ? AUTO_MPI : AUTO_TORCH;
    }
    sources &= ~setting_number(SETTING_AUTO);
    if (sources && sources != process->unused_sources)
        watch_tell_fact(watch, process, FACT_RUN, RUN_AUTO_UNUSED,
                        text_copy(sources == AUTO_MPI     ? "mpi"
                                  : sources == AUTO_TORCH ? "torch"
                                                          : "torch,mpi"));
    process->unused_sources = sources;
}

static void find_interpreter(struct watch *watch, struct watched_process *process)
{
    struct interpreter *interpreter = &process->interpreter;
    interpreter_find(interpreter, &process->mappings, &watch->remote);
    watch->reads_late |= interpreter->module != NULL;
    if (interpreter->unknown_minor && watch_is_first_note(process, SAMPLING_NOTE_ON_PYTHON))
        watch_tell_fact(watch, process, FACT_SAMPLING, SAMPLING_NOTE_ON_PYTHON,
                        text_copy("This Python's stacks are not shown: zprof knows the final releases of CPython 3.9 "
                                  "to 3.15."));
}

static size_t frames_in(const struct native_stack *stack, const struct module *module)
{
    size_t count = 0;
    for (size_t index = 0; index < stack->count; index++)
        count += stack->frames[index].module == module;
    return count;
}

static void read_python(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                        bool is_copy)
{
    struct python_stack *python = &watch->python;
    const struct module *module = process->interpreter.module;
    bool is_expected = !is_copy && frames_in(&watch->native, module) && thread->active_polls < 8;
    if (!thread->inner_tid)
        thread->inner_tid = procfs_inner_id(process->pid, thread->task.tid).id;
    for (int tries = PYTHON_TRIES;;) {
        interpreter_read_stack(&process->interpreter, &watch->functions, thread->inner_tid, is_expected,
                               &thread->python_frames, python);
        if (!python->is_torn || !--tries || watch->remote.error)
            break;
        /* What had to be fetched piecemeal now comes at once. */
        remote_end(&watch->remote, &thread->footprint);
        remote_begin(&watch->remote, thread->task.tid, &thread->footprint);
    }
}

/* If the sample does not tell what ran, and the thread has since blocked or gone, its Python stack is no longer one of
 * work, and the previous one is the better guess. */
static void correct_late_reading(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                                 const struct stack_memory *copy, int64_t ns)
{
    struct python_stack *python = &watch->python;
    struct task_call call;
    if (interpreter_correct_work(&process->interpreter, &watch->functions, thread->inner_tid, &watch->native, copy, ns,
                                 false, python) ||
        !copy || !thread->last_work.count || clock_ns(CLOCK_MONOTONIC) - ns <= PROMPT_NS ||
        task_read_call(&thread->task, &call) == TASK_RUNS)
        return;
    python->count = thread->last_work.count;
    python->is_torn = false;
    memcpy(python->calls, thread->last_work.items, python->count * sizeof *python->calls);
}

/* From outside, only a blocked thread shows its registers, and in some sandboxes not even that. */
static bool is_blocked(const struct watch *watch, struct watched_thread *thread, const struct stack_memory *copy)
{
    struct task_status status;
    return !copy && (watch->native.count ||
                     (!procfs_shows_calls() && task_read_status(&thread->task, &status) && status.state != 'R'));
}

/* What is read after the stack itself differs from one capture to the next, and so stays out of the footprint. */
static void capture_python(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                           const struct stack_memory *copy, int64_t ns)
{
    const struct module *module = process->interpreter.module;
    bool is_there = module && (!watch->native.is_whole || frames_in(&watch->native, module));
    watch->python.count = 0;
    watch->python.is_torn = false;
    if (is_there)
        read_python(watch, process, thread, copy != NULL);
    remote_end(&watch->remote, &thread->footprint);
    if (is_there && is_blocked(watch, thread, copy))
        interpreter_complete_wait(&process->interpreter, &watch->functions, thread->inner_tid, &watch->python);
    else if (is_there)
        correct_late_reading(watch, process, thread, copy, ns);
}

static void capture_native(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                           const struct registers *registers, const struct stack_memory *stack, int64_t ns)
{
    struct native_stack *native = &watch->native;
    struct stack_memory memory = stack ? *stack : (struct stack_memory){0};
    memory.remote = &watch->remote;
    remote_begin(&watch->remote, thread->task.tid, &thread->footprint);
    native->count = 0;
    native->is_whole = false;
    if (registers) {
        unwind(&process->mappings, &memory, *registers, native);
        if (native->met_unknown_code && capture_refresh_mappings(process, clock_ns(CLOCK_MONOTONIC), true))
            unwind(&process->mappings, &memory, *registers, native);
        if (frames_in(native, NULL) &&
            jit_objects_update(&process->jit_objects, &process->mappings, clock_ns(CLOCK_MONOTONIC)))
            unwind(&process->mappings, &memory, *registers, native);
        if (stack)
            deep_stack_judge(&thread->history, native, ns);
        watch->reads_late |= thread->history.frames.count > 0;
    }
    find_interpreter(watch, process);
}

static struct raw_sample *finish_capture(struct watch *watch, struct watched_process *process,
                                         const struct watched_thread *thread, int64_t ns)
{
    const struct native_stack *native = &watch->native;
    const struct python_stack *python = &watch->python;
    note_refusal(process, watch->remote.error);
    offer_auto(watch, process);

    struct raw_sample *raw = memory_checked(malloc(raw_sample_size(native->count, python->count)));
    *raw = (struct raw_sample){process->subject,
                               ns,
                               .sample.tid = thread->task.tid,
                               .is_worker = thread->task.tid != process->pid || process->is_forked,
                               .has_children = process->children,
                               .interpreter = process->interpreter.module,
                               .kernel = python->count ? python->kernel : NULL,
                               .native_count = native->count,
                               .python_count = python->count};
    raw->sample.flags = (native->count && !native->is_whole ? SAMPLE_IS_CUT : 0) |
                        (python->is_torn ? SAMPLE_IS_TORN : 0) | (native->count ? 0 : SAMPLE_LACKS_NATIVE);
    memcpy(raw->native, native->frames, native->count * sizeof *native->frames);
    memcpy(raw_sample_python(raw), python->calls, python->count * sizeof *python->calls);
    return raw_sample_hold(raw);
}

struct raw_sample *capture_stacks(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                                  const struct registers *registers, const struct stack_memory *stack, int64_t ns)
{
    capture_native(watch, process, thread, registers, stack, ns);
    capture_python(watch, process, thread, stack, ns);
    return finish_capture(watch, process, thread, ns);
}

/* A stack that the process took itself begins in zprof's library. */
static void drop_hook(struct native_stack *stack)
{
    size_t count = 0;
    while (count < stack->count && stack->frames[count].module == stack->frames[0].module)
        count++;
    stack->count -= count;
    memmove(stack->frames, stack->frames + count, stack->count * sizeof *stack->frames);
    memmove(stack->registers, stack->registers + count, stack->count * sizeof *stack->registers);
}

struct raw_sample *capture_event(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                                 const struct event_stacks *event)
{
    struct python_stack *python = &watch->python;
    struct interpreter *interpreter = &process->interpreter;
    capture_native(watch, process, thread, event->registers->known ? event->registers : NULL, event->stack, event->ns);
    if (event->python)
        drop_hook(&watch->native);
    python->count = 0;
    python->is_torn = false;
    if (interpreter->module && event->python) {
        python->count = event->python_count;
        memcpy(python->frames, event->python, python->count * sizeof *python->frames);
        interpreter_name_frames(interpreter, &watch->functions, python);
    } else if (interpreter->module && (!watch->native.is_whole || frames_in(&watch->native, interpreter->module))) {
        read_python(watch, process, thread, true);
        remote_end(&watch->remote, &thread->footprint);
        if (!interpreter_correct_work(interpreter, &watch->functions, thread->inner_tid, &watch->native, event->stack,
                                      event->ns, true, python) &&
            clock_ns(CLOCK_MONOTONIC) - event->ns > PROMPT_NS)
            python->count = 0;
    }
    return finish_capture(watch, process, thread, event->ns);
}

void capture_tell_work(struct watch *watch, struct watched_thread *thread, struct raw_sample *raw, int64_t user_ns,
                       int64_t kernel_ns)
{
    int64_t fault_ns = page_faults_take(watch, thread, raw, kernel_ns);
    const int64_t parts_ns[] = {user_ns, kernel_ns - fault_ns, fault_ns};
    for (size_t part = 0; part < COUNT_OF(parts_ns); part++) {
        raw->sample.state = part ? STATE_KERNEL : STATE_WORKING;
        raw->sample.flags |= part == 2 ? SAMPLE_IN_PAGE_FAULT : 0;
        raw->sample.ns = parts_ns[part];
        if (raw->sample.ns)
            watch_tell(watch, thread, raw);
    }
}

struct raw_sample *capture_wait(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                                const struct task_call *call, int64_t ns)
{
    struct registers registers = {0};
    registers_set(&registers, REGISTER_SP, call->sp);
    registers_set(&registers, REGISTER_PC, call->pc);
    struct raw_sample *raw = capture_stacks(watch, process, thread, &registers, NULL, ns);
    struct call_meaning meaning = system_call_meaning(call, &process->interpreter);
    thread->is_go_monitor |= goroutines_is_monitor(&watch->native);
    int64_t limit_ns = call->number == SYS_epoll_pwait ? (int)call->arguments[3] * NS_PER_MS : 0;
    if (limit_ns > 0 &&
        goroutines_find_sleeper(&process->goroutines, &process->mappings, &watch->remote, limit_ns, &watch->native)) {
        raw_sample_free(raw);
        raw = finish_capture(watch, process, thread, ns);
        meaning = (struct call_meaning){STATE_SLEEP, false};
    }
    raw->sample.state = meaning.state;
    raw->awaits_event = meaning.awaits_event;
    return raw;
}

void capture_work(struct watch *watch, struct watched_process *process, pid_t tid, const struct registers *registers,
                  const struct stack_memory *stack, int64_t ns, int64_t user_ns, int64_t kernel_ns)
{
    if (!watch_captures(watch, process, ns))
        return;
    struct watched_thread *thread = watch_thread(watch, process, tid);
    thread->was_sampled = true;
    thread->quiet_polls = 0;
    struct raw_sample *raw = capture_stacks(watch, process, thread, registers->known ? registers : NULL, stack, ns);
    thread->goroutine = goroutines_find_awaited(&process->goroutines, &watch->native, registers, thread->goroutine);
    capture_tell_work(watch, thread, raw, user_ns, kernel_ns);
    thread->last_work.count = raw->python_count ? 0 : thread->last_work.count;
    for (size_t index = 0; index < raw->python_count; index++)
        *array_push(&thread->last_work) = raw_sample_python(raw)[index];
    raw_sample_free(raw);
}

void capture_note_loss(struct watch *watch, struct watched_process *process, pid_t tid, int64_t ns, uint64_t count)
{
    struct raw_sample loss = {process->subject, ns,
                              .sample = {tid, .ns = count * watch->period_ns, .flags = SAMPLE_IS_LOST}};
    if (watch_captures(watch, process, ns))
        watch_tell(watch, watch_thread(watch, process, tid), &loss);
}
