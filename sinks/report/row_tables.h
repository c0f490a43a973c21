/* The figures that add up across processes: zones, kernels, CUDA calls and sites. A process's are named by its
 * dictionary's ids, and the report's by its own. */
#pragma once

#include "core/records.h"
#include "sinks/tables/report_data.h"
#include "sinks/tables/series.h"
#include "sinks/tables/sums.h"

#define ROWS_MAX 10000
/* Past ROWS_MAX, zones that take long or start GPU work still get rows, up to this many in all. */
#define ZONE_ROWS_MAX 60000
#define LONG_ZONE_NS NS_PER_MS
#define PATH_MAX_DEPTH 256
/* Names the row that takes whatever comes past those limits. */
#define NAME_FOLDED (NAME_TABLE_FULL + 1)
/* The first row of every table is the parent of the top level. Among zones it stands for the frame itself. */
#define WHOLE_RUN 0

enum metric {
    METRIC_CALLS,
    METRIC_TOTAL_NS,
    METRIC_SELF_NS,
    METRIC_GPU_NS,
    METRIC_SYNC_NS,
    METRIC_ALLOCATION_NS,
    METRIC_LAUNCHES,
    METRIC_SYNCS,
    METRIC_COPIES,
    METRIC_COPY_BYTES,
    METRIC_ALLOCATIONS,
    METRIC_COUNT
};

/* Checkpoints hold these in this order, once for each row, so a new one goes at the end. */
#define ROW_SUMS(C)                                                                                \
    C(COUNT, partial_calls)                                                                        \
    C(COUNT, partial_ns)                                                                           \
    C(COUNT, failures)                                                                             \
    C(COUNT, idle_ns)                                                                              \
    C(COUNT, unconfirmed_idle_ns) /* since the last GPU operation; it counts if another follows */ \
    C(COUNT, ranges)                                                                               \
    C(COUNT, size) /* of a kernel's runs, as in their labels */
SUMS(row_sums, ROW_SUMS)

/* Which rank spent most time in a kernel, or self time in a zone, and how much the next one did. */
struct lead {
    uint64_t first_ns, second_ns;
    uint64_t calls, size; /* of the first */
    size_t process;
    int rank;
};

struct row {
    uint32_t parent; /* always an earlier row */
    name_id name;
    uint32_t depth;
    struct histogram durations;
    struct series *series[METRIC_COUNT]; /* each NULL until it has something */
    struct row_sums sums;
    /* In the report's totals only: */
    uint64_t frames;      /* measured ones, of the processes where it ran in any */
    uint64_t captured_ns; /* of the processes where it ran */
    struct lead lead;
};

struct row_table {
    ARRAY(struct row) rows;
    struct map index; /* of uint32_t, by parent and name */
};

#define SIZE_CLASSES 16
#define TINY_BYTES 4096

/* Such a copy takes as long as one that moves nothing. */
static inline bool copy_is_tiny(uint64_t bytes)
{
    return bytes && bytes < TINY_BYTES;
}

static inline uint64_t size_class_limit(int size_class)
{
    return UINT64_C(64) << 2 * size_class;
}

struct site_key {
    uint32_t zone;
    name_id site;
    name_id call; /* 0 for a copy */
    uint32_t direction;
};

// clang-format off
#define SITE_SUMS(C) \
    C(COUNT, calls) C(COUNT, bytes) C(COUNT, call_ns) C(COUNT, gpu_ns) \
    C(COUNT, pageable_calls) C(COUNT, pageable_bytes) C(COUNT, pageable_ns) \
    C(COUNT, tiny_calls) C(COUNT, tiny_bytes) C(COUNT, tiny_call_ns) C(COUNT, tiny_gpu_ns) \
    C(COUNT, sizes, [SIZE_CLASSES]) C(LARGEST, largest_bytes)
// clang-format on
SUMS(site_sums, SITE_SUMS)

struct row_tables {
    struct row_table zones, kernels, api;
    struct map sites; /* of struct site_sums */
};

void row_tables_init(struct row_tables *tables);
/* Forgets the figures but keeps the rows, which open spans refer to. */
void row_tables_clear(struct row_tables *tables);
void row_tables_archive(struct row_tables *tables, struct archive *archive);
void row_tables_free(struct row_tables *tables);

/* Finds or adds a row. Addresses of rows last until the next call. */
uint32_t row_table_add(struct row_table *table, uint32_t parent, name_id name, size_t rows_max);
/* Finds or adds one. Its address lasts until the next call. */
struct site_sums *row_tables_site(struct row_tables *tables, struct site_key key);
struct site_key site_key_of(const struct site_sums *site);
bool row_is_empty(const struct row *row);

static inline uint32_t row_table_find(struct row_table *table, uint32_t parent, name_id name)
{
    const uint32_t *index = map_find(&table->index, key_of_pair(parent, name));
    return likely(index) ? *index : row_table_add(table, parent, name, ROWS_MAX);
}

static inline struct series *row_series(struct row *row, enum metric metric)
{
    if (unlikely(!row->series[metric]))
        row->series[metric] = memory_new(sizeof(struct series));
    return row->series[metric];
}

static inline uint64_t row_total(const struct row *row, enum metric metric)
{
    return row->series[metric] ? row->series[metric]->total : 0;
}
