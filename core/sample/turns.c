#include "core/sample/turns.h"

#include "core/clock.h"
#include "core/sample/capture.h"

#include <string.h>

#define SHORTEST_BLOCK_NS 20000
#define SHORTEST_QUEUE_NS 200000
#define BRIEF_NS 250000
#define DUTY_FADES_NS (50 * NS_PER_MS)
#define TIMER_SLACK_NS 60000
#define SITES_KEPT 12
#define ALIKE_LENGTHS 8 /* times the shorter */
#define LOOKS_AT_ONCE 16
#define LOOKING_INTERVAL_NS NS_PER_MS
/* Looking often costs the program a little, so it is done only while waits that would be missed take some time. */
#define SHORT_WAIT_NS (15 * NS_PER_MS)
#define SHORT_WAITS_SHARE 50 /* one part in */
#define WINDOW_NS (100 * NS_PER_MS)
/* A switch record costs its thread about a microsecond. */
#define MOST_BLOCKS_PER_WINDOW 2000
#define FIRST_REST_NS NS_PER_SECOND
#define LONGEST_REST_NS (8 * NS_PER_SECOND)
#define SHORT_THREAD_PERIODS 50

struct resume {
    struct watched_process *process;
    struct watched_thread *thread;
    size_t site;
    int64_t blocked_ns, in_ns;
    int64_t preempted_ns, blocked_total_ns; /* the thread's totals at the look, and at the resume */
    struct task_times times;                /* at the look */
    pid_t predecessor;
    bool is_told;
};

static void tell(struct watch *watch, const struct watched_process *process, const struct watched_thread *thread,
                 int64_t ns, struct sample turn, const struct raw_sample *stack)
{
    struct raw_sample *raw = raw_sample_copy(stack ?: &(struct raw_sample){0});
    turn.tid = thread->shown_tid;
    turn.key = turns_key(&watch->turns, thread->task.tid);
    turn.turn_flags |= thread->task.tid == process->pid ? TURN_IS_OF_PROCESS : 0;
    turn.flags |= raw->sample.flags;
    raw->subject = process->subject;
    raw->ns = ns > watch->batch.told_until_ns ? ns : ++watch->batch.told_until_ns; /* late ones keep their order */
    raw->sample = turn;
    *array_push(&watch->batch.samples) = raw;
}

static void tell_of_command(struct watch *watch, const struct watched_process *process,
                            const struct watched_thread *thread, int64_t ns, struct sample sample)
{
    struct function command = {(char *)process->program, "(command)", .flags = FUNCTION_IS_COMMAND};
    struct raw_sample *stack = memory_new(raw_sample_size(0, 1));
    stack->python_count = 1;
    raw_sample_python(stack)->function = function_table_add(&watch->functions, command);
    tell(watch, process, thread, ns, sample, stack);
    free(stack);
}

/* --- Blocks --- */

static void tell_block(struct watch *watch, const struct watched_process *process, const struct watched_thread *thread,
                       const struct wait_site *site, int64_t ns, bool is_brief)
{
    struct sample turn = {.turn = TURN_BLOCKS, .state = STATE_OTHER, .turn_flags = TURN_HAS_WAKER};
    if (site) {
        const struct wait_target *target = &site->target;
        turn.state = site->stack->sample.state;
        turn.turn_flags =
            (target->kind != TARGET_NOTHING ? TURN_HAS_WAKER : 0) |
            (turn.state == STATE_GIL || (target->is_mutex && target->holder) || target->kind == TARGET_FILE_LOCK
                 ? TURN_IS_LOCK
                 : 0) |
            (target->is_shared ? TURN_IS_SHARED : 0) | (target->is_serving ? TURN_IS_SERVING : 0);
        if (target->kind == TARGET_THREAD && !process->shows_inner_ids)
            turn.other_key = turns_key(&watch->turns, target->holder);
    }
    turn.turn_flags |= is_brief ? TURN_IS_LOCK : 0; /* most are, and a lock misleads least */
    tell(watch, process, thread, ns, turn, site ? site->stack : NULL);
}

static uint64_t hash_of_stack(const struct raw_sample *raw)
{
    uint64_t hash = raw->sample.state;
    for (size_t index = 0; index < raw->native_count; index++)
        hash = hash * 1000003 + raw->native[index].address;
    for (size_t index = 0; index < raw->python_count; index++)
        hash = hash * 1000003 + raw_sample_python(raw)[index].function->key + raw_sample_python(raw)[index].line;
    return hash;
}

/* Takes the stack. */
static struct wait_site *site_of(struct thread_turns *turns, struct raw_sample *stack, const struct wait_target *target)
{
    uint64_t hash = hash_of_stack(stack) + (target->channel_count == 1 ? target->channels[0] : 0);
    struct wait_site *found = NULL, *oldest = turns->sites.items;
    array_each (site, &turns->sites) {
        found = site->hash == hash ? site : found;
        oldest = site->used_ns < oldest->used_ns ? site : oldest;
    }
    if (!found) {
        found = turns->sites.count < SITES_KEPT ? array_push(&turns->sites) : oldest;
        *found = (struct wait_site){hash, .stack = found->stack};
    }
    raw_sample_free(found->stack);
    found->stack = stack;
    found->used_ns = stack->ns;
    found->times_seen++;
    return found;
}

static void look(struct watch *watch, struct watched_process *process, struct watched_thread *thread)
{
    struct thread_turns *turns = &thread->turns;
    struct task_call call;
    struct task_times times, later;
    if (!task_read_times(&thread->task, &times) || task_read_call(&thread->task, &call) != TASK_IS_IN_CALL || !call.sp)
        return;
    int64_t ns = clock_ns(CLOCK_MONOTONIC);
    struct raw_sample *stack = capture_wait(watch, process, thread, &call, ns);
    struct wait_target target;
    wait_target_read(&watch->turns.wakers.targets, &thread->task, &call, &target);
    if (!task_read_times(&thread->task, &later) || later.turns != times.turns) { /* it ran meanwhile */
        raw_sample_free(stack);
        return;
    }
    struct wait_site *site = site_of(turns, stack, &target);
    site->target = target;
    site->timeout_ns = target.deadline_ns ? MAX(target.deadline_ns - turns->since_ns, 1) : target.timeout_ns;
    turns->block.site = site - turns->sites.items + 1;
    turns->block.looked_ns = ns;
    turns->block.times = times;
    turns->block.preempted_ns = turns->preempted_ns;
}

static struct wait_site *site_of_like_length(const struct thread_turns *turns, int64_t length_ns)
{
    struct wait_site *best = NULL;
    double best_fit = 0;
    array_each (site, &turns->sites) {
        double ratio = (double)MAX(site->length_ns, length_ns) / (double)MAX(MIN(site->length_ns, length_ns), 1);
        bool is_too_short = site->target.kind == TARGET_NOTHING && length_ns < site->timeout_ns / 2;
        /* A short wait is the less likely to be seen, so each time that it was counts for more. */
        double fit = site->times_seen / (ratio * ratio * (double)MIN(site->length_ns + BRIEF_NS, LOOKING_INTERVAL_NS));
        if (ratio < ALIKE_LENGTHS && fit > best_fit && !is_too_short) {
            best = site;
            best_fit = fit;
        }
    }
    return best;
}

/* --- Resumes --- */

/* A switch tells when the thread got a core. What its time in the queue has grown by tells when it was woken. */
static void find_wake_time(const struct resume *resume, struct wake_question *question)
{
    const struct thread_turns *turns = &resume->thread->turns;
    struct task_times times;
    question->earliest_ns = question->latest_ns = resume->in_ns;
    if (!resume->site || !task_read_times(&resume->thread->task, &times))
        return;
    int64_t queued_ns = times.queued_ns - resume->times.queued_ns - (turns->preempted_ns - resume->preempted_ns);
    question->earliest_ns = MAX(resume->in_ns - MAX(queued_ns, 0), resume->blocked_ns);
    int64_t doubt_ns = turns->blocked_ns - resume->blocked_total_ns + SHORTEST_BLOCK_NS;
    question->latest_ns = MIN(question->earliest_ns + doubt_ns, resume->in_ns);
}

static void ask_the_host(const struct resume *resume, struct wake_question *question)
{
    struct watched_process *process = resume->process;
    int64_t ns;
    wake_log_drain(&process->wakes, process->pid, resume->in_ns);
    question->known_tid =
        wake_log_find(&process->wakes, question->target->address, resume->blocked_ns, question->latest_ns, &ns);
    if (question->known_tid)
        question->earliest_ns = ns;
}

static void tell_queue(struct watch *watch, const struct watched_process *process, const struct watched_thread *thread,
                       int64_t since_ns, int64_t ns, pid_t rival)
{
    if (ns - since_ns >= SHORTEST_QUEUE_NS)
        tell(watch, process, thread, ns,
             (struct sample){.queued_ns = MIN(ns - since_ns, UINT32_MAX),
                             .state = STATE_RUNNABLE,
                             .other_key = turns_key(&watch->turns, rival),
                             .turn = TURN_QUEUED},
             NULL);
}

static void resolve(struct watch *watch, const struct resume *resume)
{
    struct thread_turns *turns = &resume->thread->turns;
    struct wait_target any = {TARGET_FUTEX, .pid = resume->process->pid};
    struct wake_question question = {&any, &(struct votes){.total = 0}, resume->thread->task.tid,
                                     .blocked_ns = resume->blocked_ns};
    find_wake_time(resume, &question);
    int64_t length_ns = question.latest_ns - resume->blocked_ns;
    struct wait_site *site =
        resume->site ? &turns->sites.items[resume->site - 1] : site_of_like_length(turns, length_ns);
    if (!resume->is_told)
        tell_block(watch, resume->process, resume->thread, site, resume->blocked_ns,
                   !resume->site && length_ns < (site ? BRIEF_NS : 2 * LOOKING_INTERVAL_NS));
    if (site) {
        question.target = &site->target;
        question.votes = &site->votes;
        question.known_tid = resume->site && site->target.is_mutex ? site->target.holder : 0;
        site->length_ns = resume->site ? length_ns : site->length_ns;
    }
    if (resume->site && question.target->kind == TARGET_FUTEX && !question.known_tid)
        ask_the_host(resume, &question);
    /* Python's lock is waited for in short tries, and has a holder all the same. */
    bool timed_out = site && site->timeout_ns && length_ns >= site->timeout_ns - TIMER_SLACK_NS &&
                     site->stack->sample.state != STATE_GIL;
    struct waker waker = {0};
    if (!timed_out && question.target->kind != TARGET_NOTHING)
        waker = wakers_find(&watch->turns.wakers, &question);
    waker.flags |=
        (resume->site ? 0 : TURN_IS_GUESS) | (site ? 0 : TURN_IS_DOUBTFUL) | (timed_out ? TURN_TIMED_OUT : 0);
    int64_t ns = waker.tid ? MIN(MAX(waker.ns, resume->blocked_ns + 1), resume->in_ns)
                           : MAX(question.earliest_ns, resume->blocked_ns + 1);
    tell(watch, resume->process, resume->thread, ns,
         (struct sample){
             .other_key = turns_key(&watch->turns, waker.tid), .turn = TURN_RESUMES, .turn_flags = waker.flags},
         NULL);
    tell_queue(watch, resume->process, resume->thread, MAX(ns, question.earliest_ns), resume->in_ns,
               resume->predecessor);
    turns->resumes_due--;
}

static void resolve_all(struct watch *watch)
{
    array_each (resume, &watch->turns.resumes)
        resolve(watch, resume);
    watch->turns.resumes.count = 0;
}

static void note_resume(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                        const struct perf_record *record)
{
    struct thread_turns *turns = &thread->turns;
    int64_t length_ns = record->ns - turns->since_ns;
    turns->blocked_ns += length_ns;
    if (length_ns < SHORTEST_BLOCK_NS && !turns->block.is_told)
        return;
    watch->turns.short_waits_ns += length_ns < SHORT_WAIT_NS ? length_ns : 0;
    turns->resumes_due++;
    *array_push(&watch->turns.resumes) =
        (struct resume){process,
                        thread,
                        turns->block.looked_ns < record->ns ? turns->block.site : 0,
                        turns->since_ns,
                        record->ns,
                        turns->block.preempted_ns,
                        turns->blocked_ns,
                        turns->block.times,
                        wakers_predecessor(&watch->turns.wakers, record->cpu, record->ns),
                        turns->block.is_told};
}

/* --- Records --- */

static struct stint stint_of(const struct watched_process *process, const struct watched_thread *thread, int64_t ns)
{
    return (struct stint){process->pid,
                          process->parent_pid,
                          thread->task.tid,
                          thread->shown_tid,
                          .in_ns = ns,
                          .duty = thread->turns.duty,
                          .began_with_wake =
                              thread->turns.state == THREAD_IS_BLOCKED && ns - thread->turns.since_ns > BRIEF_NS};
}

static void change_state(struct thread_turns *turns, int state, int64_t ns)
{
    int64_t ran_ns = turns->state == THREAD_RUNS ? ns - turns->since_ns : 0;
    turns->unsampled_ns += ran_ns;
    turns->duty +=
        (float)MIN(ns - turns->since_ns, DUTY_FADES_NS) / DUTY_FADES_NS * ((float)(ran_ns > 0) - turns->duty);
    turns->cpu_ns = turns->state == THREAD_UNFOLLOWED || turns->cpu_ns < 0 ? -1 : turns->cpu_ns + ran_ns;
    turns->state = state;
    turns->since_ns = ns;
}

static void note_block(struct watch *watch, const struct watched_process *process, struct watched_thread *thread,
                       int64_t ns)
{
    change_state(&thread->turns, THREAD_IS_BLOCKED, ns);
    memset(&thread->turns.block, 0, sizeof thread->turns.block);
    *array_push(&watch->turns.unseen) = (struct thread_ids){process->pid, thread->task.tid};
}

/* A thread gets its first sample only after a whole period on a CPU, so short ones are given the rest of their time. */
static void tell_unsampled(struct watch *watch, const struct watched_process *process, struct watched_thread *thread,
                           int64_t ns)
{
    struct thread_turns *turns = &thread->turns;
    change_state(turns, THREAD_HAS_ENDED, ns);
    if (turns->cpu_ns < 0 || turns->cpu_ns > SHORT_THREAD_PERIODS * watch->period_ns)
        return;
    int64_t owed_ns = turns->unsampled_ns - watch->turns.oversampled_ns;
    watch->turns.oversampled_ns = MIN(MAX(-owed_ns, 0), SHORT_THREAD_PERIODS * watch->period_ns);
    if (owed_ns > 0)
        tell_of_command(watch, process, thread, ns - 1, (struct sample){.ns = owed_ns, .flags = SAMPLE_LACKS_NATIVE});
    thread->owed_kernel_ns = 0;
}

static void lose(struct watch *watch, const struct watched_process *process, struct watched_thread *thread, int64_t ns)
{
    if (thread->turns.state == THREAD_UNFOLLOWED || thread->turns.state == THREAD_HAS_ENDED)
        return;
    thread->turns.state = THREAD_UNFOLLOWED;
    tell(watch, process, thread, ns, (struct sample){.turn = TURN_LOST}, NULL);
}

static void lose_all(struct watch *watch, int64_t ns)
{
    resolve_all(watch);
    array_free(&watch->turns.wakers.latest);
    struct watched_process **process;
    struct watched_thread **thread;
    map_each (process, &watch->processes) {
        map_each (thread, &(*process)->threads)
            lose(watch, *process, *thread, ns);
    }
}

static void note_start(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                       const struct perf_record *record)
{
    struct thread_turns *turns = &thread->turns;
    bool is_exec = record->kind == PERF_IS_EXEC;
    turns->since_ns = record->ns;
    turns->cpu_ns = turns->unsampled_ns = 0;
    turns->state = watch->turns.resting_until_ns ? THREAD_UNFOLLOWED : is_exec ? THREAD_RUNS : THREAD_IS_QUEUED;
    if (is_exec && turns->state == THREAD_RUNS)
        wakers_note_in(&watch->turns.wakers, record->cpu, stint_of(process, thread, record->ns));
    tell_of_command(watch, process, thread, record->ns,
                    (struct sample){.other_key = turns_key(&watch->turns, is_exec ? record->tid : record->parent_tid),
                                    .turn = TURN_STARTS});
    if (turns->state == THREAD_UNFOLLOWED)
        tell(watch, process, thread, record->ns + 1, (struct sample){.turn = TURN_LOST}, NULL);
}

static void note_exit(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                      const struct perf_record *record)
{
    struct stint exit = stint_of(process, thread, record->ns);
    exit.out_ns = record->ns;
    wakers_note_out(&watch->turns.wakers, record->cpu, record->tid, record->ns, true);
    wakers_note_exit(&watch->turns.wakers, exit);
    tell_unsampled(watch, process, thread, record->ns);
    tell(watch, process, thread, record->ns, (struct sample){.turn = TURN_ENDS}, NULL);
}

static void note_switch(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                        const struct perf_record *record)
{
    struct thread_turns *turns = &thread->turns;
    struct wakers *wakers = &watch->turns.wakers;
    if (record->kind != PERF_IS_SWITCH_IN)
        wakers_note_out(wakers, record->cpu, record->tid, record->ns, record->kind == PERF_IS_BLOCK);
    if (record->kind == PERF_IS_BLOCK) {
        watch->turns.blocks++;
        note_block(watch, process, thread, record->ns);
    } else if (record->kind == PERF_IS_PREEMPTION) {
        change_state(turns, THREAD_IS_QUEUED, record->ns);
    } else {
        if (turns->state == THREAD_IS_BLOCKED) {
            note_resume(watch, process, thread, record);
        } else if (turns->state == THREAD_IS_QUEUED) {
            turns->preempted_ns += record->ns - turns->since_ns;
            tell_queue(watch, process, thread, turns->since_ns, record->ns,
                       wakers_predecessor(wakers, record->cpu, record->ns));
        }
        wakers_note_in(wakers, record->cpu, stint_of(process, thread, record->ns));
        change_state(turns, THREAD_RUNS, record->ns);
    }
}

void turns_take(struct watch *watch, struct watched_process *process, const struct perf_record *record)
{
    bool is_switch = record->kind >= PERF_IS_SWITCH_IN;
    if (!watch->turns.perf || process->is_ignored || record->kind <= PERF_IS_FAULT || record->kind == PERF_IS_MAPPING ||
        (is_switch && watch->turns.resting_until_ns))
        return;
    if (record->kind == PERF_IS_LOSS) {
        lose_all(watch, record->ns);
        return;
    }
    struct watched_thread *thread = watch_thread(watch, process, record->tid);
    if (watch_is_own_thread(thread) || !watch_captures(watch, process, record->ns)) {
        wakers_note_out(&watch->turns.wakers, record->cpu, record->tid, record->ns, false);
        lose(watch, process, thread, record->ns);
    } else if (is_switch) {
        note_switch(watch, process, thread, record);
    } else if (record->kind == PERF_IS_EXIT) {
        note_exit(watch, process, thread, record);
    } else {
        note_start(watch, process, thread, record);
    }
}

/* --- Between drains --- */

/* Those that are blocked already would otherwise not be heard of until they woke. */
static void follow_blocked_threads(struct watch *watch, int64_t ns)
{
    struct watched_process **process;
    struct watched_thread **thread;
    struct task_call call;
    map_each (process, &watch->processes) {
        map_each (thread, &(*process)->threads) {
            if ((*thread)->turns.state == THREAD_UNFOLLOWED && (*thread)->wait && watch_captures(watch, *process, ns) &&
                (*thread)->quiet_polls && task_read_call(&(*thread)->task, &call) == TASK_IS_IN_CALL)
                note_block(watch, *process, *thread, ns);
            else if (!watch_captures(watch, *process, ns))
                lose(watch, *process, *thread, ns);
        }
    }
}

static void back_off(struct watch *watch, int64_t now_ns)
{
    struct turns *turns = &watch->turns;
    perf_show_switches(turns->perf, false);
    lose_all(watch, now_ns);
    turns->rest_ns = MIN(MAX(2 * turns->rest_ns, FIRST_REST_NS), LONGEST_REST_NS);
    turns->resting_until_ns = now_ns + turns->rest_ns;
    struct watched_process **process;
    map_each (process, &watch->processes) {
        if (watch_is_first_note(*process, SAMPLING_NOTE_ON_SWITCHES))
            watch_tell_fact(
                watch, *process, FACT_SAMPLING, SAMPLING_NOTE_ON_SWITCHES,
                text_copy(
                    "At times the threads blocked over 20,000 times a second. Following each wait would have slowed "
                    "them, so who waited for whom is then guessed from samples."));
    }
}

static void pace(struct watch *watch, int64_t now_ns)
{
    struct turns *turns = &watch->turns;
    int64_t length_ns = now_ns - turns->window_ns;
    if ((int64_t)turns->blocks > MOST_BLOCKS_PER_WINDOW * MAX(length_ns, WINDOW_NS) / WINDOW_NS) {
        back_off(watch, now_ns);
    } else if (length_ns < WINDOW_NS) {
        turns->looks_often |= turns->short_waits_ns > WINDOW_NS / SHORT_WAITS_SHARE;
        return;
    } else if (now_ns >= turns->resting_until_ns) {
        if (turns->resting_until_ns)
            perf_show_switches(turns->perf, true);
        else
            turns->rest_ns -= turns->rest_ns / 8;
        turns->resting_until_ns = 0;
        follow_blocked_threads(watch, now_ns);
    }
    turns->looks_often = !turns->resting_until_ns && turns->short_waits_ns > length_ns / SHORT_WAITS_SHARE;
    turns->window_ns = now_ns;
    turns->short_waits_ns = 0;
    turns->blocks = 0;
}

/* A block is told once it is sure that the look did not come too late, which the next drain shows. */
static void look_at_blocked_threads(struct watch *watch, int64_t now_ns)
{
    __auto_type unseen = &watch->turns.unseen;
    size_t kept = 0, looks = 0;
    array_each (each, unseen) {
        struct watched_process *process = watch_find(watch, each->pid);
        struct watched_thread **slot = process ? map_find(&process->threads, each->tid) : NULL;
        struct thread_turns *turns = slot ? &(*slot)->turns : NULL;
        if (!turns || turns->state != THREAD_IS_BLOCKED || turns->block.is_told || turns->block.listed_ns == now_ns)
            continue;
        turns->block.listed_ns = now_ns;
        if (turns->block.site || turns->block.tries > 2) {
            tell_block(watch, process, *slot, turns->block.site ? &turns->sites.items[turns->block.site - 1] : NULL,
                       turns->since_ns, false);
            turns->block.is_told = true;
            continue;
        }
        if (looks++ < LOOKS_AT_ONCE) {
            turns->block.tries++;
            look(watch, process, *slot);
        }
        unseen->items[kept++] = *each;
    }
    unseen->count = kept;
    watch->turns.looks_often |= looks > LOOKS_AT_ONCE;
}

int64_t turns_catch_up(struct watch *watch, int64_t now_ns)
{
    if (!watch->turns.perf)
        return NS_PER_SECOND;
    resolve_all(watch);
    pace(watch, now_ns);
    look_at_blocked_threads(watch, now_ns);
    return watch->turns.looks_often ? LOOKING_INTERVAL_NS : NS_PER_SECOND;
}

static void forget_thread(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
                          int64_t ns)
{
    if (thread->turns.resumes_due)
        resolve_all(watch);
    if (thread->turns.state == THREAD_RUNS) /* as at an exec */
        tell_unsampled(watch, process, thread, ns);
    array_each (site, &thread->turns.sites)
        raw_sample_free(site->stack);
    array_free(&thread->turns.sites);
}

void turns_start(struct watch *watch, struct perf *perf)
{
    int64_t ns = clock_ns(CLOCK_REALTIME);
    watch->turns = (struct turns){perf->switch_events.count ? perf : NULL, (uint32_t)hash_bytes(&ns, sizeof ns, 0),
                                  .window_ns = clock_ns(CLOCK_MONOTONIC), .looks_often = true};
    watch->forget_thread = forget_thread;
}

struct raw_sample *turns_copy_wait(const struct watched_thread *thread)
{
    const struct thread_turns *turns = &thread->turns;
    bool is_known =
        turns->state == THREAD_IS_BLOCKED && turns->block.site && turns->block.times.turns == thread->times.turns;
    return is_known ? raw_sample_copy(turns->sites.items[turns->block.site - 1].stack) : NULL;
}

void turns_free(struct turns *turns)
{
    wakers_free(&turns->wakers);
    array_free(&turns->resumes);
    array_free(&turns->unseen);
}
