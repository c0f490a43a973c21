/* Adds a process's totals to the report's, where the same text is the same name. */
#include "sinks/report/process_stats.h"

#include "sinks/labels/site_names.h"

name_id report_name_id(const struct report *report, const char *text)
{
    const name_id *id = map_find(&report->name_ids, hash_text(text, 0));
    return id ? *id : 0;
}

/* Sets `is_new` if the name still has to be filled in. */
static name_id intern(struct report *report, uint64_t hash, bool *is_new)
{
    const name_id *known = map_find(&report->name_ids, hash);
    *is_new = !known && report->names.count < NAME_TABLE_FULL;
    if (!*is_new)
        return known ? *known : NAME_FOLDED;
    (void)array_push(&report->names);
    return *(name_id *)map_add(&report->name_ids, hash, sizeof *known) = report->names.count - 1;
}

static name_id intern_text(struct report *report, const char *text)
{
    bool is_new;
    name_id id = intern(report, hash_text(text, 0), &is_new);
    if (is_new)
        report->names.items[id].text = arena_text(report->arena, text);
    return id;
}

name_id merge_name(const struct process_stats *stats, name_id name)
{
    return name == NAME_FOLDED ? name : intern_text(stats->report, dictionary_text(stats->process->dictionary, name));
}

static name_id merge_site_name(struct report *report, struct site_resolver *resolver, name_id site)
{
    if (site == NAME_FOLDED)
        return site;
    struct report_site *row = site_describe(resolver, site, report->arena, &report->described_sites);
    bool is_new = false;
    name_id id = row ? intern(report, (uintptr_t)row, &is_new) : 0;
    if (is_new)
        report->names.items[id] = (struct report_name){row->text, row};
    return id;
}

/* A rank may come as several processes, such as the cycles of PyTorch's profiler, and is no rival to itself. */
static void note_lead(struct lead *lead, const struct row *row, uint64_t ns, size_t process, int rank)
{
    if (ns > lead->first_ns)
        *lead = (struct lead){ns,
                              rank == lead->rank ? lead->second_ns : lead->first_ns,
                              row->durations.moments.count,
                              row->sums.size,
                              process,
                              rank};
    else if (rank != lead->rank)
        lead->second_ns = MAX(lead->second_ns, ns);
}

/* Returns whether it ran in a measured frame. */
static bool move_row(struct process_stats *stats, struct row *into, struct row *from)
{
    sums_add(row_sums_type(), &into->sums, &from->sums);
    histogram_move(&into->durations, &from->durations);
    bool is_in_frames = false;
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        struct series *series = from->series[metric];
        if (!series)
            continue;
        series_settle(series, &stats->cut);
        is_in_frames |= series->per_frame.moments.count != 0;
        from->series[metric] = NULL;
        if (!into->series[metric]) {
            into->series[metric] = series;
            continue;
        }
        into->series[metric]->total += series->total;
        histogram_merge(&into->series[metric]->per_frame, &series->per_frame);
        series_delete(series);
    }
    return is_in_frames;
}

/* Whether it may draw on the rows past ROWS_MAX. What holds for a zone holds for those around it. */
static bool matters(const struct row *row)
{
    return row->series[METRIC_GPU_NS] || row->series[METRIC_LAUNCHES] || row->series[METRIC_SYNCS] ||
           row->durations.moments.sum + row->sums.partial_ns >= LONG_ZONE_NS;
}

static uint32_t place_row(struct process_stats *stats, struct row_table *into, uint32_t parent,
                          const struct row_table *from, uint32_t index)
{
    const struct row *row = &from->rows.items[index];
    if (from != &stats->tables.zones || row->name == NAME_FOLDED)
        return row_table_find(into, parent, merge_name(stats, row->name));
    return row_table_add(into, parent, intern_text(stats->report, stats_zone_name(stats, index)),
                         matters(row) ? ZONE_ROWS_MAX : ROWS_MAX);
}

/* Returns each row's place in `into`, on the heap. */
static uint32_t *move_table(struct process_stats *stats, struct row_table *into, struct row_table *from,
                            uint64_t frames)
{
    enum { HAS_FRAMES = 1, HAS_TIME = 2 };
    const struct process *process = stats->process;
    int64_t captured_ns = MIN(stats_measured_ns(stats), process->end_ns - process->begin_ns - process->uncaptured_ns);
    uint32_t *places = memory_new(from->rows.count * sizeof *places);
    ARRAY(uint8_t) counted = {0}; /* several rows may share a place, which must count the process once */
    for (size_t index = 0; index < from->rows.count; index++) {
        struct row *row = &from->rows.items[index];
        if (index != WHOLE_RUN)
            places[index] = place_row(stats, into, places[row->parent], from, index);
        /* The zones inside a folded one are part of its time already. */
        if (index != WHOLE_RUN && places[index] == places[row->parent])
            continue;
        struct row *place = &into->rows.items[places[index]];
        uint8_t *known = array_at(&counted, places[index]), has = row_is_empty(row) ? 0 : HAS_TIME;
        if (process->rank >= 0)
            note_lead(&place->lead, row,
                      from == &stats->tables.zones ? row_total(row, METRIC_SELF_NS) : row->durations.moments.sum,
                      stats->report->data->processes.count, process->rank);
        has |= move_row(stats, place, row) ? HAS_FRAMES : 0;
        place->frames += has & ~*known & HAS_FRAMES ? frames : 0;
        place->captured_ns += has & ~*known & HAS_TIME ? captured_ns : 0;
        *known |= has;
    }
    array_free(&counted);
    return places;
}

static void merge_sites(struct process_stats *stats)
{
    struct report *report = stats->report;
    struct site_resolver *resolver = site_resolver_new(stats->process->dictionary);
    struct map site_names = {0};
    const struct site_sums *site;
    map_each (site, &stats->tables.sites) {
        struct site_key key = site_key_of(site);
        name_id *name = map_add(&site_names, key.site, sizeof *name);
        if (!*name)
            *name = merge_site_name(report, resolver, key.site);
        key = (struct site_key){stats->report_zones[key.zone], *name, key.call ? merge_name(stats, key.call) : 0,
                                key.direction};
        sums_add(site_sums_type(), row_tables_site(&report->tables, key), site);
    }
    map_free(&site_names);
    site_resolver_free(resolver);
}

void merge_tables(struct process_stats *stats)
{
    struct row_tables *into = &stats->report->tables, *from = &stats->tables;
    uint64_t frames = from->zones.rows.items[WHOLE_RUN].durations.moments.count;
    stats->report_zones = move_table(stats, &into->zones, &from->zones, frames);
    free(move_table(stats, &into->kernels, &from->kernels, frames));
    free(move_table(stats, &into->api, &from->api, frames));
    merge_sites(stats);
}
