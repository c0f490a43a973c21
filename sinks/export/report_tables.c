/* The report as tables, which follow from its rows' declarations. Each list becomes a table, and so does each of the
 * report's own objects. Any other object's columns join those of the row that holds it. */
#include "sinks/export/sqlite_file.h"
#include "sinks/tables/rows_json.h"

#include <stdio.h>

#define MOST_STEPS 8

/* A column or a further table, and the keys that lead to it from a row's JSON. */
struct field {
    char name[MOST_STEPS * sizeof((struct table_column){0}).name];
    const char *keys[MOST_STEPS];
    size_t depth;
    const char *sql_type; /* NULL for a table */
    struct row_type rows;
};

typedef ARRAY(struct field) field_list;

struct owned_row {
    size_t owner;
    const json_t *json;
};

typedef ARRAY(struct owned_row) row_list;

// NOLINTBEGIN(misc-no-recursion): as deep as the declarations nest

static const char *sql_type_of(enum column_kind kind)
{
    return kind == COLUMN_REAL ? "REAL" : kind < COLUMN_TEXT ? "INTEGER" : "TEXT";
}

static void list_fields(struct row_type type, struct field outer, field_list *fields)
{
    bool is_report = type.columns == report_data_type().columns;
    for (const struct table_column *column = type.columns; column < type.columns + type.count; column++) {
        struct field field = outer;
        field.rows = type.inner(column->offset);
        /* A report's `runs` are reports again. */
        if (column->traits & UNLISTED || field.rows.columns == report_data_type().columns || field.depth == MOST_STEPS)
            continue;
        if (column->kind != COLUMN_FLAT) {
            snprintf(strchr(field.name, '\0'), sizeof column->name + 1, "%s%s", field.depth ? "_" : "", column->name);
            field.keys[field.depth++] = column->name;
        }
        field.sql_type = field.rows.size ? NULL : sql_type_of(column->kind);
        if (column->kind == COLUMN_FLAT || (column->kind == COLUMN_OBJECT && !is_report))
            list_fields(field.rows, field, fields);
        else
            *array_push(fields) = field;
    }
}

static const json_t *value_of(const struct field *field, const json_t *row)
{
    for (size_t step = 0; step < field->depth; step++)
        row = json_object_get(row, field->keys[step]);
    return row;
}

static void write_rows(struct sqlite_file *file, const char *name, const field_list *fields, const row_list *rows,
                       bool has_owner)
{
    sqlite3_str *text = sqlite3_str_new(NULL);
    sqlite3_str_appendf(text, "row_id INTEGER PRIMARY KEY%s", has_owner ? ", owner_id INTEGER" : "");
    array_each (field, fields) {
        if (field->sql_type)
            sqlite3_str_appendf(text, ", \"%s\" %s", field->name, field->sql_type);
    }
    char *columns = memory_checked(sqlite3_str_finish(text));
    struct inserter *inserter = inserter_open(file, name, columns);
    sqlite3_free(columns);
    array_each (row, rows) {
        insert_integer(inserter, row - rows->items);
        if (has_owner)
            insert_integer(inserter, (int64_t)row->owner);
        array_each (field, fields) {
            if (field->sql_type)
                insert_json(inserter, value_of(field, row->json));
        }
    }
    inserter_close(inserter);
}

static void write_table(struct sqlite_file *file, const char *name, struct row_type type, const row_list *rows,
                        int level)
{
    field_list fields = {0};
    list_fields(type, (struct field){0}, &fields);
    write_rows(file, name, &fields, rows, level > 1);
    array_each (field, &fields) {
        if (field->sql_type)
            continue;
        row_list inner = {0};
        array_each (row, rows) {
            const json_t *value = value_of(field, row->json);
            for (size_t index = 0; index < (json_is_object(value) ? 1 : json_array_size(value)); index++)
                *array_push(&inner) = (struct owned_row){row - rows->items, json_array_get(value, index) ?: value};
        }
        char *inner_name = level ? text_format("%s_%s", name, field->name) : text_copy(field->name);
        write_table(file, inner_name, field->rows, &inner, level + 1);
        free(inner_name);
        array_free(&inner);
    }
    array_free(&fields);
}

// NOLINTEND(misc-no-recursion)

void report_tables_write(struct sqlite_file *file, const struct report_data *report)
{
    json_t *document = report_data_to_json(report);
    write_table(file, "report", report_data_type(), &(row_list){&(struct owned_row){0, document}, 1, 1}, 0);
    json_decref(document);
}
