/* Matches zones, kernels, CUDA calls and functions across the runs. */
#include "sinks/compare/comparison.h"

#include "core/zone_names.h"
#include "sinks/labels/row_names.h"

#define BOTH_SIDES (BIT(BASELINE) | BIT(CURRENT))

static char *key_of(enum subject_kind kind, const struct subject *parent, const char *name, unsigned variant)
{
    return text_format("%d %zu %u %s", kind, parent ? parent->index : 0, variant, name);
}

const struct subject *subject_find(const struct comparison *comparison, enum subject_kind kind,
                                   const struct subject *parent, const char *name, unsigned variant)
{
    char *key = key_of(kind, parent, name, variant);
    const json_t *index = json_object_get(comparison->indexes, key);
    free(key);
    return index && comparison->subjects.count ? comparison->subjects.items[json_integer_value(index)] : NULL;
}

static struct subject *find_or_add(struct comparison *comparison, enum subject_kind kind, struct subject *parent,
                                   const char *name, unsigned variant)
{
    const struct subject *known = subject_find(comparison, kind, parent, name, variant);
    if (known)
        return comparison->subjects.items[known->index];
    if (!comparison->indexes)
        comparison->indexes = memory_checked(json_object());
    char *key = key_of(kind, parent, name, variant);
    json_object_set_new_nocheck(comparison->indexes, key, json_integer((json_int_t)comparison->subjects.count));
    free(key);
    struct subject *subject = memory_new(sizeof *subject);
    *subject =
        (struct subject){kind, text_copy(name), variant, parent, .index = comparison->subjects.count, .threshold = NAN};
    if (parent && kind == ZONE)
        parent->has_children = true;
    return *array_push(&comparison->subjects) = subject;
}

static void add_measure(struct run *run, struct subject *subject, struct measure *measure)
{
    subject->is_per_frame |= measure && measure->is_framed;
    measure_merge(array_at(&run->measures, subject->index), measure);
}

/* A sampled figure is not kept by frame, so it counts as spread over them all. */
static void add_functions(struct comparison *comparison, struct run *run, const json_t *holder, const char *key,
                          enum subject_kind kind, struct subject *zone)
{
    field_each (row, holder, key) {
        bool is_python = strcmp(field_text(row, "language"), "python") == 0;
        if (field_amount(row, "self_ns") > 0)
            add_measure(run, find_or_add(comparison, kind, zone, field_text(row, "name"), is_python),
                        measure_read(row));
    }
}

static struct measure *measure_of(struct run *run, const struct subject *subject)
{
    return subject ? *array_at(&run->measures, subject->index) : NULL;
}

/* Only zones say how long they were queued for a core. The frames' figure is that of the roots. */
static void pass_queued_time_out(struct comparison *comparison, struct run *run, const struct subject *zone, double ns)
{
    struct measure *outer = measure_of(run, zone->parent), *frame = measure_of(run, frame_of(comparison));
    const json_t *frames = part_of(run, "frames");
    if (outer)
        outer->totals[SELF_QUEUED_TIME] -= fmax(0, ns);
    if (ns >= 0 && strcmp(field_text(frames, "source"), "root") == 0 && !(outer && outer->is_framed) &&
        zone_name_is_chosen(field_text(frames, "name"), zone->name))
        frame->totals[QUEUED_TIME] = fmax(0, frame->totals[QUEUED_TIME]) + ns;
}

/* An older report has a row for each address and sequence number. NULL for an empty path. */
static struct subject *zone_at(struct comparison *comparison, const json_t *row, const char *key)
{
    struct subject *zone = NULL;
    size_t depth = json_array_size(json_object_get(row, key));
    field_each (name, row, key) {
        if (!json_is_string(name))
            return NULL;
        char *plain = text_copy(json_string_value(name));
        zone_name_plain(json_string_value(name), plain);
        zone = find_or_add(comparison, ZONE, zone, plain,
                           name_index + 1 == depth && json_is_true(json_object_get(row, "range")));
        free(plain);
    }
    return zone;
}

static void add_zone(struct comparison *comparison, struct run *run, const json_t *row)
{
    struct subject *zone = zone_at(comparison, row, "path");
    if (!zone)
        return;
    add_measure(run, zone, measure_read(row));
    pass_queued_time_out(comparison, run, zone, field_number(row, "runnable_ns"));
    add_functions(comparison, run, row, "hot", FUNCTION_IN_ZONE, zone);
}

static void add_readback(struct run *run, const struct subject *subject, double ns)
{
    struct measure *measure = measure_of(run, subject);
    if (measure)
        measure->totals[READBACK_TIME] = fmax(0, measure->totals[READBACK_TIME]) + ns;
}

static void add_copy_site(struct comparison *comparison, struct run *run, const json_t *site)
{
    if (strcmp(field_text(site, "direction"), "DtoH") != 0)
        return;
    add_readback(run, frame_of(comparison), field_amount(site, "total_ns"));
    for (const struct subject *zone = zone_at(comparison, site, "zone"); zone; zone = zone->parent)
        add_readback(run, zone, field_amount(site, "total_ns"));
}

void subjects_gather(struct comparison *comparison, struct run *run, const json_t *report)
{
    add_measure(run, find_or_add(comparison, FRAME, NULL, "", 0), measure_read(json_object_get(report, "frames")));
    field_each (row, report, "zones")
        add_zone(comparison, run, row);
    field_each (row, report, "kernels")
        add_measure(run, find_or_add(comparison, KERNEL, NULL, field_text(row, "name"), 0), measure_read(row));
    field_each (row, report, "api")
        add_measure(run, find_or_add(comparison, CUDA_CALL, NULL, field_text(row, "name"), 0), measure_read(row));
    run->has_events = run->measures.count > 1;
    field_each (site, report, "memcpy_sites")
        add_copy_site(comparison, run, site);
    add_functions(comparison, run, report, "functions", FUNCTION, NULL);
    add_functions(comparison, run, report, "waits", WAIT, NULL);
}

static bool share_a_run(const struct comparison *comparison, const struct subject *one, const struct subject *other)
{
    each_run(run, comparison)
    {
        if (measure_in(run, one) && measure_in(run, other))
            return true;
    }
    return false;
}

static size_t depth_of(const struct subject *subject)
{
    size_t depth = 0;
    for (; subject; subject = subject->parent)
        depth++;
    return depth;
}

typedef ARRAY(const struct subject *) subject_list;

/* One run may have "step 1" and "step 2" where another, such as a newer one, has added them up as "step #". */
static const char *shared_name(const struct comparison *comparison, const subject_list *marked,
                               const struct subject *zone)
{
    if (zone->kind != ZONE || !strpbrk(zone->name, "0123456789"))
        return zone->name;
    array_each (each, marked) {
        const struct subject *row = *each;
        if ((*row->name == *zone->name || *row->name == NUMBER_MARK) && strcmp(row->name, zone->name) != 0 &&
            depth_of(row) == depth_of(zone) && zone_name_is_in_row(row->name, zone->name) &&
            !share_a_run(comparison, row, zone))
            return row->name;
    }
    return zone->name;
}

/* As "model.py(#): forward", on the heap; NULL unless it is a zone whose name has a source line. */
static char *name_without_line(const struct subject *zone)
{
    size_t at = zone->kind == ZONE ? name_source_line_at(zone->name) : 0;
    const char *rest = zone->name + at + strspn(zone->name + at, "0123456789");
    return at ? text_format("%.*s%c%s", (int)at, zone->name, NUMBER_MARK, rest) : NULL;
}

static unsigned *sides_of_name(struct map *sides, const char *name)
{
    return map_add(sides, hash_bytes(name, strlen(name), 0), sizeof(unsigned));
}

/* An edit moves the functions below it. For each name without its line, gives the sides that have it at a line where
 * the other side does not. */
static struct map find_moved_lines(const struct comparison *comparison)
{
    struct map seen = {0}, moved = {0};
    array_each (subject, &comparison->subjects) {
        each_run(run, comparison)
        {
            *sides_of_name(&seen, (*subject)->name) |= measure_in(run, *subject) ? BIT(side) : 0;
        }
    }
    array_each (subject, &comparison->subjects) {
        unsigned sides = *sides_of_name(&seen, (*subject)->name);
        char *name = sides != BOTH_SIDES ? name_without_line(*subject) : NULL;
        if (name)
            *sides_of_name(&moved, name) |= sides;
        free(name);
    }
    map_free(&seen);
    return moved;
}

static void join_numbered_zones(struct comparison *comparison)
{
    subject_list marked = {0};
    array_each (subject, &comparison->subjects) {
        if ((*subject)->kind == ZONE && strchr((*subject)->name, NUMBER_MARK))
            *array_push(&marked) = *subject;
    }
    struct comparison joined = {0};
    struct map moved_lines = find_moved_lines(comparison);
    struct subject **successors = memory_new(comparison->subjects.count * sizeof *successors);
    array_each (each, &comparison->subjects) {
        const struct subject *old = *each;
        char *lineless = name_without_line(old);
        bool has_moved = lineless && *sides_of_name(&moved_lines, lineless) == BOTH_SIDES;
        successors[old->index] =
            find_or_add(&joined, old->kind, old->parent ? successors[old->parent->index] : NULL,
                        has_moved ? lineless : shared_name(comparison, &marked, old), old->variant);
        free(lineless);
    }
    map_free(&moved_lines);
    each_run(run, comparison)
    {
        struct run moved = {0};
        array_each (measure, &run->measures)
            add_measure(&moved, successors[measure - run->measures.items], *measure);
        array_free(&run->measures);
        run->measures = moved.measures;
    }
    subjects_free(comparison);
    comparison->subjects = joined.subjects;
    comparison->indexes = joined.indexes;
    free(successors);
    array_free(&marked);
}

/* A zone around all the frames, such as "main", has totals for a run: those are no whole of figures for a frame. */
static void link_to_whole(struct comparison *comparison, struct subject *zone)
{
    struct subject *whole = zone->parent;
    for (; zone->is_per_frame && whole && !whole->is_per_frame; whole = whole->parent)
        whole->wraps_frames = true;
    zone->whole = whole || !zone->is_per_frame ? whole : frame_of(comparison);
}

void subjects_settle(struct comparison *comparison)
{
    join_numbered_zones(comparison);
    array_each (subject, &comparison->subjects) {
        if ((*subject)->kind == ZONE)
            link_to_whole(comparison, *subject);
    }
}

void subjects_free(struct comparison *comparison)
{
    array_each (subject, &comparison->subjects) {
        free((*subject)->name);
        free(*subject);
    }
    array_free(&comparison->subjects);
    json_decref(comparison->indexes);
}

json_t *subject_path(const struct subject *zone)
{
    json_t *path = json_array();
    for (; zone; zone = zone->parent)
        json_array_insert_new(path, 0, json_string(zone->name));
    return path;
}
