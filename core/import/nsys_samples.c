/* An export's CPU samples. They are of threads on a CPU alone, and have functions but no lines. */
#include "core/function_flags.h"
#include "core/import/nsys.h"
#include "core/import/samples.h"

#define TOOL "nsys"
#define USUAL_PERIOD_NS NS_PER_MS
#define MOST_GAPS 100000

/* Outermost frame first. Rows without cycles mark a thread's turns, and are no samples. */
#define FRAMES_QUERY                                                                                                   \
    "SELECT e.id, start, globalTid, symbol, module, kernelMode, unresolved, specialEntry, c.id FROM COMPOSITE_EVENTS " \
    "e "                                                                                                               \
    "LEFT JOIN SAMPLING_CALLCHAINS c ON c.id = e.id WHERE cpuCycles ORDER BY e.id, stackDepth DESC"
enum { ID, TIME, THREAD, SYMBOL, MODULE, IS_KERNEL, IS_UNRESOLVED, IS_SPECIAL, FRAME_ID };

struct reading {
    struct nsys *nsys;
    struct map frames; /* by process, caller and function */
    int64_t id;
    struct occasion at;
    struct sample sample;
};

/* The rate is set in cycles of a clock that the export does not name, so it is taken from the usual gap. */
static int64_t find_period(struct database *database)
{
    sqlite3_stmt *row = database_query(
        database,
        "WITH gaps AS (SELECT start - lag(start) OVER (PARTITION BY globalTid ORDER BY start) AS ns "
        "FROM (SELECT start, globalTid FROM COMPOSITE_EVENTS WHERE cpuCycles LIMIT %d)) "
        "SELECT ns FROM gaps WHERE ns > 0 ORDER BY ns LIMIT 1 OFFSET (SELECT count(*) / 2 FROM gaps WHERE ns > 0)",
        MOST_GAPS);
    int64_t ns = database_next(database, row) ? column_number(row, 0) : 0;
    return ns > 0 && ns <= NS_PER_SECOND ? ns : USUAL_PERIOD_NS;
}

static name_id add_frame(struct reading *reading, sqlite3_stmt *row)
{
    char *path = text_copy(nsys_string(reading->nsys, column_number(row, MODULE))), *unnamed = NULL;
    struct stack_frame frame = {nsys_string(reading->nsys, column_number(row, SYMBOL)), .module = basename(path)};
    frame.flags = function_flags_of(frame.function, NULL, path, module_is_of_system(frame.module, path));
    if (column_number(row, IS_UNRESOLVED)) {
        frame.function = unnamed = text_format("%s+?", frame.module);
        frame.flags |= FUNCTION_IS_UNNAMED;
    }
    name_id stack = import_stack(reading->at.process, reading->sample.frame, &frame);
    free(unnamed);
    free(path);
    return stack;
}

static void read_frame(struct reading *reading, sqlite3_stmt *row)
{
    struct sample *sample = &reading->sample;
    if (column_number(row, IS_SPECIAL)) { /* "[Broken backtraces]" or "[Max depth]" */
        sample->flags |= SAMPLE_IS_CUT;
    } else if (column_number(row, IS_KERNEL)) {
        sample->state = STATE_KERNEL;
    } else if (!column_is_null(row, FRAME_ID)) {
        const int64_t key[] = {reading->at.process->pid, sample->frame, column_number(row, MODULE),
                               column_number(row, IS_UNRESOLVED) ? -1 : column_number(row, SYMBOL)};
        name_id *stack = map_add(&reading->frames, hash_bytes(key, sizeof key, 0), sizeof *stack);
        sample->frame = *stack = *stack ?: add_frame(reading, row);
    }
}

static void deliver(const struct reading *reading)
{
    if (reading->at.process)
        import_sample(reading->at.process, reading->at.begin_ns, reading->sample);
}

static void begin_sample(struct reading *reading, sqlite3_stmt *row, int64_t period_ns)
{
    struct import *import = reading->nsys->import;
    int64_t thread = column_number(row, THREAD);
    struct imported_process *process = import_process(import, VALUE_OF_ID(PID_OF(thread)));
    if (!import_has_companion(process))
        import_begin_samples(process, TOOL, (NS_PER_SECOND + period_ns / 2) / period_ns);
    reading->id = column_number(row, ID);
    reading->at = (struct occasion){process, .begin_ns = column_number(row, TIME)};
    reading->sample =
        (struct sample){import_thread(import, process, VALUE_OF_ID(TID_OF(thread)))->tid, .ns = period_ns};
    if (!occasion_is_sound(&reading->at))
        database_fail(reading->nsys->database, "its table COMPOSITE_EVENTS has a time that is out of range");
}

void nsys_read_samples(struct nsys *nsys)
{
    struct reading reading = {.nsys = nsys};
    int64_t period_ns = find_period(nsys->database);
    database_each (row, nsys->database, database_query(nsys->database, FRAMES_QUERY)) {
        if (!reading.at.process || reading.id != column_number(row, ID)) {
            deliver(&reading);
            begin_sample(&reading, row, period_ns);
        }
        read_frame(&reading, row);
    }
    deliver(&reading);
    map_free(&reading.frames);
}
