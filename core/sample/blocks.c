#include "core/sample/blocks.h"

#include "core/clock.h"
#include "core/sample/capture.h"

#define SHORTEST_BLOCK_NS 20000
#define SHORTEST_QUEUE_NS 200000
#define TIMER_SLACK_NS 60000
#define SITES_KEPT 12
#define ALIKE_LENGTHS 8 /* times the shorter */
#define LOOKS_AT_ONCE 16
#define LAST_POLL_NS 1500000
#define SHORT_WAIT_NS (15 * NS_PER_MS)

struct resume {
    struct watched_process *process;
    struct watched_thread *thread;
    size_t site;
    int64_t blocked_ns, in_ns;
    int64_t preempted_ns, blocked_total_ns; /* the thread's totals at the look, and at the resume */
    struct task_times times;                /* at the look */
    uint64_t stints;                        /* before this one */
    pid_t predecessor;
    bool is_told;
};

void turn_tell(struct watch *watch, const struct watched_process *process, const struct watched_thread *thread,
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
            (target->is_shared ? TURN_IS_SHARED : 0) | (target->is_serving ? TURN_IS_SERVING : 0) |
            (site->follows_end ? TURN_FOLLOWS_END : 0);
        if (site->timer_set_ns && site->timer_set_ns < ns &&
            ns <= MAX(site->used_ns, site->timer_due_ns)) /* or it is an earlier wait's */
            turn.bytes = ns - site->timer_set_ns;
        if (target->kind == TARGET_THREAD && !process->shows_inner_ids)
            turn.other_key = turns_key(&watch->turns, target->holder);
    }
    turn.turn_flags |= is_brief ? TURN_IS_LOCK : 0; /* most are, and a lock misleads least */
    turn_tell(watch, process, thread, ns, turn, site ? site->stack : NULL);
}

static uint64_t hash_of_stack(const struct raw_sample *raw)
{
    uint64_t hash = raw->sample.state;
    for (size_t index = 0; index < raw->native_count; index++)
        hash = hash * 1000003 + raw->native[index].address + raw->native[index].method;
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
    watch->python.timer_set_ns = process->goroutines.timer_set_ns = process->goroutines.timer_due_ns = 0;
    struct raw_sample *stack = capture_wait(watch, process, thread, &call, ns);
    struct wait_target target;
    wait_target_read(&watch->turns.wakers.targets, &thread->task, &call, &target);
    if (!task_read_times(&thread->task, &later) || later.turns != times.turns) { /* it ran meanwhile */
        raw_sample_free(stack);
        return;
    }
    struct wait_site *site = site_of(turns, stack, &target);
    site->target = target;
    site->follows_end = goroutines_has_ended(&process->mappings, thread->task.tid, thread->goroutine);
    site->timer_set_ns = watch->python.timer_set_ns ?: process->goroutines.timer_set_ns;
    site->timer_due_ns = process->goroutines.timer_due_ns;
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

/* Go's poller rounds its limit down, and then waits one more millisecond, which is too short to be sure of a look. */
static struct wait_site *site_of_due_timer(const struct thread_turns *turns, int64_t blocked_ns, int64_t woken_ns)
{
    array_each (site, &turns->sites) {
        if (blocked_ns < site->timer_due_ns && site->timer_due_ns <= woken_ns && woken_ns - blocked_ns < LAST_POLL_NS)
            return site;
    }
    return NULL;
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
    /* If it has had stints since the records were drained, then its waits for those are in that growth too. */
    if (times.turns - resume->times.turns <= turns->stints - resume->stints)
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

/* A wait that was not seen was where the thread has waited before, if the host woke somebody there just then. */
static struct wait_site *site_of_wake(const struct resume *resume, struct wake_question *question)
{
    struct watched_process *process = resume->process;
    struct wait_site *found = NULL;
    if (resume->in_ns - resume->blocked_ns < BRIEF_NS || !resume->thread->turns.sites.count)
        return NULL;
    wake_log_drain(&process->wakes, process->pid, resume->in_ns);
    array_each (site, &resume->thread->turns.sites) {
        int64_t ns;
        pid_t waker =
            site->target.kind == TARGET_FUTEX && !site->target.is_mutex && (!found || site->used_ns > found->used_ns)
                ? wake_log_find(&process->wakes, site->target.address, resume->blocked_ns, resume->in_ns, &ns)
                : 0;
        if (waker) {
            found = site;
            question->known_tid = waker;
            question->earliest_ns = ns;
        }
    }
    return found;
}

void turn_tell_queue(struct watch *watch, const struct watched_process *process, const struct watched_thread *thread,
                     int64_t since_ns, int64_t ns, pid_t rival)
{
    if (ns - since_ns >= SHORTEST_QUEUE_NS)
        turn_tell(watch, process, thread, ns,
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
    struct wait_site *site = resume->site ? &turns->sites.items[resume->site - 1] : site_of_wake(resume, &question);
    struct wait_site *due = site ? NULL : site_of_due_timer(turns, resume->blocked_ns, question.latest_ns);
    site = site ?: due;
    bool is_sure = site != NULL;
    site = site ?: site_of_like_length(turns, length_ns);
    if (!resume->is_told)
        tell_block(watch, resume->process, resume->thread, site, resume->blocked_ns,
                   !is_sure && length_ns < (site ? BRIEF_NS : 2 * LOOKING_INTERVAL_NS));
    if (site) {
        question.target = &site->target;
        question.votes = &site->votes;
        /* A join may be woken before the kernel tells of the thread's exit. */
        bool has_holder = site->target.is_mutex || site->target.kind == TARGET_THREAD;
        question.known_tid = resume->site && has_holder ? site->target.holder : question.known_tid;
        site->length_ns = resume->site ? length_ns : site->length_ns;
    }
    if (resume->site && question.target->kind == TARGET_FUTEX && !question.known_tid)
        ask_the_host(resume, &question);
    /* Python's lock is waited for in short tries, and has a holder all the same. */
    bool timed_out = due || (site && site->timeout_ns && length_ns >= site->timeout_ns - TIMER_SLACK_NS &&
                             site->stack->sample.state != STATE_GIL);
    struct waker waker = {0};
    if (!timed_out && question.target->kind != TARGET_NOTHING)
        waker = wakers_find(&watch->turns.wakers, &question);
    waker.flags |= (is_sure ? 0 : TURN_IS_GUESS) | (site ? 0 : TURN_IS_DOUBTFUL) | (timed_out ? TURN_TIMED_OUT : 0);
    int64_t ns = waker.tid ? MIN(MAX(waker.ns, resume->blocked_ns + 1), resume->in_ns)
                           : MAX(question.earliest_ns, resume->blocked_ns + 1);
    turn_tell(watch, resume->process, resume->thread, ns,
              (struct sample){
                  .other_key = turns_key(&watch->turns, waker.tid), .turn = TURN_RESUMES, .turn_flags = waker.flags},
              NULL);
    turn_tell_queue(watch, resume->process, resume->thread, MAX(ns, question.earliest_ns), resume->in_ns,
                    resume->predecessor);
    turns->resumes_due--;
}

void blocks_resolve_all(struct watch *watch)
{
    array_each (resume, &watch->turns.resumes)
        resolve(watch, resume);
    watch->turns.resumes.count = 0;
}

void blocks_note_resume(struct watch *watch, struct watched_process *process, struct watched_thread *thread,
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
                        turns->stints,
                        wakers_predecessor(&watch->turns.wakers, record->cpu, record->ns),
                        turns->block.is_told};
}

/* A block is told once it is sure that the look did not come too late, which the next drain shows. */
void blocks_look(struct watch *watch, int64_t now_ns)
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
