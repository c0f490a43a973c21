/* The report's answer, from the replay: the critical path, what-if, findings and the summary. */
#include "sinks/findings/findings.h"
#include "sinks/replay/follow.h"
#include "sinks/replay/process_replay.h"

#define STEPS_LISTED 50
/* A finding that saves nearly as much as a broader one is that one told more exactly. */
#define ALIKE 0.7
#define VERY_ALIKE 0.9

static const char *const step_kinds[STEP_KINDS] = {"cpu",  "waiting", "input",         "launch", "call",
                                                   "sync", "kernel",  "communication", "copy",   "gap"};

static void add_to(json_t *object, const char *key, int64_t ns)
{
    json_object_set_new(object, key, json_whole(field_amount(object, key) + (double)ns));
}

static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left, *b = right;
    return a->ns != b->ns ? COMPARE(b->ns, a->ns) : COMPARE(a->place, b->place);
}

/* Places of one kind and name are one step, with the zone and function of the largest. */
static void add_step(const struct finding_context *context, json_t *steps, struct piece piece)
{
    const struct place *place = graph_place(&context->group->graph, piece.place);
    const struct replay_totals *owner = piece.place ? context->group->ranks.items[place->key.owner] : context->totals;
    const char *zone = json_string_value(
        json_array_get(context->report->names, context->report->tables.zones.rows.items[place->key.zone].name));
    bool is_zone = (!place->name || place->key.sampled) && place->key.zone != WHOLE_RUN;
    const char *name = is_zone ? (zone ? zone : FOLDED_TEXT) : place->name ? place->name : "(no zone)";
    char *key = text_format("%d %u %s", place->key.kind, owner->index, name);
    if (!json_object_get(steps, key)) {
        json_t *step = json_pack("{ss ss so}", "kind", step_kinds[place->key.kind], "name", name, "zone",
                                 results_zone_path(context->report, place));
        if (owner != context->totals)
            json_object_set_new(step, "rank", json_integer(owner->rank));
        json_object_set_new(steps, key, step);
    }
    json_t *step = json_object_get(steps, key);
    if (is_zone && place->name && !json_object_get(step, "function") &&
        (double)piece.ns * 4 >= field_amount(step, "total_ns"))
        json_object_set_new(step, "function", json_string(place->name));
    add_to(step, "total_ns", piece.ns);
    free(key);
}

/* Folds the smallest steps into one for each kind. */
static void fold_steps(json_t *list)
{
    json_t *rest = json_object(), *step;
    while (json_array_size(list) > STEPS_LISTED) {
        step = json_array_get(list, json_array_size(list) - 1);
        const char *kind = field_text(step, "kind");
        if (!json_object_get(rest, kind))
            json_object_set_new(rest, kind, json_pack("{ss ss s[]}", "kind", kind, "name", FOLDED_TEXT, "zone"));
        add_to(json_object_get(rest, kind), "total_ns", field_id(step, "total_ns"));
        json_array_remove(list, json_array_size(list) - 1);
    }
    const char *kind;
    json_object_foreach (rest, kind, step)
        json_array_append(list, step);
    json_decref(rest);
}

static json_t *describe_path(const struct finding_context *context, const struct path *path)
{
    pieces sorted = {0};
    array_each (piece, &path->steps)
        *array_push(&sorted) = *piece;
    array_sort(&sorted, compare_pieces);
    json_t *steps = json_object(), *by_kind = json_object(), *list = json_array(), *step;
    array_each (piece, &sorted) {
        add_step(context, steps, *piece);
        add_to(by_kind, step_kinds[graph_place(&context->group->graph, piece->place)->key.kind], piece->ns);
    }
    array_free(&sorted);
    const char *key;
    json_object_foreach (steps, key, step)
        json_array_append(list, step);
    json_decref(steps);
    json_sort_by(list, "total_ns");
    fold_steps(list);
    const struct replay_totals *totals = context->totals;
    return json_pack("{so sI so so so so}", "frame", json_measured(path->frame, path->frame), "pid",
                     (json_int_t)totals->pid, "rank", json_measured(totals->rank >= 0, totals->rank), "total_ns",
                     json_whole((double)path->total_ns), "by_kind", by_kind, "steps", list);
}

static json_t *describe_critical_path(const struct finding_context *context)
{
    const struct replay_totals *totals = context->totals;
    const struct path *typical = totals_typical_path(totals);
    struct path whole = {0};
    const struct place_sums *sums;
    map_each (sums, &totals->places) {
        if (!typical && sums->path_ns > 0) {
            *array_push(&whole.steps) = (struct piece){totals_place_of(sums), sums->path_ns};
            whole.total_ns = MIN(whole.total_ns + sums->path_ns, TIME_LIMIT_NS);
        }
    }
    json_t *path = typical || (whole.total_ns && !totals->lacks_history)
                       ? describe_path(context, typical ? typical : &whole)
                       : json_null();
    json_object_set_new(path, "slowest", typical ? describe_path(context, &totals->slowest) : json_null());
    array_free(&whole.steps);
    return path;
}

static json_t *describe_what_if(const struct finding_context *context, struct report *report, uint32_t matched)
{
    json_t *changes = json_array();
    for (size_t index = 0; index < report->options.what_if_count; index++) {
        const struct what_if *change = &report->options.what_if[index];
        bool has_matched = index < CHANGES_MAX && matched >> index & 1;
        json_array_append_new(
            changes, json_pack("{ss sf sb}", "name", change->name, "factor", change->factor, "matched", has_matched));
        if (index >= CHANGES_MAX)
            report_note(report, text_format("Only the first %d of --what-if count.", CHANGES_MAX));
        else if (!has_matched)
            report_note(
                report,
                text_format("--what-if changes nothing for \"%s\": no zone, kernel, call or function has that name.",
                            change->name));
    }
    struct run_sums sums = context->totals->sums;
    const struct run_sums *retired = &context->totals->retired;
    uint64_t frames = sums.phases[PHASE_STEADY].frames -= retired->phases[PHASE_STEADY].frames;
    sums.frames_wall_ns -= retired->frames_wall_ns;
    for (int fix = 0; fix < FIXES; fix++) {
        sums.frames.ns[fix] -= retired->frames.ns[fix];
        sums.whole.ns[fix] -= retired->whole.ns[fix];
    }
    const struct replayed_times *length = frames ? &sums.frames : &sums.whole;
    double frame_ns = frames ? totals_frame_ns(&sums) : length->ns[FIX_NOTHING];
    double ratio = isnan(context_saving(context, PHASE_STEADY, FIX_WHAT_IF))
                       ? NAN
                       : length->ns[FIX_WHAT_IF] / length->ns[FIX_NOTHING];
    return json_pack("{so so so so}", "changes", changes, "frames", json_whole((double)frames), "frame_ns",
                     json_whole(frame_ns), "predicted_frame_ns", json_whole(frame_ns * ratio));
}

static json_t *find_kind(const json_t *findings, const char *kind)
{
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding) {
        if (strcmp(field_text(finding, "kind"), kind) == 0 && strcmp(field_text(finding, "phase"), "steady") == 0)
            return finding;
    }
    return NULL;
}

static const json_t *first_zone(const json_t *finding)
{
    return json_object_get(json_array_get(json_object_get(finding, "evidence"), 0), "zone");
}

static bool share_a_place(const json_t *one, const json_t *other)
{
    const json_t *a = first_zone(one), *b = first_zone(other);
    size_t depth = MIN(json_array_size(a), json_array_size(b));
    return !depth || json_equal(json_array_get(a, depth - 1), json_array_get(b, depth - 1));
}

/* The broader of two findings on the same time claims no more than the one that names its cause, and follows it. */
static void rank_findings(json_t *findings)
{
    static const struct {
        char exact[24], broad[24];
        double least_ratio;
        bool needs_one_place;
    } pairs[] = {
        {"late_rank", "input_starved", ALIKE, true},
        {"late_rank", "gpu_idle", ALIKE, true},
        {"late_rank", "exposed_communication", ALIKE, true},
        {"input_starved", "outlier_frames", ALIKE, true},
        {"input_starved", "gpu_idle", ALIKE, true},
        {"outlier_frames", "gpu_idle", ALIKE, true},
        {"tiny_copies", "pageable_copies", ALIKE, true},
        {"pageable_copies", "gpu_idle", ALIKE, false},
        {"outlier_frames", "sync_every_frame", ALIKE, false},
        {"sync_every_frame", "gpu_idle", VERY_ALIKE, false},
        {"allocation_every_frame", "gpu_idle", VERY_ALIKE, false},
    };
    for (size_t index = 0; index < COUNT_OF(pairs); index++) {
        json_t *exact = find_kind(findings, pairs[index].exact), *broad = find_kind(findings, pairs[index].broad);
        double exact_ns = field_number(exact, "saving_ns"), broad_ns = field_number(broad, "saving_ns");
        double ratio = pairs[index].least_ratio;
        if (!(exact_ns >= ratio * broad_ns && broad_ns >= ratio * exact_ns) ||
            (pairs[index].needs_one_place && !share_a_place(exact, broad)) || *field_text(broad, "part_of"))
            continue;
        json_object_set(broad, "part_of", json_object_get(exact, "kind"));
        static const char keys[][16] = {"saving_ns", "saving_share", "frame_saving_ns"};
        for (size_t key = 0; key < COUNT_OF(keys) && broad_ns > exact_ns; key++)
            json_object_set(broad, keys[key], json_object_get(exact, keys[key]));
    }
    for (size_t index = json_array_size(findings); index--;) { /* equal savings keep this order */
        if (*field_text(json_array_get(findings, index), "part_of")) {
            json_array_append(findings, json_array_get(findings, index));
            json_array_remove(findings, index);
        }
    }
    json_sort_by(findings, "saving_ns");
}

static void describe(void *state, struct report *report, json_t *document)
{
    const struct run_replay *run = state;
    struct finding_context context = {report, document, json_array(), run->told, results_subject(run), run->work_ns};
    ranks_find(&context);
    if (context.totals) {
        calls_find(&context);
        bottlenecks_find(&context);
    }
    if (context.totals && context.totals->sums.is_partial)
        report_note(
            report,
            text_format("The frames are so short that the summary, findings and critical path follow only %s of them.",
                        scaled_count((double)context.totals->sums.phases[PHASE_STEADY].frames).text));
    rank_findings(context.findings);
    bool predicts = context.totals && report->options.what_if_count;
    json_object_update_new(
        document, json_pack("{so so so so so}", "findings", context.findings, "summary", summary_make(&context),
                            "critical_path", context.totals ? describe_critical_path(&context) : json_null(), "what_if",
                            predicts ? describe_what_if(&context, report, run->matched_changes) : json_null(),
                            "rank_waits", run->rank_waits ? json_copy(run->rank_waits) : json_array()));
}

REPORT_ANALYSIS(.stage = 200, .tag = "rply", .version = 1, .state_size = sizeof(struct run_replay),
                .follow = replay_follow, .describe = describe, .free_state = results_free);
