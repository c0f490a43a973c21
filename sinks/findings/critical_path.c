#include "sinks/findings/critical_path.h"

#define STEPS_LISTED 50

/* Places of one kind and name are one step, with the zone and function of the largest. */
static void add_step(const struct finding_context *context, struct report_path *path, struct map *steps,
                     struct piece piece)
{
    const struct place *place = graph_place(&context->group->graph, piece.place);
    const struct replay_totals *owner = piece.place ? context->group->ranks.items[place->key.owner] : context->totals;
    bool is_zone = (!place->name || place->key.sampled) && place->key.zone != WHOLE_RUN;
    const char *name =
        is_zone ? report_name_text(context->report, context->report->tables.zones.rows.items[place->key.zone].name)
                : place->name ?: "(no zone)";
    struct report_path_step **known =
        map_add(steps, hash_text(name, key_of_pair(place->key.kind, owner->index)), sizeof(void *));
    struct report_path_step *step = *known;
    if (!step) {
        step = *known = list_add_new(context->arena, &path->steps, report_path_step);
        step->kind = report_time_by_kind_type().columns[place->key.kind].name;
        step->name = arena_text(context->arena, name);
        step->zone = results_zone_path(context->report, place);
        step->rank = measured(owner != context->totals && owner->rank >= 0, owner->rank);
        step->total_ns = 0;
    }
    if (is_zone && place->name && step->function == no_text && (double)piece.ns * 4 >= step->total_ns)
        step->function = arena_text(context->arena, place->name);
    step->total_ns += (double)piece.ns;
    double *of_kind = row_number_at(report_time_by_kind_type(), &path->by_kind, place->key.kind);
    *of_kind = amount(*of_kind) + (double)piece.ns;
}

static uint64_t kind_key(const void *step)
{
    return hash_text(((const struct report_path_step *)step)->kind, 0);
}

/* Folds the smallest steps into one for each kind. */
static void fold_steps(struct arena *arena, struct report_path *path)
{
    report_path_step_list rest = {0};
    while (path->steps.count > STEPS_LISTED)
        list_add(arena, &rest, path->steps.items[--path->steps.count]);
    list_group(arena, &rest, report_path_step, kind_key);
    list_each (step, &rest) {
        *step = (struct report_path_step){true, step->kind, FOLDED_TEXT, {0}, step->total_ns, NAN, no_text};
        list_add(arena, &path->steps, step);
    }
}

static void describe_path(const struct finding_context *context, const struct path *path, struct report_path *row)
{
    pieces sorted = {0};
    array_each (piece, &path->steps)
        *array_push(&sorted) = *piece;
    pieces_sort(&sorted);
    struct map steps = {0};
    array_each (piece, &sorted)
        add_step(context, row, &steps, *piece);
    map_free(&steps);
    array_free(&sorted);
    list_sort(&row->steps, total_ns);
    fold_steps(context->arena, row);
    row->exists = row->by_kind.exists = true;
    row->frame = measured(path->frame, (double)path->frame);
    row->pid = context->totals->pid;
    row->rank = measured(context->totals->rank >= 0, context->totals->rank);
    row->total_ns = (double)path->total_ns;
}

void critical_path_describe(const struct finding_context *context)
{
    const struct replay_totals *totals = context->totals;
    struct report_critical_path *row = &context->data->critical_path;
    const struct path *typical = totals_typical_path(totals);
    if (typical) {
        row->exists = true;
        describe_path(context, typical, &row->typical);
        describe_path(context, &totals->slowest, &row->slowest);
        return;
    }
    struct path whole = {0};
    const struct place_sums *sums;
    map_each (sums, &totals->places) {
        int64_t ns = (int64_t)MIN(sums->path_ns, (uint64_t)(TIME_LIMIT_NS - whole.total_ns));
        if (ns)
            *array_push(&whole.steps) = (struct piece){totals_place_of(sums), ns};
        whole.total_ns += ns;
    }
    row->exists = whole.total_ns && !totals->lacks_history;
    if (row->exists)
        describe_path(context, &whole, &row->typical);
    array_free(&whole.steps);
}
