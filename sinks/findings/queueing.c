/* A job whose threads queue for a core because there are too many of them, or because a quota holds them back. */
#include "core/meanings.h"
#include "sinks/findings/rule.h"

#define CROWDED_SHARE 0.25 /* of the steady state */
#define LEAST_CROWDED_NS 5e8
#define HARMLESS_THREADS 3 /* to a core, below which threads that only take turns are not worth a word */
#define TEAM_SHARE 0.15
#define THROTTLED_SHARE 0.10
#define LEAST_THROTTLED_NS 1e8

static bool lacks_a_core(const struct place *place)
{
    return place->key.sampled == STATE_RUNNABLE + 1 || place->key.sampled == STATE_SPINNING + 1;
}

/* The replay gives every thread a core at once. Only `most_ns` of that is this finding's to promise. */
static void limit_saving(const struct finding_context *context, struct finding *finding, double most_ns)
{
    if (finding->saving_ns > most_ns)
        finding->saving_ns = most_ns;
    if (!context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE))
        finding->saving_ns = NAN;
}

static const char *variable_of(const char *module)
{
    if (name_means(module, MEANS_OPENMP))
        return "OMP_NUM_THREADS";
    return name_means(module, MEANS_OPENBLAS) ? "OPENBLAS_NUM_THREADS" : NULL;
}

/* The variable that sizes the team of threads which takes much of the CPU time, or NULL. A team meets at barriers. */
static const char *team_variable(const struct report_data *data)
{
    list_each (row, &data->sampling.spinning) {
        if (row->total_ns >= LEAST_SHARE * data->sampling.times.cpu_ns && variable_of(row->module))
            return variable_of(row->module);
    }
    list_each (row, &data->functions) { /* OpenBLAS's threads always spin, so it would have shown above */
        if (row->total_ns >= TEAM_SHARE * data->sampling.times.cpu_ns && name_means(row->function.module, MEANS_OPENMP))
            return variable_of(row->function.module);
    }
    return NULL;
}

static bool uses_torch(const struct report_data *data)
{
    list_each (row, &data->functions) {
        if (name_means(row->function.module, MEANS_TORCH_LIBRARY))
            return true;
    }
    return false;
}

static bool find_crowding(const struct finding_context *context, struct finding *finding)
{
    const struct report_cores *cores = &context->data->cores;
    double steady_ns = totals_length(context->totals, PHASE_STEADY);
    if (!(cores->crowded_ns >= fmax(CROWDED_SHARE * steady_ns, LEAST_CROWDED_NS)))
        return false;
    /* The cores are full, so the job gains only the CPU time that fewer threads would not waste. */
    const char *variable = team_variable(context->data);
    double wasted = cores->spin_share + (variable ? cores->system_call_share : 0);
    if (!variable && !(wasted >= LEAST_SHARE) && cores->ready_threads < HARMLESS_THREADS * cores->usable)
        return false;
    finding->time_ns = fmin(cores->crowded_ns, steady_ns);
    limit_saving(context, finding, amount(wasted) * finding->time_ns);
    struct arena *arena = context->arena;
    finding->message = arena_format(
        arena, "About %.0f of the job's own threads%s want to run at once, and it may use %.0f core%s. %s",
        cores->ready_threads, cores->processes > 1 ? arena_format(arena, ", in %.0f processes,", cores->processes) : "",
        cores->usable, plural_ending(cores->usable),
        wasted >= LEAST_SHARE
            ? arena_format(arena, "Waiting for each other takes %s of their CPU time.", scaled_share(wasted).text)
        : variable ? "They wait for each other at every barrier."
                   : "They only take turns, so fewer may be no faster.");
    if (variable)
        finding->advice = arena_format(arena, "Set %s%s to %.0f.", variable,
                                       uses_torch(context->data) ? " or torch.set_num_threads" : "",
                                       fmax(floor(cores->usable / fmax(cores->processes, 1)), 1));
    return true;
}

FINDING_RULE(too_many_threads, "Start no more threads or workers than there are cores.", find_crowding, .order = 5,
             .fix = FIX_QUEUE, .removes = lacks_a_core);

static bool find_quota(const struct finding_context *context, struct finding *finding)
{
    const struct report_cores *cores = &context->data->cores;
    const struct run_sums *sums = &context->totals->sums;
    double steady_ns = totals_length(context->totals, PHASE_STEADY);
    double run_ns = steady_ns + totals_length(context->totals, PHASE_STARTUP);
    if (!(cores->throttled_ns >= fmax(THROTTLED_SHARE * run_ns, LEAST_THROTTLED_NS)))
        return false;
    /* The kernel gives only a total, which is shared out as the time in the queue is. */
    double share = (double)sums->steady_state_ns[STATE_RUNNABLE] / fmax((double)sums->state_ns[STATE_RUNNABLE], 1);
    finding->time_ns = fmin(cores->throttled_ns, run_ns);
    limit_saving(context, finding, finding->time_ns * share);
    finding->message =
        arena_format(context->arena, "The job's cgroup allows it %g core%s, and stopped it for about %s.", cores->quota,
                     plural_ending(cores->quota), scaled_time(finding->time_ns).text);
    return true;
}

FINDING_RULE(cpu_quota, "Raise the CPU limit (docker --cpus, limits.cpu), and size thread pools by it.", find_quota,
             .order = 4, .fix = FIX_QUEUE, .removes = lacks_a_core, .explains = {{"outlier_frames", ALIKE, false}});
