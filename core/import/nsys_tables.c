/* Reads an export's tables of events side by side, in the order of their times, so that its size does not matter.
 * Another thread fetches the rows, a batch at a time, in the order in which the tables will run out of them. */
#include "core/import/nsys.h"
#include "core/import/read_ahead.h"
#include "core/progress.h"

#include <inttypes.h>

/* A table, as the thread that fetches sees it. */
struct source {
    const struct nsys_table *table;
    const char *filter;
    uint64_t row_count;
    struct row_query query;
    int64_t until_ns; /* the time of its last row so far */
    char *sorted_by;  /* its column of times, unless it is in order */
    bool is_open;
};

typedef ARRAY(struct source) sources;

struct batch {
    struct rows rows; /* none at the table's end */
    const struct nsys_table *table;
} APART;

/* A table, as the thread that reads sees it. */
struct cursor {
    const struct nsys_table *table;
    struct rows rows;
    int64_t begin_ns;
    struct imported_process *process; /* of the last row */
};

struct reading {
    struct nsys *nsys;
    struct read_ahead *ahead;
    ARRAY(struct cursor) cursors;
    double row_count;
    sources sources APART;
};

/* A table at its end comes after all others. */
static int64_t time_of(const struct cell *row)
{
    return row ? MIN(row[NSYS_BEGIN].number, INT64_MAX - 1) : INT64_MAX;
}

/* Most tables are in order already, and looking costs a tenth of sorting. */
static void check_order(struct database *database, struct source *source, struct rows *rows)
{
    const char *columns = source->table->columns;
    source->sorted_by = text_format("%.*s", (int)strcspn(columns, " "), columns);
    struct row_query query = rows_select(database, source->table->name, source->sorted_by, "1", NULL);
    for (int64_t last_ns = INT64_MIN; rows_fetch(&query, rows);) {
        array_each (cell, &rows->cells) {
            if (cell->number < last_ns)
                return;
            last_ns = cell->number;
        }
    }
    free(source->sorted_by);
    source->sorted_by = NULL;
}

/* One thread looks at the longest table, while the other does the rest. */
static bool check_longest(void *context, void *batch)
{
    struct source *longest = context;
    check_order(longest->query.database, longest, &((struct batch *)batch)->rows);
    return false;
}

static int prepare_the_rest(void *context)
{
    struct reading *reading = context;
    struct rows rows = {0};
    nsys_read_samples(reading->nsys);
    array_each (source, &reading->sources) {
        if (source != reading->ahead->source)
            check_order(reading->nsys->database, source, &rows);
    }
    rows_free(&rows);
    read_ahead_next(reading->ahead);
    return 0;
}

/* First a batch of each table. After that, ties go to the first table, as in read_tables(). */
static bool fetch_rows(void *context, void *into)
{
    sources *all = context;
    struct batch *batch = into;
    struct rows *rows = &batch->rows;
    struct source *due = all->items;
    array_each (source, all)
        due = due->is_open && (!source->is_open || source->until_ns < due->until_ns) ? source : due;
    if (due->until_ns == INT64_MAX)
        return false;
    batch->table = due->table;
    if (!due->is_open)
        due->query =
            rows_select(due->query.database, due->table->name, due->table->columns, due->filter, due->sorted_by);
    due->is_open = true;
    if (!rows_fetch(&due->query, rows))
        rows->cells.count = 0;
    due->until_ns = time_of(rows->cells.count ? rows->cells.items + rows->cells.count - rows->column_count : NULL);
    return !due->query.database->fault;
}

static void find_next_row(struct reading *reading, struct cursor *cursor)
{
    struct batch *batch = rows_peek(&cursor->rows) ? NULL : read_ahead_next(reading->ahead);
    if (batch && batch->table != cursor->table) { /* SQLite sorts texts after all numbers */
        database_fail(reading->nsys->database, "one of its tables has a time that is not a number");
    } else if (batch) {
        struct rows used = cursor->rows;
        cursor->rows = batch->rows;
        batch->rows = used;
    }
    cursor->begin_ns = time_of(rows_peek(&cursor->rows));
}

static void read_row(struct nsys *nsys, struct cursor *cursor)
{
    const struct cell *row = rows_peek(&cursor->rows);
    int64_t owner = row[NSYS_OWNER].number;
    if (!cursor->process || cursor->process->pid != PID_OF(owner))
        cursor->process = import_process(nsys->import, VALUE_OF_ID(PID_OF(owner)));
    struct occasion at = {cursor->process, TID_OF(owner), nsys_time(nsys, cursor->begin_ns),
                          .end_ns = nsys_time(nsys, row[NSYS_END].number)};
    if (occasion_is_sound(&at))
        nsys_read_in_windows(nsys, cursor->table, &at, row);
    else
        database_fail(nsys->database, "its table %s has a time that is out of range", cursor->table->name);
    rows_drop(&cursor->rows);
}

static int read_tables(void *context)
{
    struct reading *reading = context;
    struct nsys *nsys = reading->nsys;
    struct import *import = nsys->import;
    array_each (cursor, &reading->cursors)
        find_next_row(reading, cursor);
    for (uint64_t done = 0; !nsys->database->fault; done++) {
        struct cursor *first = reading->cursors.items;
        array_each (cursor, &reading->cursors)
            first = cursor->begin_ns < first->begin_ns ? cursor : first;
        if (first->begin_ns == INT64_MAX)
            break;
        if (batches_advance(&nsys->batches, import, nsys_time(nsys, first->begin_ns))) {
            progress_show((double)done / reading->row_count);
            const char *fault = import_count_fault(import->processes.count, import->thread_count);
            if (fault)
                database_fail(nsys->database, "%s", fault);
        }
        read_row(nsys, first);
        find_next_row(reading, first);
    }
    return 0;
}

static void add_tables(struct reading *reading, const struct nsys_table *tables, const char *filter)
{
    struct database *database = reading->nsys->database;
    for (const struct nsys_table *table = tables; table->name; table++) {
        sqlite3_stmt *count = database_query(database, "SELECT max(rowid) FROM %s", table->name);
        if (!database_has_table(database, table->name))
            continue;
        uint64_t row_count = database_next(database, count) ? column_number(count, 0) : 0;
        reading->row_count += (double)row_count;
        *array_push(&reading->cursors) = (struct cursor){.table = table};
        *array_push(&reading->sources) = (struct source){table, filter, row_count, .query.database = database->twin};
    }
}

static void read_with_help(struct reading *reading)
{
    struct source *longest = reading->sources.items;
    array_each (source, &reading->sources)
        longest = source->row_count > longest->row_count ? source : longest;
    struct batch batches[READ_AHEAD_BATCHES] = {0};
    struct read_ahead ahead = {check_longest, NULL, longest, batches, .batch_size = sizeof *batches};
    reading->ahead = &ahead;
    read_ahead_for(&ahead, prepare_the_rest, reading);
    ahead = (struct read_ahead){fetch_rows, NULL, &reading->sources, batches, .batch_size = sizeof *batches};
    read_ahead_for(&ahead, read_tables, reading);
    reading->ahead = NULL;
    struct database *database = reading->nsys->database;
    if (database->twin->fault)
        database_fail(database, "%s", database->twin->fault);
    for (struct batch *batch = batches; batch < batches + READ_AHEAD_BATCHES; batch++)
        rows_free(&batch->rows);
}

void nsys_read_events(struct nsys *nsys)
{
    struct reading reading = {.nsys = nsys};
    /* Most metrics are of no use, and SQLite passes over a row far faster than it hands one out. */
    char *of_use = text_format("metricId > 62 OR %" PRIu64 " >> metricId & 1", nsys->low_metric_ids);
    add_tables(&reading, nsys_range_tables, "1");
    add_tables(&reading, nsys_cuda_tables, "1");
    add_tables(&reading, nsys_metric_tables, of_use);
    if (reading.sources.count)
        read_with_help(&reading);
    else
        nsys_read_samples(nsys);
    array_each (source, &reading.sources)
        free(source->sorted_by);
    array_each (cursor, &reading.cursors)
        rows_free(&cursor->rows);
    array_free(&reading.cursors);
    array_free(&reading.sources);
    free(of_use);
}
