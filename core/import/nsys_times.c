/* An export's time axis: its origin, and the windows that `nsys export --times` cut it to. */
#include "core/import/nsys.h"
#include "core/read/timebase.h"

#include <inttypes.h>
#include <stdio.h>

#define MOST_WINDOWS 256

static int64_t number_in(struct database *database, const char *table, const char *column)
{
    sqlite3_stmt *row = database_query(database, "SELECT %s FROM %s", column, table);
    return database_next(database, row) ? column_number(row, 0) : 0;
}

static int64_t positive(int64_t ns)
{
    return ns > 0 && ns < TIME_LIMIT_NS ? ns : 0;
}

static int64_t bounded(int64_t ns)
{
    return MAX(MIN(ns, TIME_LIMIT_NS - 1), 1 - TIME_LIMIT_NS);
}

static int compare_windows(const void *left, const void *right)
{
    return COMPARE(((const struct nsys_window *)left)->begin_ns, ((const struct nsys_window *)right)->begin_ns);
}

/* They are written as "[1,2] |3,4|", with a bar at each edge that events may cross. */
static void read_windows(struct nsys *nsys)
{
    const char *text = nsys_value(nsys->database, "META_DATA_EXPORT", "EXPORT_PARAM_TIMES_TO_EXPORT");
    int64_t begin_ns, end_ns;
    // NOLINTNEXTLINE(cert-err34-c): a number that is out of range only moves an edge
    for (int length = 0; sscanf(text, " %*c%" SCNd64 ",%" SCNd64 "%*c%n", &begin_ns, &end_ns, &length) == 2 && length;
         text += length, length = 0)
        *array_push(&nsys->windows) =
            (struct nsys_window){bounded(nsys_time(nsys, begin_ns)), bounded(nsys_time(nsys, end_ns))};
    if (nsys->windows.count > MOST_WINDOWS)
        database_fail(nsys->database, "it was exported with more than %d ranges of --times", MOST_WINDOWS);
    array_sort(&nsys->windows, compare_windows);
    size_t kept = 0;
    array_each (window, &nsys->windows) {
        if (kept && window->begin_ns <= nsys->windows.items[kept - 1].end_ns)
            nsys->windows.items[kept - 1].end_ns = MAX(nsys->windows.items[kept - 1].end_ns, window->end_ns);
        else
            nsys->windows.items[kept++] = *window;
    }
    nsys->windows.count = kept;
}

int64_t nsys_begin_times(struct nsys *nsys)
{
    struct database *database = nsys->database;
    int64_t epoch_ns = positive(number_in(database, "TARGET_INFO_SESSION_START_TIME", "utcEpochNs"));
    int64_t shift_ns =
        bounded(strtoll(nsys_value(nsys->database, "META_DATA_EXPORT", "EXPORT_PARAM_TIME_SHIFT"), NULL, 10));
    nsys->origin_ns = strcmp(nsys_value(nsys->database, "META_DATA_EXPORT", "EXPORT_PARAM_TIME_NORMALIZE"), "true") == 0
                          ? epoch_ns
                          : 0;
    int64_t start_ns = positive(nsys_time(nsys, number_in(database, "ANALYSIS_DETAILS", "startTime")));
    int64_t length_ns = positive(number_in(database, "ANALYSIS_DETAILS", "duration"));
    nsys->start_ns = start_ns ? positive(start_ns - shift_ns) : 0;
    nsys->end_ns = length_ns ? positive(length_ns + shift_ns) : 0;
    read_windows(nsys);
    if (nsys->windows.count && nsys->end_ns)
        nsys->end_ns = MIN(nsys->end_ns, nsys->windows.items[nsys->windows.count - 1].end_ns);
    return epoch_ns ?: BASELESS_EPOCH_NS;
}

/* The GPU's work keeps its true length, since its time is a result. */
void nsys_read_in_windows(struct nsys *nsys, const struct nsys_table *table, const struct occasion *at,
                          const struct cell *row)
{
    bool is_read = false;
    array_each (window, &nsys->windows) {
        struct occasion part = {at->process, at->tid, MAX(at->begin_ns, window->begin_ns),
                                .end_ns = MIN(at->end_ns, window->end_ns)};
        part.is_clipped = part.begin_ns != at->begin_ns || part.end_ns != at->end_ns;
        if (at->tid && part.is_clipped && part.begin_ns < part.end_ns) {
            table->read(nsys, &part, row);
            is_read = true;
        }
    }
    if (!is_read)
        table->read(nsys, at, row);
}

void nsys_end_times(struct nsys *nsys)
{
    array_each (each, &nsys->import->processes) {
        struct imported_process *process = *each;
        for (size_t index = 1; process->has_events && index < nsys->windows.count; index++) {
            int64_t begin_ns = MAX(nsys->windows.items[index - 1].end_ns, process->first_ns);
            process->uncaptured_ns += MAX(MIN(nsys->windows.items[index].begin_ns, process->last_ns) - begin_ns, 0);
        }
    }
    array_free(&nsys->windows);
}
