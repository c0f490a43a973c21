#include "sinks/export/sqlite_file.h"

#include "core/log.h"
#include "sinks/output.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

/* A statement's start and end cost more than a row does, so each takes many. */
#define BATCH_VALUES 900

struct value {
    int type;
    bool is_bound; /* the previous batch had the same there */
    union {
        int64_t integer;
        double real;
        char *text; /* on the heap */
    };
};

struct inserter {
    struct sqlite_file *file;
    char *table;
    sqlite3_stmt *batch; /* NULL until one is full */
    size_t columns, room, count;
    struct value values[];
};

static void check(struct sqlite_file *file, int status)
{
    if (file->error || status == SQLITE_OK || status == SQLITE_DONE)
        return;
    log_debug("SQLite: %s", sqlite3_errmsg(file->connection));
    file->error = status == SQLITE_FULL    ? -ENOSPC
                  : status == SQLITE_NOMEM ? -ENOMEM
                                           : -(sqlite3_system_errno(file->connection) ?: EIO);
}

void sqlite_file_execute(struct sqlite_file *file, const char *statements)
{
    if (!file->error)
        check(file, sqlite3_exec(file->connection, statements, NULL, NULL, NULL));
}

struct inserter *inserter_open(struct sqlite_file *file, const char *table, const char *columns)
{
    char *creation = text_format("CREATE TABLE \"%s\" (%s)", table, columns);
    sqlite_file_execute(file, creation);
    free(creation);
    size_t count = 1;
    for (const char *next = columns; *next; next++)
        count += *next == ',';
    size_t room = MAX(BATCH_VALUES / count, 1) * count;
    struct inserter *inserter = memory_new(sizeof *inserter + room * sizeof *inserter->values);
    *inserter = (struct inserter){file, text_copy(table), .columns = count, .room = room};
    return inserter;
}

static sqlite3_stmt *prepare(const struct inserter *inserter)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "INSERT OR IGNORE INTO \"%s\" VALUES (?", inserter->table);
    for (size_t index = 1; index < inserter->count; index++)
        sqlite3_str_appendall(text, index % inserter->columns ? ",?" : "),(?");
    sqlite3_str_appendall(text, ")");
    char *sql = memory_checked(sqlite3_str_finish(text));
    sqlite3_stmt *statement = NULL;
    check(inserter->file, sqlite3_prepare_v2(inserter->file->connection, sql, -1, &statement, NULL));
    sqlite3_free(sql);
    return statement;
}

static void flush(struct inserter *inserter, sqlite3_stmt *statement)
{
    for (int index = 0; index < (int)inserter->count; index++) {
        struct value *value = &inserter->values[index];
        if (value->is_bound && statement == inserter->batch)
            continue;
        if (value->type == SQLITE_INTEGER)
            sqlite3_bind_int64(statement, index + 1, value->integer);
        else if (value->type == SQLITE_FLOAT)
            sqlite3_bind_double(statement, index + 1, value->real);
        else if (value->type == SQLITE_TEXT)
            sqlite3_bind_text(statement, index + 1, value->text, -1, free);
        else
            sqlite3_bind_null(statement, index + 1);
    }
    if (!inserter->file->error)
        check(inserter->file, sqlite3_step(statement));
    sqlite3_reset(statement);
    inserter->count = 0;
}

static void insert(struct inserter *inserter, struct value value)
{
    struct value *slot = &inserter->values[inserter->count++];
    value.is_bound = slot->type == value.type && value.type != SQLITE_TEXT && slot->integer == value.integer;
    *slot = value;
    if (inserter->count == inserter->room)
        flush(inserter, inserter->batch = inserter->batch ?: prepare(inserter));
}

void insert_integer(struct inserter *inserter, int64_t value)
{
    insert(inserter, (struct value){SQLITE_INTEGER, .integer = value});
}

void insert_null(struct inserter *inserter)
{
    insert(inserter, (struct value){.type = SQLITE_NULL});
}

void insert_text(struct inserter *inserter, const char *text)
{
    if (text && *text)
        insert(inserter, (struct value){SQLITE_TEXT, .text = text_copy(text)});
    else
        insert_null(inserter);
}

void insert_json(struct inserter *inserter, const json_t *value)
{
    if (json_is_array(value) || json_is_object(value))
        insert(inserter, (struct value){SQLITE_TEXT, .text = memory_checked(json_dumps(value, JSON_COMPACT))});
    else if (json_is_real(value))
        insert(inserter, (struct value){SQLITE_FLOAT, .real = json_real_value(value)});
    else if (json_is_integer(value) || json_is_boolean(value))
        insert_integer(inserter, json_is_true(value) ? 1 : json_integer_value(value));
    else
        insert_text(inserter, json_string_value(value));
}

void inserter_close(struct inserter *inserter)
{
    if (inserter->count) {
        sqlite3_stmt *rest = prepare(inserter);
        flush(inserter, rest);
        sqlite3_finalize(rest);
    }
    sqlite3_finalize(inserter->batch);
    free(inserter->table);
    free(inserter);
}

int sqlite_file_write(const struct trace_options *options, struct export_source source,
                      const struct report_data *report)
{
    struct sqlite_file file = {.error = output_check_target(options->path)};
    if (file.error)
        return file.error;
    /* SQLite would take a name that begins with "file:" for a URI. */
    char *partial = output_partial_path(options->path),
         *path = text_format("%s%s", *partial == '/' ? "" : "./", partial);
    unlink(path);
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    check(&file, sqlite3_open_v2(path, &file.connection, flags, NULL));
    /* The file gets its name only when it is whole, so it needs no journal. */
    sqlite_file_execute(&file, "PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
    report_tables_write(&file, report);
    if (!file.error)
        event_tables_write(&file, options, source);
    sqlite_file_execute(&file, "COMMIT");
    sqlite3_close(file.connection);
    if (!file.error && rename(path, options->path) != 0)
        file.error = -errno;
    if (file.error)
        unlink(path);
    free(path);
    free(partial);
    return file.error;
}
