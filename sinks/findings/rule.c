#include "sinks/findings/rule.h"

#include "sinks/findings/summary.h"

/* The linker gathers what FINDING_RULE registered. */
extern HIDDEN const struct finding_rule *const __start_finding_rules[], *const __stop_finding_rules[];

static size_t rule_count(void)
{
    return ((uintptr_t)__stop_finding_rules - (uintptr_t)__start_finding_rules) / sizeof(void *);
}

fix_set rules_fixes_that_remove(const struct place *place)
{
    fix_set fixes = 0;
    for (size_t index = 0; index < rule_count(); index++) {
        const struct finding_rule *rule = __start_finding_rules[index];
        fixes |= rule->removes && rule->removes(place) ? (fix_set)1 << rule->fix : 0;
    }
    return fixes;
}

bool finding_weigh(const struct finding_context *context, struct finding *finding, enum measure measure, double share)
{
    if (!context_is_worth(context, PHASE_STEADY, finding->saving_ns, share))
        return false;
    evidence_list places = evidence_for_fix(context, PHASE_STEADY, measure, finding->fix);
    finding->time_ns = list_total(&places, time_ns);
    finding->evidence = evidence_gathered(context->arena, places);
    return true;
}

bool finding_weigh_calls(const struct finding_context *context, struct finding *finding)
{
    finding->evidence = evidence_for_fix(context, finding->phase, BY_CALLS, finding->fix);
    finding->time_ns = list_total(&finding->evidence, time_ns);
    return finding->evidence.count;
}

/* NULL if the rule finds nothing. */
static struct report_finding *apply(const struct finding_context *context, const struct finding_rule *rule)
{
    struct finding finding = {rule->fix, rule->is_of_startup ? PHASE_STARTUP : PHASE_STEADY, .saving_ns = NAN,
                              .time_ns = NAN};
    if (!context->totals && !rule->is_urgent)
        return NULL;
    if (rule->fix != FIX_NOTHING)
        finding.saving_ns = context_saving(context, finding.phase, rule->fix);
    if (!rule->find(context, &finding))
        return NULL;
    finding.message = finding.message ?: sentences_joined(context->arena, &finding.alarm);
    if (finding.alarm.count && !context->data->summary.alarm.count)
        summary_raise_alarm(context, finding.alarm, finding.advice ?: rule->advice);
    struct report_finding *row = list_add_new(context->arena, &context->data->findings, report_finding);
    double share = rule->is_urgent ? NAN : finding.saving_ns / totals_length(context->totals, finding.phase);
    row->kind = rule->kind;
    row->title = finding.title ?: no_text;
    row->leads = finding.leads;
    row->is_estimate = rule->is_estimate;
    row->message = finding.message;
    row->advice = finding.advice ?: rule->advice;
    row->time_ns = round(finding.time_ns);
    row->evidence = evidence_to_show(context->arena, finding.evidence);
    row->phase = finding.phase == PHASE_STEADY ? "steady" : "startup";
    row->place = finding.place ?: evidence_words(context->arena, list_first(&row->evidence));
    row->place = *row->place ? row->place : no_text;
    row->saving_ns = round(finding.saving_ns);
    row->saving_share = isfinite(share) ? fmin(share, 1) : NAN;
    if (!rule->is_urgent && finding.phase == PHASE_STEADY && context_steady(context)->frames)
        row->frame_saving_ns = round(context_per_frame(context, finding.saving_ns));
    return row;
}

static bool share_a_place(const struct report_finding *one, const struct report_finding *other)
{
    if (!one->evidence.count || !other->evidence.count)
        return true;
    const text_list *a = &one->evidence.items[0]->zone, *b = &other->evidence.items[0]->zone;
    size_t depth = MIN(a->count, b->count);
    const char *name = one->evidence.items[0]->name, *other_name = other->evidence.items[0]->name;
    return depth ? strcmp(a->items[depth - 1], b->items[depth - 1]) == 0
                 : !*name || !*other_name || strcmp(name, other_name) == 0;
}

/* The broader of two findings on the same time claims no more than the one that names its cause. */
static void explain(const struct report_finding *exact, const struct explained *how, struct report_finding *broad)
{
    bool are_alike = exact->saving_ns >= how->least_ratio * broad->saving_ns &&
                     (how->needs_one_place || broad->saving_ns >= how->least_ratio * exact->saving_ns);
    bool lacks_zone = how->needs_a_zone && !(exact->evidence.count && exact->evidence.items[0]->zone.count);
    if (strcmp(broad->kind, how->kind) != 0 || lacks_zone || !are_alike || *broad->part_of ||
        strcmp(exact->phase, "steady") != 0 || strcmp(broad->phase, "steady") != 0 ||
        (how->needs_one_place && !share_a_place(exact, broad)))
        return;
    broad->part_of = exact->kind;
    if (broad->saving_ns > exact->saving_ns) {
        broad->saving_ns = exact->saving_ns;
        broad->saving_share = exact->saving_share;
        broad->frame_saving_ns = exact->frame_saving_ns;
    }
}

struct outcome {
    const struct finding_rule *rule;
    struct report_finding *finding;
};

static int compare_outcomes(const void *left, const void *right)
{
    const struct finding_rule *a = ((const struct outcome *)left)->rule, *b = ((const struct outcome *)right)->rule;
    return a->order != b->order ? COMPARE(a->order, b->order) : strcmp(a->kind, b->kind);
}

void rules_apply(const struct finding_context *context)
{
    report_finding_list *findings = &context->data->findings;
    ARRAY(struct outcome) outcomes = {0};
    for (size_t index = 0; index < rule_count(); index++)
        array_push(&outcomes)->rule = __start_finding_rules[index];
    array_sort(&outcomes, compare_outcomes);
    array_each (outcome, &outcomes)
        outcome->finding = apply(context, outcome->rule);
    array_each (outcome, &outcomes) {
        for (size_t index = 0; outcome->finding && index < COUNT_OF(outcome->rule->explains); index++) {
            list_each (broad, findings)
                explain(outcome->finding, &outcome->rule->explains[index], broad);
        }
    }
    array_each (outcome, &outcomes) {
        list_each (cause, &context->data->causes) {
            if (outcome->finding && !*cause->part_of && (fix_set)cause->fixes >> outcome->rule->fix & 1)
                cause->part_of = outcome->finding->kind;
        }
    }
    size_t urgent = 0;
    array_each (outcome, &outcomes)
        urgent += outcome->finding && outcome->rule->is_urgent;
    array_free(&outcomes);
    /* Among equal savings, a finding follows the one that it is part of. */
    for (size_t index = findings->count; index--;) {
        if (*findings->items[index]->part_of)
            list_move(findings, index, findings->count - 1);
    }
    if (urgent < findings->count)
        list_sort(&((report_finding_list){findings->items + urgent, findings->count - urgent, 0}), saving_ns);
}
