/* Tables of sums, which are filled while a run is played. One declaration gives a kind of row its C struct, and says
 * how rows add up and go into a checkpoint.
 *
 *     #define COPY_SUMS(C) C(COUNT, calls) C(COUNT, sizes, [16]) C(LARGEST, largest_bytes)
 *     SUMS(copy_sums, COPY_SUMS)
 *
 * makes `struct copy_sums` and copy_sums_type(). Checkpoints store columns by name: one may be added anywhere, or an
 * array lengthened, and what an older file lacks loads as 0. */
#pragma once

#include "core/read/archive.h"

enum sum_kind {
    SUM_COUNT,   /* uint64_t */
    SUM_AMOUNT,  /* double */
    SUM_LARGEST, /* uint64_t, of which the larger stays */
};

struct sum_column {
    char name[21];
    uint8_t kind;
    uint16_t length; /* 1 unless it is an array */
};

struct sum_type {
    const struct sum_column *columns;
    uint32_t count, size;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define SUM_MEMBER_COUNT uint64_t
#define SUM_MEMBER_AMOUNT double
#define SUM_MEMBER_LARGEST uint64_t
#define SUM_MEMBER(kind, name, ...) SUM_MEMBER_##kind name __VA_ARGS__;
#define SUM_COLUMN(kind, name, ...) {#name, SUM_##kind, sizeof(char __VA_ARGS__)},
#define SUMS(type, COLUMNS)                                                        \
    struct type {                                                                  \
        COLUMNS(SUM_MEMBER)                                                        \
    };                                                                             \
    static inline struct sum_type type##_type(void)                                \
    {                                                                              \
        static const struct sum_column columns[] = {COLUMNS(SUM_COLUMN)};          \
        return (struct sum_type){columns, COUNT_OF(columns), sizeof(struct type)}; \
    }
// NOLINTEND(bugprone-macro-parentheses)

#define TIME_SUM_COLUMNS(C) C(COUNT, ns)
SUMS(time_sum, TIME_SUM_COLUMNS)

void sums_add(struct sum_type type, void *into, const void *from);
/* Saves or loads a map of such rows. `unnamed` is for a section whose version 1 stored them without names: the columns
 * that it had, as "calls sizes:16". Otherwise it is NULL. */
void sums_archive(struct archive *archive, struct map *rows, struct sum_type type, const char *unnamed);

/* What one half of a row's key is. A report's zones and names are numbered differently from a process's. */
enum key_kind { KEY_NUMBER, KEY_ZONE, KEY_NAME };

struct sum_table {
    struct sum_type type;
    uint8_t keys[2];     /* for the high half and the low half */
    size_t limit;        /* of rows. Further keys share one, which sum_table_each() leaves out */
    const char *unnamed; /* as for sums_archive() */
    struct map rows;
};

#define FOLDED_KEY UINT64_MAX

/* Finds or adds a row. Its address lasts until the next call. */
static inline void *sum_table_at(struct sum_table *table, uint64_t key)
{
    bool has_room = table->rows.count < table->limit || map_find(&table->rows, key);
    return map_add(&table->rows, has_room ? key : FOLDED_KEY, table->type.size);
}

/* For a table of struct time_sum. */
static inline void sum_table_add_time(struct sum_table *table, uint32_t high, uint32_t low, uint64_t ns)
{
    ((struct time_sum *)sum_table_at(table, key_of_pair(high, low)))->ns += ns;
}

static inline bool sum_table_has_folded(const struct sum_table *table)
{
    return map_find(&table->rows, FOLDED_KEY);
}

#define sum_table_each(row, table) \
    map_each (row, &(table)->rows) \
        if (map_key_of(row) != FOLDED_KEY)
