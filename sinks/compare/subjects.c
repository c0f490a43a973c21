/* Matches zones, kernels, CUDA calls and functions across the runs. */
#include "sinks/compare/comparison.h"

#include "core/meanings.h"
#include "core/zone_names.h"
#include "sinks/labels/row_names.h"

#define BOTH_SIDES (BIT(BASELINE) | BIT(CURRENT))

static uint64_t key_of(enum subject_kind kind, const struct subject *parent, const char *name, unsigned variant)
{
    const size_t rest[] = {kind, parent ? parent->index : 0, variant};
    return hash_text(name, hash_bytes(rest, sizeof rest, 0));
}

const struct subject *subject_find(const struct comparison *comparison, enum subject_kind kind,
                                   const struct subject *parent, const char *name, unsigned variant)
{
    struct subject *const *known = map_find(&comparison->by_key, key_of(kind, parent, name, variant));
    return known ? *known : NULL;
}

static struct subject *find_or_add(struct comparison *comparison, enum subject_kind kind, struct subject *parent,
                                   const char *name, unsigned variant)
{
    struct subject **known = map_add(&comparison->by_key, key_of(kind, parent, name, variant), sizeof(void *));
    if (*known)
        return *known;
    *known = arena_allocate(comparison->arena, sizeof **known);
    **known = (struct subject){kind,   arena_text(comparison->arena, name), variant,
                               parent, .index = comparison->subjects.count, .threshold = NAN};
    if (parent && kind == ZONE)
        parent->has_children = true;
    return list_add(comparison->arena, &comparison->subjects, *known);
}

static void add_measure(struct run *run, struct subject *subject, struct measure *measure)
{
    subject->is_per_frame |= measure && measure->is_framed;
    measure_merge(array_at(&run->measures, subject->index), measure);
}

/* A sampled figure is not kept by frame, so it counts as spread over them all. */
static void add_sampled(struct comparison *comparison, struct run *run, enum subject_kind kind, struct subject *zone,
                        const struct report_function_name *function, struct measure *measure)
{
    add_measure(run, find_or_add(comparison, kind, zone, function->name, strcmp(function->language, "python") == 0),
                measure);
}

/* A wait is also part of its function's TIME, which budgets limit. */
static void add_function(struct comparison *comparison, struct run *run, enum subject_kind kind,
                         const struct report_function *row)
{
    struct report_function_name owner = row->function;
    enum figure figure = kind == WAIT ? BLOCKED_TIME : CPU_TIME;
    if (name_means(owner.name, MEANS_UNNAMED) && *owner.module) /* every build has other offsets */
        owner.name = owner.module;
    run->has_own_times &= !isnan(row->own_ns);
    if (kind == WAIT && run->idle_ns > row->own_ns / 2 && strcmp(row->function.name, run->idle_in) == 0)
        return;
    if (row->self_ns > 0)
        add_sampled(comparison, run, kind, NULL, &row->function,
                    measure_of_function(comparison->arena, row->self_ns, figure, NAN));
    for (int turn = 0; turn <= (kind == WAIT) && row->own_ns > 0; turn++)
        add_sampled(comparison, run, turn ? FUNCTION : kind, NULL, &owner,
                    measure_of_function(comparison->arena, NAN, figure, row->own_ns));
}

static void add_calls(struct comparison *comparison, struct run *run, enum subject_kind kind,
                      const struct report_calls *calls)
{
    add_measure(run, find_or_add(comparison, kind, NULL, calls->name, 0), measure_of_calls(comparison->arena, calls));
}

static struct measure *measure_of(struct run *run, const struct subject *subject)
{
    return subject ? *array_at(&run->measures, subject->index) : NULL;
}

/* Only zones say how long they were queued for a core. The frames' figure is that of the roots. */
static void pass_queued_time_out(struct comparison *comparison, struct run *run, const struct subject *zone, double ns)
{
    struct measure *outer = measure_of(run, zone->parent), *frame = measure_of(run, frame_of(comparison));
    if (outer)
        outer->totals[SELF_QUEUED_TIME] -= fmax(0, ns);
    if (ns >= 0 && strcmp(run->frame_source, "root") == 0 && !(outer && outer->is_framed) &&
        zone_name_is_chosen(run->frame_name, zone->name))
        frame->totals[QUEUED_TIME] = fmax(0, frame->totals[QUEUED_TIME]) + ns;
}

/* NULL for an empty path. */
static struct subject *zone_at(struct comparison *comparison, const text_list *path, bool is_range)
{
    struct subject *zone = NULL;
    for (size_t depth = 0; depth < path->count; depth++)
        zone = find_or_add(comparison, ZONE, zone, path->items[depth], is_range && depth + 1 == path->count);
    return zone;
}

static void add_zone(struct comparison *comparison, struct run *run, const struct report_zone *row)
{
    struct subject *zone = zone_at(comparison, &row->path, row->range);
    if (!zone)
        return;
    add_measure(run, zone, measure_of_zone(comparison->arena, row));
    pass_queued_time_out(comparison, run, zone, row->sampled.runnable_ns);
    list_each (hot, &row->hot)
        add_sampled(comparison, run, FUNCTION_IN_ZONE, zone, &hot->function,
                    measure_of_function(comparison->arena, hot->self_ns, CPU_TIME, NAN));
}

static void add_readback(struct run *run, const struct subject *subject, double ns)
{
    struct measure *measure = measure_of(run, subject);
    if (measure)
        measure->totals[READBACK_TIME] = fmax(0, measure->totals[READBACK_TIME]) + ns;
}

static void add_copy_site(struct comparison *comparison, struct run *run, const struct report_copy_site *site)
{
    if (strcmp(site->direction, "DtoH") != 0)
        return;
    add_readback(run, frame_of(comparison), amount(site->at.total_ns));
    for (const struct subject *zone = zone_at(comparison, &site->at.zone, false); zone; zone = zone->parent)
        add_readback(run, zone, amount(site->at.total_ns));
}

void subjects_gather(struct comparison *comparison, struct run *run, const struct report_data *report)
{
    add_measure(run, find_or_add(comparison, FRAME, NULL, "", 0), measure_of_frames(comparison->arena, report));
    add_measure(run, find_or_add(comparison, PROGRAM, NULL, "", 0),
                measure_of_program(comparison->arena, report, run->duration_ns));
    list_each (row, &report->zones)
        add_zone(comparison, run, row);
    list_each (row, &report->kernels)
        add_calls(comparison, run, KERNEL, &row->own);
    list_each (row, &report->api)
        add_calls(comparison, run, CUDA_CALL, &row->own);
    list_each (site, &report->memcpy_sites)
        add_copy_site(comparison, run, site);
    list_each (row, &report->functions)
        add_function(comparison, run, FUNCTION, row);
    list_each (row, &report->waits)
        add_function(comparison, run, WAIT, row);
    list_each (cause, &report->causes) {
        const struct report_wait_link *first = list_first(&cause->through);
        for (unsigned variant = 0; first && !first->is_lock && variant < 2; variant++)
            find_or_add(comparison, WAIT, NULL, first->name, variant)->awaits_others = true;
    }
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

typedef LIST(const struct subject) subject_list;

/* A short run may have "task 1" and "task 2" where a longer one has added them up as "task #". */
static const char *shared_name(const struct comparison *comparison, const subject_list *marked,
                               const struct subject *zone)
{
    if (zone->kind != ZONE || !strpbrk(zone->name, "0123456789"))
        return zone->name;
    list_each (row, marked) {
        if ((*row->name == *zone->name || *row->name == NUMBER_MARK) && strcmp(row->name, zone->name) != 0 &&
            depth_of(row) == depth_of(zone) && zone_name_is_in_row(row->name, zone->name) &&
            !share_a_run(comparison, row, zone))
            return row->name;
    }
    return zone->name;
}

/* As "model.py(#): forward"; NULL unless it is a zone whose name has a source line. */
static const char *name_without_line(struct arena *arena, const struct subject *zone)
{
    size_t at = zone->kind == ZONE ? name_source_line_at(zone->name) : 0;
    const char *rest = zone->name + at + strspn(zone->name + at, "0123456789");
    return at ? arena_format(arena, "%.*s%c%s", (int)at, zone->name, NUMBER_MARK, rest) : NULL;
}

static unsigned *sides_of_name(struct map *sides, const char *name)
{
    return map_add(sides, hash_text(name, 0), sizeof(unsigned));
}

/* An edit moves the functions below it. For each name without its line, gives the sides that have it at a line where
 * the other side does not. */
static struct map find_moved_lines(const struct comparison *comparison)
{
    struct map seen = {0}, moved = {0};
    list_each (subject, &comparison->subjects) {
        each_run(run, comparison)
        {
            *sides_of_name(&seen, subject->name) |= measure_in(run, subject) ? BIT(side) : 0;
        }
    }
    list_each (subject, &comparison->subjects) {
        unsigned sides = *sides_of_name(&seen, subject->name);
        const char *name = sides != BOTH_SIDES ? name_without_line(comparison->arena, subject) : NULL;
        if (name)
            *sides_of_name(&moved, name) |= sides;
    }
    map_free(&seen);
    return moved;
}

static void join_numbered_zones(struct comparison *comparison)
{
    subject_list marked = {0};
    list_each (subject, &comparison->subjects) {
        if (subject->kind == ZONE && strchr(subject->name, NUMBER_MARK))
            list_add(comparison->arena, &marked, subject);
    }
    struct comparison joined = {.arena = comparison->arena};
    struct map moved_lines = find_moved_lines(comparison);
    struct subject **successors = arena_allocate(comparison->arena, comparison->subjects.count * sizeof *successors);
    list_each (old, &comparison->subjects) {
        const char *lineless = name_without_line(comparison->arena, old);
        bool has_moved = lineless && *sides_of_name(&moved_lines, lineless) == BOTH_SIDES;
        successors[old->index] =
            find_or_add(&joined, old->kind, old->parent ? successors[old->parent->index] : NULL,
                        has_moved ? lineless : shared_name(comparison, &marked, old), old->variant);
        successors[old->index]->awaits_others |= old->awaits_others;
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
    map_free(&comparison->by_key);
    comparison->subjects = joined.subjects;
    comparison->by_key = joined.by_key;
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
    list_each (subject, &comparison->subjects) {
        if (subject->kind == ZONE)
            link_to_whole(comparison, subject);
    }
}

text_list subject_path(struct arena *arena, const struct subject *zone)
{
    size_t depth = depth_of(zone);
    text_list path = {arena_allocate(arena, depth * sizeof *path.items), depth, depth};
    for (; zone; zone = zone->parent)
        path.items[--depth] = zone->name;
    return path;
}
