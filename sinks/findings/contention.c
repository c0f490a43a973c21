/* Threads that spin, or wait for Python's lock. What that costs is processor time, which no replay of one thread's path
 * can turn into a saving. */
#include "sinks/findings/rule.h"

#define CPU_SHARE 0.25
#define STEADY_SHARE 0.10

static bool is_in_state(const struct place *place, fix_set fixes, unsigned state)
{
    (void)fixes;
    return place->key.sampled == state + 1;
}

static double cpu_ns(const struct finding_context *context)
{
    const uint64_t *ns = context->totals->sums.steady_state_ns;
    return (double)ns[STATE_WORKING] + (double)ns[STATE_KERNEL] + (double)ns[STATE_SPINNING];
}

static bool weigh(const struct finding_context *context, struct finding *finding, enum thread_state state)
{
    finding->time_ns = (double)context->totals->sums.steady_state_ns[state];
    if (finding->time_ns < fmax(CPU_SHARE * cpu_ns(context),
                                fmax(STEADY_SHARE * totals_length(context->totals, PHASE_STEADY), 50 * NS_PER_MS)))
        return false;
    finding->evidence =
        evidence_gathered(context->arena, evidence_where(context, PHASE_STEADY, BY_PATH, is_in_state, state));
    return true;
}

static bool find_spinning(const struct finding_context *context, struct finding *finding)
{
    list_each (earlier, &context->data->findings) {
        if (strcmp(earlier->kind, "too_many_threads") == 0 && context->data->cores.spin_share >= LEAST_SHARE)
            return false; /* that one has said so, and why */
    }
    if (!weigh(context, finding, STATE_SPINNING))
        return false;
    finding->message = arena_format(context->arena, "%s of the sampled CPU time goes to spinning in waits.",
                                    scaled_share(finding->time_ns / cpu_ns(context)).text);
    return true;
}

FINDING_RULE(spin_wait, "Even out the threads' work, or use fewer (OMP_NUM_THREADS, OMP_WAIT_POLICY=passive).",
             find_spinning, .order = 130);

static bool find_lock(const struct finding_context *context, struct finding *finding)
{
    if (!weigh(context, finding, STATE_GIL))
        return false;
    finding->message =
        arena_format(context->arena, "Threads wait %s for Python's global lock.", scaled_time(finding->time_ns).text);
    return true;
}

FINDING_RULE(interpreter_lock, "Move Python's work into processes, or into code that releases the lock.", find_lock,
             .order = 140);
