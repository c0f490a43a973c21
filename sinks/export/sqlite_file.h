/* An SQLite file that is being written. Its functions do not report errors; the first one is kept. */
#pragma once

#include "sinks/export/export.h"

#include <jansson.h>
#include <sqlite3.h>

struct sqlite_file {
    sqlite3 *connection;
    int error; /* a negative errno */
};

void sqlite_file_execute(struct sqlite_file *file, const char *statements);

/* Rows on their way into one table. Values are added in the order of its columns, and a row ends by itself. */
struct inserter;

/* `columns` is as in CREATE TABLE, with no comma but those between them. */
struct inserter *inserter_open(struct sqlite_file *file, const char *table, const char *columns);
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

void event_tables_write(struct sqlite_file *file, const struct trace_options *options, struct export_source source);
void report_tables_write(struct sqlite_file *file, const struct report_data *report);
