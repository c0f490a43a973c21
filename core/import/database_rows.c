/* SQLite passes a row to a function in two thirds of the time that it takes to return one. So the query's condition is
 * a function that keeps each row, and is true only when it has enough. */
#include "core/import/database_rows.h"

/* Batches grow with their table, so that a thread that fetches ahead has work while its reader writes events out. */
#define FIRST_BATCH_BYTES (96 * KIB)
#define LARGEST_BATCH_BYTES (2 * MIB)
#define BATCH_GROWTH_BYTES (8 * KIB)

static void keep_row(sqlite3_context *context, int count, sqlite3_value **values)
{
    struct rows *rows = ((struct database *)sqlite3_user_data(context))->filling;
    array_reserve(&rows->cells, rows->cells.count + count);
    struct cell *cell = rows->cells.items + rows->cells.count;
    rows->cells.count += rows->column_count = count;
    for (sqlite3_value **value = values; value < values + count; value++, cell++) {
        cell->type = sqlite3_value_type(*value);
        cell->number = cell->type == SQLITE_NULL ? 0 : sqlite3_value_int64(*value);
        if (cell->type == SQLITE_FLOAT) {
            cell->real = sqlite3_value_double(*value);
        } else if (cell->type == SQLITE_TEXT || cell->type == SQLITE_BLOB) {
            char *text = text_copy((const char *)sqlite3_value_text(*value) ?: "");
            cell->type = SQLITE_TEXT;
            cell->text = *array_push(&rows->texts) = text;
            rows->text_bytes += strlen(text);
        }
    }
    if (rows->cells.count * sizeof *cell + rows->text_bytes >= rows->most_bytes)
        sqlite3_result_int(context, true);
}

static void add_function(struct database *database)
{
    database->can_keep_rows = true;
    if (sqlite3_create_function(database->handle, "keep_row", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, database, keep_row,
                                NULL, NULL) != SQLITE_OK)
        memory_checked(NULL);
}

/* A subquery with a limit is sorted before the outer condition sees its rows. */
struct row_query rows_select(struct database *database, const char *table, const char *columns, const char *filter,
                             const char *order)
{
    struct row_query query = {.database = database};
    char *list = database_columns(database, table, columns);
    if (list && !database->can_keep_rows)
        add_function(database);
    if (list && order)
        query.statement = database_query(
            database, "SELECT 1 FROM (SELECT %s FROM %s WHERE %s ORDER BY [%s] LIMIT -1) WHERE keep_row(%s)", list,
            table, filter, order, list);
    else if (list)
        query.statement = database_query(
            database, "SELECT 1 FROM %s NOT INDEXED WHERE CASE WHEN %s THEN keep_row(%s) END", table, filter, list);
    free(list);
    return query;
}

static void empty(struct rows *rows)
{
    array_each (text, &rows->texts)
        free(*text);
    rows->cells.count = rows->texts.count = rows->next = rows->text_bytes = 0;
}

bool rows_fetch(struct row_query *query, struct rows *rows)
{
    empty(rows);
    rows->most_bytes = MIN(FIRST_BATCH_BYTES + BATCH_GROWTH_BYTES * query->batch_count, LARGEST_BATCH_BYTES);
    query->batch_count++;
    query->database->filling = rows;
    if (!database_next(query->database, query->statement))
        query->statement = NULL;
    return rows->cells.count && !query->database->fault;
}

void rows_free(struct rows *rows)
{
    empty(rows);
    array_free(&rows->cells);
    array_free(&rows->texts);
}
