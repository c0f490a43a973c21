/* Reads rocprofv3's database, rocpd, through its views: the names of its tables end in an id of the run. */
#include "core/import/database.h"
#include "core/import/facts.h"
#include "core/import/rocm.h"

/* The view's stack_id is what the tool calls the internal correlation id. */
#define EVENT "pid tid start end stack_id name "
enum { PID, TID, BEGIN, END, CORRELATION, NAME, OWN_COLUMNS };

static void read_kernel(struct import *import, const struct occasion *at, sqlite3_stmt *row)
{
    enum { DEVICE = OWN_COLUMNS, STREAM, QUEUE, SHARED_BYTES, REGISTERS, GRID, BLOCK = GRID + 3 };
    struct rocm_kernel kernel = {column_text(row, NAME), .shared_bytes = column_number(row, SHARED_BYTES),
                                 .registers = column_number(row, REGISTERS)};
    for (int axis = 0; axis < 3; axis++) {
        kernel.work_items[axis] = column_number(row, GRID + axis);
        kernel.block[axis] = column_number(row, BLOCK + axis);
    }
    rocm_add_kernel(import, at,
                    (struct rocm_place){column_number(row, DEVICE), column_number(row, STREAM),
                                        column_number(row, QUEUE), column_number(row, CORRELATION)},
                    &kernel);
}

static void read_copy(struct import *import, const struct occasion *at, sqlite3_stmt *row)
{
    enum { STREAM = OWN_COLUMNS, BYTES, SOURCE, DESTINATION };
    struct rocm_place place = {.stream = column_number(row, STREAM), .correlation = column_number(row, CORRELATION)};
    rocm_add_copy(import, at, place, column_text(row, NAME), column_number(row, BYTES), column_number(row, SOURCE),
                  column_number(row, DESTINATION));
}

/* A marker is named after ROCTx's function, and has its text in a column of JSON. */
static void read_region(struct import *import, const struct occasion *at, sqlite3_stmt *row)
{
    const char *details = column_text(row, OWN_COLUMNS), *name = column_text(row, NAME);
    json_t *marker = strstr(details, "\"message\"") ? json_loads(details, 0, NULL) : NULL;
    if (marker)
        rocm_add_marker(import, at, name, field_text(marker, "message"));
    else if (at->end_ns > at->begin_ns)
        rocm_add_call(import, at, name, column_number(row, CORRELATION), 0);
    json_decref(marker);
}

static const struct view {
    const char *name, *columns;
    void (*read)(struct import *, const struct occasion *, sqlite3_stmt *);
} views[] = {
    {"regions", EVENT "extdata?", read_region},
    {"samples", "pid tid timestamp timestamp stack_id? name extdata?", read_region},
    {"kernels",
     EVENT "agent_type_index stream_id? queue_id? lds_size? vgpr_count? grid_x? grid_y? grid_z? workgroup_x? "
           "workgroup_y? workgroup_z?",
     read_kernel},
    {"memory_copies", EVENT "stream_id? size src_agent_type_index dst_agent_type_index", read_copy},
};

bool rocpd_read(struct database *database)
{
    struct import *import = database->import;
    if (!database_has_table(database, "rocpd_info_process"))
        return false;
    if (!database_has_table(database, "kernels"))
        database_fail(database, "this database of rocprofv3 lacks its view of kernels");
    for (const struct view *view = views; view < views + COUNT_OF(views); view++) {
        database_each (row, database, database_select(database, view->name, view->columns, "")) {
            struct occasion at = {import_process(import, VALUE_OF_ID(column_number(row, PID))), column_number(row, TID),
                                  column_number(row, BEGIN), .end_ns = column_number(row, END)};
            if (occasion_is_sound(&at))
                view->read(import, &at, row);
            else
                database_fail(database, "its view %s has a time that is out of range", view->name);
        }
    }
    database_each (row, database,
                   database_query(database, "SELECT pid, command, hostname FROM rocpd_info_process p "
                                            "LEFT JOIN rocpd_info_node n ON n.id = nid AND n.guid = p.guid"))
        rocm_describe(import, import_process(import, VALUE_OF_ID(column_number(row, 0))), column_text(row, 1),
                      column_text(row, 2));
    database_each (row, database,
                   database_query(database, "SELECT type_index, product_name FROM rocpd_info_agent WHERE type = 'GPU'"))
        rocm_add_device(import, column_number(row, 0), column_text(row, 1));
    return true;
}
