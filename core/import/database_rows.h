/* The rows of a large table, many at a time. They need their query no longer, so another thread may use them. */
#pragma once

#include "core/import/database.h"

struct cell {
    int64_t number; /* 0 for NULL */
    union {
        double real;
        const char *text;
    };
    int type; /* SQLite's, but a blob counts as text */
};

struct rows {
    ARRAY(struct cell) cells;
    ARRAY(char *) texts;
    size_t column_count, next, text_bytes, most_bytes;
};

struct row_query {
    struct database *database;
    sqlite3_stmt *statement; /* NULL after the last row */
    size_t batch_count;
};

/* The columns are as for database_select(). `filter` is a condition, and `order` one of the columns or NULL. */
struct row_query rows_select(struct database *database, const char *table, const char *columns, const char *filter,
                             const char *order);
/* Replaces the rows with the query's next ones. Returns false if there are none. */
bool rows_fetch(struct row_query *query, struct rows *rows);
void rows_free(struct rows *rows);

/* The first row that was not dropped, or NULL. */
static inline const struct cell *rows_peek(const struct rows *rows)
{
    return rows->next < rows->cells.count ? rows->cells.items + rows->next : NULL;
}

static inline void rows_drop(struct rows *rows)
{
    rows->next += rows->column_count;
}

static inline double cell_real(const struct cell *cell)
{
    return cell->type == SQLITE_FLOAT ? cell->real : (double)cell->number;
}

static inline const char *cell_text(const struct cell *cell)
{
    return cell->type == SQLITE_TEXT ? cell->text : "";
}
