/* Matches zones, kernels and CUDA calls across the runs, and reads their figures. */
#include "scripts/cli/check/check.h"

#define FEWEST_CALLS 5 /* whose deviation says something about noise */

const struct figure_names figure_names[FIGURES] = {
    [TIME] = {"total_ns", "time", "time"},
    [SELF_TIME] = {"self_ns", "self_time", "self time"},
    [GPU_TIME] = {"gpu_ns", "gpu_time", "GPU time"},
    [LAUNCHES] = {"launches", "launches", "launches"},
    [SYNCS] = {"syncs", "syncs", "synchronisations"},
    [COPIES] = {"copies", "copies", "copies"},
    [COPY_BYTES] = {"copy_bytes", "copy_bytes", "bytes copied"},
    [ALLOCATIONS] = {"allocations", "allocations", "allocations"},
    [CALLS] = {"calls", "calls", "calls"},
};

const unsigned figures_of_kind[SUBJECT_KINDS] = {
    [FRAME] = (ALL_TIMES | ALL_COUNTS) & ~BIT(SELF_TIME) & ~BIT(CALLS),
    [ZONE] = ALL_TIMES | ALL_COUNTS,
    [KERNEL] = BIT(TIME) | BIT(CALLS),
    [CUDA_CALL] = BIT(CALLS),
};

struct gathering {
    struct check *check;
    json_t *indexes; /* of the subjects, by what tells them apart */
    enum side side;
    size_t run;
};

/* `variant` tells apart rows of one name, such as a zone and a range. */
static struct subject *find_or_add(struct gathering *gathering, enum subject_kind kind, struct subject *parent,
                                   const char *name, unsigned variant)
{
    struct check *check = gathering->check;
    char *key = text_format("%d %zu %u %s", kind, parent ? parent->index : 0, variant, name);
    const json_t *known = json_object_get(gathering->indexes, key);
    size_t index = known ? (size_t)json_integer_value(known) : check->subjects.count;
    if (!known) {
        json_object_set_new(gathering->indexes, key, json_integer((json_int_t)index));
        struct subject *subject = memory_new(sizeof *subject);
        *subject = (struct subject){.kind = kind, .name = name, .parent = parent, .threshold = NAN, .index = index};
        for (enum side side = 0; side < SIDES; side++)
            subject->rows[side] = memory_new(check->runs[side].count * sizeof(json_t *));
        *array_push(&check->subjects) = subject;
    }
    free(key);
    return check->subjects.items[index];
}

static void add_row(struct gathering *gathering, enum subject_kind kind, struct subject *parent, const char *name,
                    const json_t *row)
{
    struct subject *subject;
    unsigned variant = json_is_true(json_object_get(row, "range"));
    do {
        subject = find_or_add(gathering, kind, parent, name, variant);
        variant += 2;
    } while (subject->rows[gathering->side][gathering->run]);
    subject->rows[gathering->side][gathering->run] = row;
    subject->is_per_frame |= json_is_object(json_object_get(row, "per_frame"));
}

static void add_zone(struct gathering *gathering, const json_t *row)
{
    const json_t *path = json_object_get(row, "path");
    size_t last = json_array_size(path) - 1;
    struct subject *parent = NULL;
    for (size_t depth = 0; depth < last; depth++) {
        parent = find_or_add(gathering, ZONE, parent, json_string_value(json_array_get(path, depth)), 0);
        parent->has_children = true;
    }
    add_row(gathering, ZONE, parent, json_string_value(json_array_get(path, last)), row);
}

/* A zone around all the frames, such as "main", has totals for a run: those are no whole of figures for a frame. */
static void link_to_whole(struct check *check, struct subject *zone)
{
    struct subject *whole = zone->parent;
    for (; zone->is_per_frame && whole && !whole->is_per_frame; whole = whole->parent)
        whole->wraps_frames = true;
    zone->whole = whole || !zone->is_per_frame ? whole : frame_of(check);
}

void subjects_gather(struct check *check)
{
    struct gathering gathering = {.check = check, .indexes = memory_checked(json_object())};
    for (gathering.side = 0; gathering.side < SIDES; gathering.side++) {
        for (gathering.run = 0; gathering.run < check->runs[gathering.side].count; gathering.run++) {
            const struct run *run = &check->runs[gathering.side].items[gathering.run];
            add_row(&gathering, FRAME, NULL, "", part_of(run, "frames"));
            field_each (row, run->report, "zones")
                add_zone(&gathering, row);
            field_each (row, run->report, "kernels")
                add_row(&gathering, KERNEL, NULL, field_text(row, "name"), row);
            field_each (row, run->report, "api")
                add_row(&gathering, CUDA_CALL, NULL, field_text(row, "name"), row);
        }
    }
    json_decref(gathering.indexes);
    array_each (subject, &check->subjects) {
        if ((*subject)->kind == ZONE)
            link_to_whole(check, *subject);
    }
}

size_t subject_presence(const struct check *check, const struct subject *subject, enum side side)
{
    size_t present = 0;
    for (size_t run = 0; run < check->runs[side].count; run++)
        present += subject->kind == FRAME || field_amount(subject->rows[side][run], "calls") > 0;
    return present;
}

double subject_count(const struct check *check, const struct subject *subject, enum side side, size_t run,
                     enum figure figure)
{
    const char *key = figure_names[figure].in_report;
    const json_t *row = subject->rows[side][run];
    const json_t *figures = subject->is_per_frame ? json_object_get(row, "per_frame") : row;
    if (json_is_object(figures))
        return field_number(figures, key);
    bool is_measured = figure == CALLS || !isnan(field_number(frame_of(check)->rows[side][run], key));
    return is_measured ? 0 : NAN;
}

bool subject_time(const struct subject *subject, enum side side, size_t run, const char *key, struct sample *sample)
{
    const json_t *row = subject->rows[side][run], *per_frame = json_object_get(row, "per_frame");
    const json_t *times = json_object_get(per_frame, key);
    double total = field_amount(row, key), calls = field_amount(row, "calls");
    double scatter = calls >= FEWEST_CALLS ? field_number(row, "std_ns") * calls / total : NAN;
    if (!subject->is_per_frame) {
        *sample = (struct sample){total, total, total, total, total, 1, 1, scatter};
        return total > 0;
    }
    double frames = field_amount(times, "n"), share = frames / fmax(frames, field_amount(per_frame, "frames"));
    /* At least a nanosecond, since they are compared by their logarithms. */
    *sample = (struct sample){.fast = fmax(1, field_amount(times, "p10")),
                              .median = fmax(1, field_amount(times, "p50")),
                              .upper_quartile = fmax(1, field_amount(times, "p75")),
                              .p95 = fmax(1, field_amount(times, "p95")),
                              .mean = fmax(1, field_amount(times, "mean") * share),
                              .frames = frames,
                              .share = share,
                              .scatter = scatter};
    return frames >= 1;
}
