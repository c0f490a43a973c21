/* Takes each side's runs, and makes sure that they hold every figure that the gate reads: one that is missing or
 * misspelt must not count as unchanged. */
#include "core/home.h"
#include "sinks/compare/comparison.h"

#include "core/format.h"
#include "core/log.h"
#include "sinks/analyses/counter_figures.h"
#include "sinks/compare/causes.h"
#include "sinks/compare/change.h"

#include <stdio.h>
#include <strings.h>

enum { NUMBER = 1, TEXT = 2, OBJECT = 4, LIST = 8, OR_NULL = 16 };

/* An object, and the way to it in its file. */
struct cursor {
    const json_t *object;
    const struct cursor *outer; /* NULL for the report */
    const char *key;            /* for the report, its run's place */
    long index;                 /* in the list that the key names, or -1 */
};

static void spell_way(FILE *stream, const struct cursor *cursor)
{
    if (cursor->outer)
        spell_way(stream, cursor->outer);
    fputs(cursor->key, stream);
    if (cursor->index >= 0)
        fprintf(stream, "[%ld]", cursor->index);
    fputs(cursor->outer ? "." : ": ", stream);
}

static bool refuse(const struct cursor *cursor, const char *key, const char *cause)
{
    char *way;
    size_t size;
    FILE *stream = memory_checked(open_memstream(&way, &size));
    spell_way(stream, cursor);
    fclose(stream);
    log_warn("%s%s %s", way, key, cause);
    free(way);
    return false;
}

static bool has(const struct cursor *cursor, const char *key, unsigned types)
{
    const json_t *value = json_object_get(cursor->object, key);
    if (!value)
        return refuse(cursor, key, "is missing");
    if (types & OR_NULL && json_is_null(value))
        return true;
    if (types & NUMBER)
        return (json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) <= 0x1p64) ||
               refuse(cursor, key, "must be a number from 0 to 2^64");
    if (types & TEXT)
        return json_is_string(value) || refuse(cursor, key, "must be a string");
    if (types & LIST)
        return json_is_array(value) || refuse(cursor, key, "must be a list");
    return json_is_object(value) || refuse(cursor, key, "must be an object");
}

static struct cursor enter(const struct cursor *cursor, const char *key)
{
    return (struct cursor){json_object_get(cursor->object, key), cursor, key, -1};
}

static bool has_distribution(const struct cursor *per_frame, const char *key)
{
    static const char *const keys[] = {"n", "p10", "p50", "p75", "p95", "mean"};
    struct cursor times = enter(per_frame, key);
    bool is_sound = has(per_frame, key, OBJECT | OR_NULL);
    for (size_t index = 0; is_sound && json_is_object(times.object) && index < COUNT_OF(keys); index++)
        is_sound = has(&times, keys[index], NUMBER);
    return is_sound;
}

static bool has_path(const struct cursor *zone)
{
    bool is_sound = json_array_size(json_object_get(zone->object, "path"));
    field_each (name, zone->object, "path")
        is_sound &= json_is_string(name);
    return has(zone, "path", LIST) && (is_sound || refuse(zone, "path", "must list one name or more"));
}

static bool row_is_sound(const struct cursor *row, enum subject_kind kind)
{
    bool is_named = kind == FRAME || (kind == ZONE ? has_path(row) : has(row, "name", TEXT));
    if (!is_named || !has(row, "per_frame", OBJECT | OR_NULL))
        return false;
    struct cursor per_frame = enter(row, "per_frame");
    bool is_framed = json_is_object(per_frame.object);
    bool is_sound = !is_framed || has(&per_frame, "frames", NUMBER);
    for (enum figure figure = 0; is_sound && figure < FIGURES; figure++) {
        const char *key = figure_names[figure].in_report;
        if (!(figures_of_kind[kind] & BIT(figure)))
            continue;
        is_sound = has(row, key, NUMBER | OR_NULL);
        if (is_sound && is_framed)
            is_sound =
                figure < FIRST_COUNT ? has_distribution(&per_frame, key) : has(&per_frame, key, NUMBER | OR_NULL);
    }
    return is_sound;
}

static bool has_rows(const struct cursor *report, const char *key, enum subject_kind kind)
{
    if (!has(report, key, LIST))
        return false;
    field_each (row, report->object, key) {
        if (!row_is_sound(&(struct cursor){row, report, key, (long)row_index}, kind))
            return false;
    }
    return true;
}

static bool report_is_sound(const json_t *document, const char *place)
{
    struct cursor report = {document, NULL, place, -1};
    struct cursor facts = enter(&report, "run"), frames = enter(&report, "frames");
    struct cursor hardware = enter(&facts, "hardware");
    bool is_sound = has(&report, "run", OBJECT) && has(&facts, "gpu", TEXT) && has(&facts, "hardware", OBJECT) &&
                    has(&hardware, "cpu", TEXT | OR_NULL) && has(&hardware, "gpus", LIST) &&
                    has(&facts, "begin_ns", NUMBER | OR_NULL);
    for (int loss = 0; is_sound && loss < LOSS_KINDS; loss++)
        is_sound = has(&facts, loss_keys[loss], NUMBER);
    return is_sound && has(&report, "frames", OBJECT) && has(&frames, "source", TEXT) &&
           has(&frames, "name", TEXT | OR_NULL) && has(&frames, "count", NUMBER) && row_is_sound(&frames, FRAME) &&
           has_rows(&report, "zones", ZONE) && has_rows(&report, "kernels", KERNEL) &&
           has_rows(&report, "api", CUDA_CALL);
}

/* What says how the run went, as against where its time went. */
static json_t *facts_of(const json_t *report)
{
    json_t *processes = json_array();
    field_each (process, report, "processes")
        json_array_append_new(processes, json_pack("{ss ss}", "ending", field_text(process, "ending"), "damage",
                                                   field_text(process, "damage")));
    double duration_ns = field_amount(json_object_get(report, "run"), "duration_ns");
    field_each (process, report, "observed")
        duration_ns = fmax(duration_ns, field_amount(process, "duration_ns"));
    return json_pack("{sO sO sO? so sf sf sO?}", "run", json_object_get(report, "run"), "frames",
                     json_object_get(report, "frames"), "summary", json_object_get(report, "summary"), "processes",
                     processes, "rate_hz", field_amount(json_object_get(report, "sampling"), "rate_hz"), "duration_ns",
                     duration_ns, "main_thread", json_object_get(json_object_get(report, "sampling"), "main_thread"));
}

bool comparison_add_run(struct comparison *comparison, enum side side, const json_t *report, char *place)
{
    struct run *run = array_push(&comparison->runs[side]);
    *run = (struct run){.place = home_hidden(place)};
    if (!report_is_sound(report, run->place))
        return false;
    run->report = facts_of(report);
    run->has_locked_clocks = counters_locked_clocks(report);
    subjects_gather(comparison, run, report);
    return true;
}

static double start_of(const struct run *run)
{
    return field_amount(part_of(run, "run"), "begin_ns");
}

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(start_of(left), start_of(right));
}

/* Whether each side's run N began before either's run N + 1. */
static bool is_interleaved(const struct comparison *comparison)
{
    const struct run *old = comparison->runs[BASELINE].items, *new = comparison->runs[CURRENT].items;
    size_t pairs = comparison->runs[BASELINE].count;
    bool alternates = pairs >= FEWEST_PAIRS && pairs == comparison->runs[CURRENT].count;
    for (size_t pair = 1; alternates && pair < pairs; pair++)
        alternates =
            fmax(start_of(&old[pair - 1]), start_of(&new[pair - 1])) < fmin(start_of(&old[pair]), start_of(&new[pair]));
    return alternates;
}

void comparison_settle(struct comparison *comparison)
{
    for (enum side side = 0; side < SIDES; side++)
        array_sort(&comparison->runs[side], compare_starts);
    comparison->is_interleaved = is_interleaved(comparison);
    subjects_settle(comparison);
    causes_choose_statistic(comparison);
}

static const char *frame_name(const struct run *run)
{
    const json_t *frames = part_of(run, "frames");
    return *field_text(frames, "name") ? field_text(frames, "name") : field_text(frames, "source");
}

static bool have_like_frames(const struct run *one, const struct run *other)
{
    const char *source = field_text(part_of(one, "frames"), "source");
    return strcmp(source, field_text(part_of(other, "frames"), "source")) == 0 &&
           (strcmp(source, "frame") != 0 || strcasecmp(frame_name(one), frame_name(other)) == 0);
}

static char *describe_frames(const struct run *run)
{
    return run_is_one_frame(run) ? text_copy("is one frame") : text_format("has frames of \"%s\"", frame_name(run));
}

char *comparison_frames_fault(const struct comparison *comparison)
{
    const struct run *first = comparison->runs[CURRENT].items;
    each_run(run, comparison)
    {
        if (run->has_events && !measure_in(run, frame_of(comparison))->is_framed)
            return text_format("%s has no whole frame after its warm-up.", run->place);
        if (!have_like_frames(run, first)) {
            char *own = describe_frames(run), *other = describe_frames(first);
            char *fault = text_format("%s %s, but %s %s.", run->place, own, first->place, other);
            free(own);
            free(other);
            return fault;
        }
    }
    return NULL;
}

char *comparison_clocks_fault(const struct comparison *comparison)
{
    const struct run *with = NULL, *without = NULL;
    each_run(run, comparison)
    {
        *(run->has_locked_clocks ? &with : &without) = run;
    }
    return with && without ? text_format("%s had hardware counters, which lock the GPU's clocks, and %s had none",
                                         with->place, without->place)
                           : NULL;
}

void comparison_free(struct comparison *comparison)
{
    each_run(run, comparison)
    {
        json_decref(run->report);
        free(run->place);
        array_each (measure, &run->measures)
            free(*measure);
        array_free(&run->measures);
    }
    for (enum side side = 0; side < SIDES; side++)
        array_free(&comparison->runs[side]);
    subjects_free(comparison);
}
