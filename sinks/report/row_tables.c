#include "sinks/report/row_tables.h"

#define NAME_BITS 21
#define DIRECTION_BITS 3

static uint32_t append_row(struct row_table *table, uint32_t parent, name_id name)
{
    uint32_t index = table->rows.count, depth = table->rows.items[parent].depth + 1;
    *array_push(&table->rows) = (struct row){.parent = parent, .name = name, .depth = depth};
    *(uint32_t *)map_add(&table->index, key_of_pair(parent, name), sizeof index) = index;
    return index;
}

uint32_t row_table_add(struct row_table *table, uint32_t parent, name_id name, size_t rows_max)
{
    if (table->rows.items[parent].name == NAME_FOLDED)
        return parent;
    const uint32_t *index = map_find(&table->index, key_of_pair(parent, name));
    if (index)
        return *index;
    if (table->rows.count > rows_max || table->rows.items[parent].depth >= PATH_MAX_DEPTH)
        name = NAME_FOLDED;
    index = map_find(&table->index, key_of_pair(parent, name));
    return index ? *index : append_row(table, parent, name);
}

static uint64_t packed_key(struct site_key key)
{
    return (((uint64_t)key.zone << NAME_BITS | key.site) << NAME_BITS | key.call) << DIRECTION_BITS | key.direction;
}

struct site_key site_key_of(const struct site_sums *site)
{
    uint64_t key = map_key_of(site), names = key >> DIRECTION_BITS, name_mask = (1 << NAME_BITS) - 1;
    return (struct site_key){names >> 2 * NAME_BITS, names >> NAME_BITS & name_mask, names & name_mask,
                             key & ((1 << DIRECTION_BITS) - 1)};
}

struct site_sums *row_tables_site(struct row_tables *tables, struct site_key key)
{
    if (tables->sites.count >= ROWS_MAX && !map_find(&tables->sites, packed_key(key)))
        key = (struct site_key){WHOLE_RUN, NAME_FOLDED, key.call ? NAME_FOLDED : 0, key.direction};
    return map_add(&tables->sites, packed_key(key), sizeof(struct site_sums));
}

bool row_is_empty(const struct row *row)
{
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (row->series[metric])
            return false;
    }
    return !row->sums.partial_calls && !row->sums.failures;
}

void row_tables_init(struct row_tables *tables)
{
    *tables = (struct row_tables){0};
    (void)array_push(&tables->zones.rows);
    (void)array_push(&tables->kernels.rows);
    (void)array_push(&tables->api.rows);
}

static void clear_table(struct row_table *table)
{
    array_each (row, &table->rows) {
        histogram_free(&row->durations);
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
            series_delete(row->series[metric]);
        *row = (struct row){.parent = row->parent, .name = row->name, .depth = row->depth};
    }
}

void row_tables_clear(struct row_tables *tables)
{
    clear_table(&tables->zones);
    clear_table(&tables->kernels);
    clear_table(&tables->api);
    map_free(&tables->sites);
}

static void free_table(struct row_table *table)
{
    array_free(&table->rows);
    map_free(&table->index);
}

void row_tables_free(struct row_tables *tables)
{
    row_tables_clear(tables);
    free_table(&tables->zones);
    free_table(&tables->kernels);
    free_table(&tables->api);
}

static void archive_figures(struct row *row, struct archive *archive)
{
    archive_struct(archive, row->sums);
    histogram_archive(&row->durations, archive);
    size_t metrics = archive_count(archive, METRIC_COUNT);
    for (size_t metric = 0; metric < metrics; metric++) {
        bool is_known = metric < METRIC_COUNT, exists = is_known && row->series[metric];
        archive_flag(archive, &exists);
        if (!exists)
            continue;
        struct series *series = is_known ? row_series(row, metric) : memory_new(sizeof *series);
        series_archive(series, archive);
        if (!is_known)
            series_delete(series);
    }
}

static void archive_table(struct row_table *table, struct archive *archive)
{
    size_t count = archive_count(archive, table->rows.count);
    archive_figures(&table->rows.items[WHOLE_RUN], archive);
    for (size_t index = 1; index < count; index++) {
        struct row place = archive->loading ? (struct row){0} : table->rows.items[index];
        archive_value(archive, place.parent);
        archive_value(archive, place.name);
        archive->failed |=
            place.parent >= index || place.name > NAME_FOLDED || table->rows.items[place.parent].depth > PATH_MAX_DEPTH;
        if (archive->failed)
            return;
        if (archive->loading)
            append_row(table, place.parent, place.name);
        archive_figures(&table->rows.items[index], archive);
    }
}

void row_tables_archive(struct row_tables *tables, struct archive *archive)
{
    archive_table(&tables->zones, archive);
    archive_table(&tables->kernels, archive);
    archive_table(&tables->api, archive);
    sums_archive(archive, &tables->sites, site_sums_type(),
                 "key:2 calls bytes call_ns gpu_ns pageable_calls pageable_bytes pageable_ns sizes:16 largest_bytes");
    struct site_sums *site;
    map_each (site, &tables->sites) {
        struct site_key key = site_key_of(site);
        archive->failed |= key.zone >= tables->zones.rows.count || key.direction >= COPY_DIRECTIONS;
        /* Version 1 did not count tiny copies, so they go by the site's mean. */
        if (archive->version == 1 && site->calls && copy_is_tiny(site->bytes / site->calls)) {
            site->tiny_calls = site->calls;
            site->tiny_bytes = site->bytes;
            site->tiny_call_ns = site->call_ns;
            site->tiny_gpu_ns = site->gpu_ns;
        }
    }
}
