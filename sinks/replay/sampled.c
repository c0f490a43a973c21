#include "sinks/replay/sampled.h"

#include "sinks/replay/goroutines.h"
#include "sinks/replay/intervals.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/settle.h"
#include "sinks/replay/stack_causes.h"
#include "sinks/replay/stretches.h"
#include "sinks/replay/teams.h"
#include "sinks/replay/threads.h"

#define LEAST_IMPORTS_NS (200 * NS_PER_MS)
#define LEAST_QUEUED_NS (5 * NS_PER_MS)

/* Imports and first compilations extend a program's start-up if they are most of the time that this adds to it. */
static void follow_imports(struct process_replay *replay, const struct sample *sample, bool is_importing, int64_t ns)
{
    int64_t least_ns = replay->imported_ns ? (ns - MAX(replay->imported_ns, replay->from_ns)) / 2
                                           : MAX(LEAST_IMPORTS_NS, (ns - replay->from_ns) / 2);
    replay->import_ns += is_importing ? sample->ns + sample->queued_ns : 0;
    if (replay->was_importing && !is_importing && !replay->last_launch && !replay->totals->sums.has_frames &&
        !replay->has_met && replay->import_ns > (uint64_t)least_ns) {
        intervals_end_startup(replay->totals, replay->lead->charged_ns,
                              threads_cut(replay, replay->lead, replay->lead->charged_ns));
        replay->imported_ns = ns;
        replay->import_ns = 0;
    }
    replay->was_importing = is_importing;
    settle_make_room(replay->group);
}

/* A few samples of the shutdown lack its mark, as in a __del__ or a static destructor. Once they are most, the program
 * has gone on. */
static void follow_exit(struct process_replay *replay, const struct sample *sample, bool is_exiting)
{
    int64_t ns = (int64_t)(sample->ns + sample->queued_ns);
    replay->exit_lead_ns = MAX(replay->exit_lead_ns + (is_exiting ? ns : -ns), 0);
    if (!replay->exit_lead_ns)
        replay->exit = 0;
    else if (!replay->exit)
        replay->exit = threads_cut(replay, replay->lead, replay->lead->charged_ns);
}

static void follow_lead(struct process_replay *replay, const struct sample *sample, place_id place,
                        const struct observation *observed)
{
    struct stack_summary stack = stacks_summary(&replay->stacks, observed->dictionary, sample->frame);
    enum step_kind kind = graph_place(replay->graph, place)->key.kind;
    /* A process that waits for its input matters more than the workers that make it. */
    uint64_t weight = kind == STEP_INPUT ? 3 : !(sample->flags & SAMPLE_IS_IDLE);
    replay->totals->sums.lead_ns += weight * (sample->ns + sample->queued_ns);
    follow_exit(replay, sample, stack.meanings & MEANING(PYTHON_EXIT));
    follow_imports(replay, sample, stack.meanings & MEANING(IMPORT) || replay->lead->compiling & FIX(COMPILING),
                   observed->ns);
}

static void add_state(struct replay_totals *totals, enum thread_state state, uint64_t ns)
{
    totals->sums.state_ns[state] += ns;
    intervals_waiting_samples(totals)->state_ns[state] += ns;
}

static void add_work(struct host_thread *thread, const struct observation *observed, const struct sample *sample,
                     place_id place)
{
    struct process_replay *replay = thread->replay;
    const struct place_key *key = &graph_place(replay->graph, place)->key;
    /* Go's threads spin only in its scheduler, and are no team. */
    bool may_wait =
        (sample->state == STATE_SPINNING && !replay->totals->has_goroutines) || key->kind == STEP_COMMUNICATION;
    struct stack_summary stack = stacks_summary(&replay->stacks, observed->dictionary, sample->frame);
    thread->links.is_blocked = false;
    stretches_add_sample(thread, place, observed->ns);
    goroutines_add_sample(thread, sample->frame, observed->ns);
    thread->sampled_ns = observed->ns;
    if (may_wait) {
        thread->spare = 0;
        if (teams_spin(thread, sample, place, observed->ns))
            return;
    } else {
        teams_end_spin(thread, observed->ns);
        teams_note_activity(thread, observed->ns);
        teams_note_work(thread, place, stack.python && stack.python == sample->frame, observed->ns);
    }
    threads_charge(replay, thread, observed->ns);
    stack_causes_count(replay, graph_place(replay->graph, place)->cause, observed->dictionary, sample,
                       (int64_t)sample->ns);
}

/* For a thread without turns. */
static void add_wait(struct host_thread *thread, const struct observation *observed, const struct sample *sample,
                     place_id place)
{
    struct process_replay *replay = thread->replay;
    struct stack_summary stack = stacks_summary(&replay->stacks, observed->dictionary, sample->frame);
    /* A library that sleeps is polling its workers, as joblib does. A program that sleeps means to. */
    bool may_await = sample->state != STATE_GPU && (sample->state != STATE_SLEEP || stack.is_in_library);
    threads_cut(replay, thread, observed->ns - (int64_t)sample->ns - sample->queued_ns);
    thread->place = place;
    thread->sampled_place = 0;
    thread->stretch.is_sampled = false;
    thread->spare = 0;
    if (sample->flags & SAMPLE_IS_IDLE && thread != replay->lead) {
        thread->links.is_waiting = thread->links.has_waited = true;
    } else if (!may_await || !teams_borrow(thread, sample, observed->ns)) {
        if (!thread->links.is_waiting || !may_await)
            teams_note_activity(thread, observed->ns);
        stack_causes_count(replay, graph_place(replay->graph, place)->cause, observed->dictionary, sample,
                           (int64_t)sample->ns);
    }
    threads_cut(replay, thread, observed->ns);
}

/* Without turns, a thread's time in the queue is told some samples late, but shows at once as a gap before a sample on
 * the CPU. */
static void charge_queue(struct process_replay *replay, struct host_thread *thread, const struct observation *observed,
                         struct sample sample)
{
    int64_t gap_ns = observed->ns - thread->charged_ns - (int64_t)sample.ns;
    int64_t ns = state_is_on_cpu(sample.state) ? gap_ns : MIN(gap_ns, (int64_t)sample.queued_ns);
    if (ns < LEAST_QUEUED_NS)
        return;
    sample.state = STATE_RUNNABLE;
    thread->place = naming_sample(replay, thread, observed->dictionary, &sample);
    threads_cut(replay, thread, thread->charged_ns + ns);
}

/* A compilation gets nodes of its own, since the zones inside it go with it. */
static void follow_compiling(struct process_replay *replay, struct host_thread *thread,
                             const struct observation *observed, const struct sample *sample)
{
    struct compile_label label =
        compiles_follow(&replay->compiles, &replay->stacks, observed->dictionary, sample, observed->ns);
    fix_set fix = !label.is_compiling ? 0 : label.is_repeat ? FIX(RECOMPILING) : FIX(COMPILING);
    if (fix == thread->compiling)
        return;
    threads_cut(replay, thread, thread->charged_ns);
    settle_make_room(replay->group);
    thread->compiling = fix;
}

void sampled_add(struct process_replay *replay, const struct observation *observed, struct sample sample)
{
    if (sample.flags & SAMPLE_IS_LOST)
        return;
    if (!(sample.flags & SAMPLE_IS_IDLE)) {
        add_state(replay->totals, sample.state, sample.ns);
        add_state(replay->totals, STATE_RUNNABLE, sample.queued_ns);
    }
    uint32_t id = threads_id_of(&sample);
    bool is_new = !map_find(&replay->threads, id);
    if (!id || (is_new && sample.flags & SAMPLE_ENDS_THREAD && id != replay->totals->pid))
        return;
    struct host_thread *thread =
        threads_find(replay, id, naming_zone(replay, WHOLE_RUN)->place,
                     observed->ns - (is_new && id != replay->totals->pid
                                         ? (int64_t)MIN(sample.ns, (uint64_t)(observed->ns - replay->from_ns))
                                         : 0));
    const struct thread_links *links = &thread->links;
    if (!links->ended_ns && (sample.flags & SAMPLE_ENDS_THREAD || (is_new && !sample.tid)))
        threads_retire(replay, thread);
    if (thread->call.level)
        naming_caller(replay, thread->place, observed->dictionary, &sample);
    if (threads_is_inside(thread))
        return;
    if (!links->is_followed || state_is_on_cpu(sample.state) || links->is_blocked)
        follow_compiling(replay, thread, observed, &sample);
    place_id place = naming_sample(replay, thread, observed->dictionary, &sample);
    if (thread == replay->lead)
        follow_lead(replay, &sample, place, observed);
    /* Turns say better when a thread waited, and when it did what a poll has found out afterwards with no stack. */
    bool is_late = sample.flags & SAMPLE_LACKS_NATIVE &&
                   (links->is_blocked || !stacks_summary(&replay->stacks, observed->dictionary, sample.frame).python);
    is_late |= sample.flags & SAMPLE_ENDS_THREAD && links->is_blocked;
    if (!links->is_followed) {
        charge_queue(replay, thread, observed, sample);
    } else if (!state_is_on_cpu(sample.state) || is_late || links->ended_ns) {
        if (state_is_on_cpu(sample.state))
            stack_causes_count(replay, graph_place(replay->graph, sample.frame ? place : links->worked_in)->cause,
                               observed->dictionary, &sample, (int64_t)sample.ns);
        return;
    }
    thread->was_working = state_is_on_cpu(sample.state) && observed->ns - thread->event_ns > NS_PER_MS;
    (state_is_on_cpu(sample.state) ? add_work : add_wait)(thread, observed, &sample, place);
    settle_make_room(replay->group);
}
