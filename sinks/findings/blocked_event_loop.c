/* A function that blocks or computes inside an event loop, and so holds up every other task. */
#include "sinks/findings/rule.h"

#define FEWEST_HOLDS 2 /* what happens once is most often the program's set-up */

static bool find(const struct finding_context *context, struct finding *finding)
{
    const struct report_loop_hold *worst = NULL;
    list_each (hold, &context->data->loop_holds) {
        if (hold->holds < FEWEST_HOLDS)
            continue;
        worst = worst ?: hold;
        evidence_add(context->arena, &finding->evidence, (text_list){0}, hold->name, NULL, hold->holds, hold->total_ns);
    }
    if (!worst)
        return false;
    /* The replay also removes the brief and the single holds, which this finding is not about. */
    finding->time_ns = list_total(&finding->evidence, time_ns);
    finding->saving_ns = finding->saving_ns > finding->time_ns ? finding->time_ns : finding->saving_ns;
    const char *how_often =
        isnan(worst->holds)
            ? arena_format(context->arena, "in many short calls, for %s in all", scaled_time(worst->total_ns).text)
            : arena_format(context->arena, "%s times, for %s each time", scaled_count(worst->holds).text,
                           scaled_time(worst->total_ns / worst->holds).text);
    finding->message = arena_format(context->arena, "%s holds the event loop %s. No other task runs meanwhile.",
                                    worst->name, how_often);
    if (context_is_worth(context, PHASE_STEADY, finding->saving_ns, LEAST_SHARE))
        return true;
    /* A server is held up even if the report speaks of another process, such as its client. */
    finding->saving_ns = NAN;
    return worst->pid != context->totals->pid && context_is_worth(context, PHASE_STEADY, finding->time_ns, LEAST_SHARE);
}

FINDING_RULE(blocked_event_loop, "Await an asynchronous call instead, or move it off the loop (run_in_executor).", find,
             .order = 25, .fix = FIX_EVENT_LOOP);
