#include "sinks/replay/sampled.h"

#include "sinks/replay/laps.h"
#include "sinks/replay/naming.h"
#include "sinks/replay/threads.h"

#define LEAST_IMPORTS_NS (200 * NS_PER_MS)

/* A Python program is starting up for as long as most of its time so far has gone to imports. */
static void follow_imports(struct actor *actor, const struct sample *sample, int64_t ns)
{
    const struct meaning *stack = map_find(&actor->stacks, sample->frame);
    bool is_importing = stack->role & STACK_IMPORTS;
    actor->import_ns += is_importing ? sample->ns + sample->queued_ns : 0;
    if (actor->was_importing && !is_importing && !actor->last_launch && !actor->account->sums.has_frames &&
        !actor->has_met && actor->import_ns > (uint64_t)MAX(LEAST_IMPORTS_NS, (ns - actor->from_ns) / 2))
        laps_end_startup(actor->account, actor->lead->charged_ns,
                         threads_cut(actor, actor->lead, actor->lead->charged_ns));
    actor->was_importing = is_importing;
    cast_make_room(actor->cast);
}

void sampled_add(struct actor *actor, const struct observation *observed, struct sample sample)
{
    struct account_sums *sums = &actor->account->sums;
    if (sample.flags & SAMPLE_IS_LOST)
        return;
    bool is_idle = sample.flags & SAMPLE_IS_IDLE;
    if (!is_idle) {
        sums->state_ns[sample.state] += sample.ns;
        sums->state_ns[STATE_RUNNABLE] += sample.queued_ns;
    }
    if (sample.tid != actor->account->pid && !map_find(&actor->threads, sample.tid))
        return;
    struct host_thread *thread = threads_find(actor, sample.tid, naming_zone(actor, WHOLE_RUN)->place, observed->ns);
    if (thread->call.level)
        naming_caller(actor, thread->place, observed->dictionary, &sample);
    if (thread->call.level || thread->collective)
        return;
    place_id place = naming_sample(actor, thread, observed->dictionary, &sample);
    if (thread == actor->lead) {
        /* A process that waits for its input matters more than the workers that make it. */
        uint64_t weight = graph_place(actor->graph, place)->key.kind == STEP_INPUT ? 3 : !is_idle;
        sums->lead_ns += weight * (sample.ns + sample.queued_ns);
        follow_imports(actor, &sample, observed->ns);
    }
    thread->was_working = state_is_on_cpu(sample.state) && observed->ns - thread->event_ns > NS_PER_MS;
    thread->place = place;
    thread->sampled_place = state_is_blocked(sample.state) ? 0 : place;
    thread->sampled_ns = observed->ns;
    threads_charge(actor, thread, observed->ns);
}
