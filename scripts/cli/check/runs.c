/* Loads each side's runs, and makes sure that they hold every figure that the gate reads: one that is missing or
 * misspelt must not count as unchanged. */
#include "scripts/cli/check/check.h"

#include "core/format.h"
#include "core/log.h"
#include "scripts/cli/inputs.h"

#include <stdio.h>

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

static bool run_is_sound(const struct run *run)
{
    struct cursor report = {run->report, NULL, run->place, -1};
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

/* Takes `place`. */
static bool add_run(runs *side, json_t *report, char *place)
{
    struct run *run = array_push(side);
    *run = (struct run){json_incref(report), place};
    return run_is_sound(run);
}

bool runs_load(runs *side, char *path, const struct report_options *options)
{
    json_t *document = inputs_load_report(&path, 1, options);
    if (!document)
        return false;
    const json_t *repeats = json_object_get(document, "runs");
    bool is_sound = true;
    if (!repeats)
        is_sound = add_run(side, document, text_copy(path));
    else if (!json_array_size(repeats))
        is_sound = refuse(&(struct cursor){document, NULL, path, -1}, "runs", "must list one report or more");
    field_each (report, document, "runs")
        is_sound = is_sound && add_run(side, report, text_format("%s: runs[%zu]", path, report_index));
    json_decref(document);
    return is_sound;
}

static int compare_starts(const void *left, const void *right)
{
    return COMPARE(field_amount(part_of(left, "run"), "begin_ns"), field_amount(part_of(right, "run"), "begin_ns"));
}

void runs_sort(runs *side)
{
    array_sort(side, compare_starts);
}
