#include "sinks/replay/sampled.h"

#include "sinks/replay/laps.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/threads.h"

#define LEAST_IMPORTS_NS (200 * NS_PER_MS)

/* Imports extend a Python program's start-up if they are most of the time that this adds to it. */
static void follow_imports(struct actor *actor, const struct sample *sample, bool is_importing, int64_t ns)
{
    int64_t least_ns = actor->imported_ns ? (ns - MAX(actor->imported_ns, actor->from_ns)) / 2
                                          : MAX(LEAST_IMPORTS_NS, (ns - actor->from_ns) / 2);
    actor->import_ns += is_importing ? sample->ns + sample->queued_ns : 0;
    if (actor->was_importing && !is_importing && !actor->last_launch && !actor->account->sums.has_frames &&
        !actor->has_met && actor->import_ns > (uint64_t)least_ns) {
        laps_end_startup(actor->account, actor->lead->charged_ns,
                         threads_cut(actor, actor->lead, actor->lead->charged_ns));
        actor->imported_ns = ns;
        actor->import_ns = 0;
    }
    actor->was_importing = is_importing;
    cast_make_room(actor->cast);
}

/* A few samples of the shutdown lack its mark, as in a __del__ or a static destructor. Once they are most, the program
 * has gone on. */
static void follow_exit(struct actor *actor, const struct sample *sample, bool is_exiting)
{
    int64_t ns = (int64_t)(sample->ns + sample->queued_ns);
    actor->exit_lead_ns = MAX(actor->exit_lead_ns + (is_exiting ? ns : -ns), 0);
    if (!actor->exit_lead_ns)
        actor->exit = 0;
    else if (!actor->exit)
        actor->exit = threads_cut(actor, actor->lead, actor->lead->charged_ns);
}

static void follow_lead(struct actor *actor, const struct sample *sample, place_id place, int64_t ns)
{
    const struct meaning *stack = map_find(&actor->stacks, sample->frame);
    enum step_kind kind = graph_place(actor->graph, place)->key.kind;
    /* A process that waits for its input matters more than the workers that make it. */
    uint64_t weight = kind == STEP_INPUT ? 3 : !(sample->flags & SAMPLE_IS_IDLE);
    actor->account->sums.lead_ns += weight * (sample->ns + sample->queued_ns);
    /* A library that sleeps is polling its workers, as joblib does. A program that sleeps means to. */
    actor->lead_awaits_others =
        kind == STEP_WAITING && (sample->state != STATE_SLEEP || stack->role & STACK_IN_LIBRARY);
    follow_exit(actor, sample, stack->role & STACK_EXITS);
    follow_imports(actor, sample, stack->role & STACK_IMPORTS, ns);
}

/* It counts as steady until the start-up is found to have lasted longer. `thread` is NULL if it has no events. */
static void add_work(struct actor *actor, const struct host_thread *thread, struct dictionary *dictionary,
                     const struct sample *sample)
{
    static const struct host_thread unrecorded = {.zone = WHOLE_RUN};
    place_id innermost = naming_innermost(actor, dictionary, sample);
    if (innermost)
        account_sums_at(actor->account, innermost, PHASE_STEADY, 0)->self_ns += (int64_t)sample->ns;
    if (!actor->lead || thread == actor->lead || !actor->lead_awaits_others ||
        actor->lead->event_ns > actor->lead->sampled_ns)
        return;
    place_id place = naming_sample(actor, thread ? thread : &unrecorded, dictionary, sample);
    account_sums_at(actor->account, place, PHASE_STEADY, 0)->aside_ns += (int64_t)(sample->ns + sample->queued_ns);
}

void sampled_add(struct actor *actor, const struct observation *observed, struct sample sample)
{
    struct account_sums *sums = &actor->account->sums;
    if (sample.flags & SAMPLE_IS_LOST)
        return;
    if (!(sample.flags & SAMPLE_IS_IDLE)) {
        sums->state_ns[sample.state] += sample.ns;
        sums->state_ns[STATE_RUNNABLE] += sample.queued_ns;
    }
    struct host_thread **known = map_find(&actor->threads, sample.tid);
    if (sample.state == STATE_WORKING || sample.state == STATE_KERNEL)
        add_work(actor, known ? *known : NULL, observed->dictionary, &sample);
    if (sample.tid != actor->account->pid && !known)
        return;
    struct host_thread *thread = threads_find(actor, sample.tid, naming_zone(actor, WHOLE_RUN)->place, observed->ns);
    if (thread->call.level)
        naming_caller(actor, thread->place, observed->dictionary, &sample);
    if (thread->call.level || thread->collective)
        return;
    place_id place = naming_sample(actor, thread, observed->dictionary, &sample);
    if (thread == actor->lead)
        follow_lead(actor, &sample, place, observed->ns);
    thread->was_working = state_is_on_cpu(sample.state) && observed->ns - thread->event_ns > NS_PER_MS;
    thread->place = place;
    thread->sampled_place = state_is_blocked(sample.state) ? 0 : place;
    thread->sampled_ns = observed->ns;
    threads_charge(actor, thread, observed->ns);
}
