/* An export's CPU samples. They are of threads on a CPU alone, and have functions but no lines. */
#include "core/function_flags.h"
#include "core/import/nsys.h"
#include "core/import/samples.h"

#define TOOL "nsys"
#define USUAL_PERIOD_NS NS_PER_MS
#define MOST_GAPS 100000
#define BROKEN UINT32_MAX
#define OWN_LIBRARIES "libToolsInjection"

/* Outermost frame first. Rows without cycles mark a thread's turns, and are no samples. */
#define FRAMES_QUERY                                                                             \
    "SELECT e.id, start, globalTid, symbol, module, kernelMode, unresolved, c.id "               \
    "FROM COMPOSITE_EVENTS e LEFT JOIN SAMPLING_CALLCHAINS c ON c.id = e.id WHERE cpuCycles %s " \
    "ORDER BY e.id, stackDepth DESC"
#define LESS_OWN_THREADS                                                                         \
    "AND globalTid NOT IN (SELECT globalTid FROM ThreadNames JOIN StringIds s ON s.id = nameId " \
    "WHERE value GLOB '[[]NSys*' OR value GLOB 'CUPTI worker*')"
enum { ID, TIME, THREAD, SYMBOL, MODULE, IS_KERNEL, IS_UNRESOLVED, FRAME_ID };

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

/* Returns BROKEN for nsys's own frames, such as "[Broken backtraces]" and "[Max depth]". */
static name_id add_frame(struct reading *reading, sqlite3_stmt *row)
{
    char *path = text_copy(nsys_string(reading->nsys, column_number(row, MODULE))), *module = basename(path);
    const char *symbol = nsys_string(reading->nsys, column_number(row, SYMBOL));
    bool is_unnamed = column_number(row, IS_UNRESOLVED);
    bool is_system = module_is_of_system(module, path) || *module == '[' ||
                     strncmp(module, OWN_LIBRARIES, strlen(OWN_LIBRARIES)) == 0;
    char *name = is_unnamed ? text_format("%s+?", module) : text_format("%.*s", (int)strcspn(symbol, "@"), symbol);
    uint32_t flags = function_flags_of(symbol, NULL, path, is_system) | (is_unnamed ? FUNCTION_IS_UNNAMED : 0);
    name_id stack = *symbol == '[' && strcmp(symbol, path) == 0
                        ? BROKEN
                        : import_stack(reading->at.process, reading->sample.frame,
                                       &(struct stack_frame){name, module, .flags = flags});
    free(name);
    free(path);
    return stack;
}

static void read_frame(struct reading *reading, sqlite3_stmt *row)
{
    struct sample *sample = &reading->sample;
    if (column_number(row, IS_KERNEL))
        sample->state = STATE_KERNEL;
    if (column_number(row, IS_KERNEL) || column_is_null(row, FRAME_ID))
        return;
    const int64_t key[] = {reading->at.process->pid, sample->frame, column_number(row, MODULE),
                           column_number(row, IS_UNRESOLVED) ? -1 : column_number(row, SYMBOL)};
    name_id *stack = map_add(&reading->frames, hash_bytes(key, sizeof key, 0), sizeof *stack);
    *stack = *stack ?: add_frame(reading, row);
    if (*stack == BROKEN)
        sample->flags |= SAMPLE_IS_CUT;
    else
        sample->frame = *stack;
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
    reading->at = (struct occasion){process, .begin_ns = nsys_time(reading->nsys, column_number(row, TIME))};
    reading->sample =
        (struct sample){import_thread(import, process, VALUE_OF_ID(TID_OF(thread)))->tid, .ns = period_ns};
    if (!occasion_is_sound(&reading->at))
        database_fail(reading->nsys->database, "its table COMPOSITE_EVENTS has a time that is out of range");
}

void nsys_read_samples(struct nsys *nsys)
{
    struct reading reading = {.nsys = nsys};
    int64_t period_ns = find_period(nsys->database);
    database_each (row, nsys->database,
                   database_query(nsys->database, FRAMES_QUERY,
                                  database_has_table(nsys->database, "ThreadNames") ? LESS_OWN_THREADS : "")) {
        if (!reading.at.process || reading.id != column_number(row, ID)) {
            deliver(&reading);
            begin_sample(&reading, row, period_ns);
        }
        read_frame(&reading, row);
    }
    deliver(&reading);
    map_free(&reading.frames);
}
