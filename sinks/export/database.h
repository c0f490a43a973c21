/* An SQLite file that is being written. Its functions do not report errors; the first one is kept. */
#pragma once

#include "sinks/export/export.h"

#include <jansson.h>
#include <sqlite3.h>

struct database {
    sqlite3 *connection;
    int error; /* a negative errno */
};

void database_execute(struct database *database, const char *statements);

/* Rows on their way into one table. Values are added in the order of its columns, and a row ends by itself. */
struct inserter;

/* `columns` is as in CREATE TABLE, with no comma but those between them. */
struct inserter *inserter_open(struct database *database, const char *table, const char *columns);
void insert_integer(struct inserter *inserter, int64_t value);
void insert_null(struct inserter *inserter);
/* An array or an object becomes its JSON text. Accepts NULL. */
void insert_json(struct inserter *inserter, const json_t *value);
/* NULL for NULL or "". */
void insert_text(struct inserter *inserter, const char *text);
void inserter_close(struct inserter *inserter);

/* NULL unless it is known. */
static inline void insert_if(struct inserter *inserter, bool is_known, int64_t value)
{
    if (is_known)
        insert_integer(inserter, value);
    else
        insert_null(inserter);
}

void event_tables_write(struct database *database, const struct trace_options *options, struct export_source source);
void report_tables_write(struct database *database, const struct report_data *report);
