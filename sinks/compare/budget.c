/* Matches a budget's rules to the subjects, and holds the current runs to its limits. */
#include "sinks/compare/check.h"

#include "core/text.h"
#include "core/zone_names.h"
#include "sinks/compare/statistics.h"

/* Loosely, a zone's name also stands for the row that it is added up in, as "step 12" does for "step #". */
static bool is_named(const struct subject *subject, const char *name, bool loosely)
{
    return strcmp(name, subject->name) == 0 ||
           ((subject->kind == KERNEL || subject->kind == FUNCTION) && text_names_function(name, subject->name)) ||
           (subject->kind == ZONE && loosely && zone_name_is_in_row(subject->name, name));
}

static bool matches(const struct budget_rule *rule, const struct subject *subject, bool loosely)
{
    if (subject->kind != rule->kind || subject->kind == FRAME || subject->kind == PROGRAM)
        return subject->kind == rule->kind;
    if (rule->name)
        return is_named(subject, rule->name, loosely);
    size_t depth = rule->path.count;
    for (; depth && subject; depth--, subject = subject->parent) {
        if (!is_named(subject, rule->path.items[depth - 1], loosely))
            return false;
    }
    return !depth && !subject;
}

/* Returns whether there were any. */
static bool apply_to_matches(struct check *check, const struct budget_rule *rule, bool loosely)
{
    bool is_used = false;
    list_each (subject, &check->compared.subjects) {
        if (!matches(rule, subject, loosely) ||
            (rule->limits.count && subject->kind < PROGRAM && !subject_presence(&check->compared, subject, CURRENT)))
            continue;
        is_used = true;
        subject->exempt |= rule->exempt;
        subject->has_own_threshold |= !isnan(rule->threshold);
        if (!isnan(rule->threshold))
            subject->threshold = rule->threshold;
        array_each (limit, &rule->limits)
            *array_push(&check->limits) =
                (struct limit){subject, limit->figure, limit->statistic, limit->most, limit->place};
    }
    return is_used;
}

bool budget_apply_rule(struct check *check, const struct budget_rule *rule)
{
    return apply_to_matches(check, rule, false) || apply_to_matches(check, rule, true);
}

void budget_hand_down(struct check *check)
{
    if (isnan(check->threshold))
        check->threshold = DEFAULT_THRESHOLD;
    struct subject *frame = frame_of(&check->compared), *program = program_of(&check->compared);
    if (check_judges_program(check)) { /* its one frame is the run */
        program->threshold = isnan(program->threshold) ? frame->threshold : program->threshold;
        program->exempt |= frame->exempt & BIT(TIME) ? BIT(TIME) | BIT(CPU_TIME) : 0;
    }
    list_each (subject, &check->compared.subjects) {
        if (isnan(subject->threshold))
            subject->threshold = subject->parent ? subject->parent->threshold : check->threshold;
        if (subject->parent)
            subject->exempt |= subject->parent->exempt;
    }
}

/* NaN if it was not measured. */
static double figure_in_run(const struct check *check, const struct limit *limit, const struct run *run)
{
    if (limit->subject->kind == FUNCTION)
        return run->rate_hz > 0 && run->has_own_times ? fmax(0, total_in(run, limit->subject, limit->figure)) : NAN;
    if (limit->subject->kind == PROGRAM)
        return total_in(run, limit->subject, limit->figure);
    if (limit->figure >= FIRST_COUNT)
        return subject_count(&check->compared, limit->subject, run, limit->figure);
    struct sample sample;
    if (subject_time(limit->subject, run, limit->figure, &sample))
        return limit->statistic == P95 ? sample.p95 : sample.median;
    bool had_none = limit->figure == GPU_TIME && !isnan(total_in(run, frame_of(&check->compared), GPU_TIME));
    return had_none ? 0 : NAN;
}

void budget_enforce(struct check *check)
{
    array_each (limit, &check->limits) {
        numbers figures = {0};
        array_each (run, &check->compared.runs[CURRENT])
            numbers_add(&figures, figure_in_run(check, limit, run));
        double figure = numbers_quantile(&figures, 0.5);
        array_free(&figures);
        if (isnan(figure))
            check_obstruct(check, "%s limits a figure that the current runs did not measure.", limit->place);
        else
            *array_push(&check->findings) = (struct finding){.verdict = figure > limit->most ? OVER_BUDGET : IN_BUDGET,
                                                             .subject = limit->subject,
                                                             .figure = limit->figure,
                                                             .statistic = limit->statistic,
                                                             .baseline = limit->most,
                                                             .current = figure,
                                                             .noise = NAN};
    }
}
