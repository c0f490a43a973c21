/* A call that fails returns at once, so a run that lost its GPU looks faster, and has fewer launches too. */
#include "sinks/compare/check.h"

#include "core/call_kinds.h"

struct worst {
    const struct run *run;
    double share; /* of its calls that failed */
};

static struct worst worst_run(const struct check *check, const struct subject *call, enum side side)
{
    struct worst worst = {0};
    array_each (run, &check->compared.runs[side]) {
        double share = total_in(run, call, FAILURES) / total_in(run, call, CALLS);
        if (share > worst.share)
            worst = (struct worst){run, share};
    }
    return worst;
}

/* NULL if there were none. */
static const char *describe_failures(const struct check *check, const struct subject *call, struct worst worst)
{
    if (!worst.run)
        return NULL;
    return check_format(check, "In %s, %.0f of %.0f calls of %s failed", worst.run->place,
                        total_in(worst.run, call, FAILURES), total_in(worst.run, call, CALLS), call->name);
}

/* Programs probe with calls that may fail, and allocators free their caches and try again. So failures stand in the
 * way if they are of calls that do the work, and either usual or more than the baseline's. */
void failures_examine(struct check *check)
{
    const char *gravest = NULL, *other = NULL;
    list_each (call, &check->compared.subjects) {
        if (call->kind != CUDA_CALL)
            continue;
        struct worst before = worst_run(check, call, BASELINE), after = worst_run(check, call, CURRENT);
        enum call_kind kind = call_kind_of(call->name);
        bool does_work = call_kind_has(kind, CALL_QUEUES_WORK | CALL_WAITS);
        bool is_usual = fmax(before.share, after.share) > 0.5, is_more = after.share > 2 * before.share;
        bool is_grave = (is_usual && (does_work || kind == CALL_ALLOCATE)) || (is_more && does_work);
        if (is_grave && !gravest)
            gravest = describe_failures(check, call, after.share >= before.share ? after : before);
        else if (!is_grave && (is_more || does_work) && !other)
            other = describe_failures(check, call, after);
    }
    if (gravest && !check->allows_failures)
        check_obstruct(check, "%s, so its work was not done. Mend that, or pass --allow-failed.", gravest);
    else if (gravest || other)
        check_warn(check, "%s.", gravest ? gravest : other);
}
