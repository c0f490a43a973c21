/* The parts of the report's table. */
#pragma once

#include "sinks/report.h"
#include "sinks/report/fields.h"
#include "sinks/report/page.h"
#include "sinks/report/wording.h"

struct view {
    struct page page;
    const json_t *document;
    const char *sort;   /* NULL keeps the order of lists */
    const char *filter; /* never NULL */
    size_t depth, top;
    bool top_is_chosen;
};

/* A column's heading, and the field that it shows. */
struct column {
    const char *heading, *key;
    struct scaled (*scale)(double);
    enum { COLUMN_ADDS_UP = 1, COLUMN_HIDES_ZERO = 2 } traits;
};

#define COLUMNS(...) ((const struct column[]){__VA_ARGS__, {0}})

/* table_rows.c. `names` are the headings, as for grid_new(), of the cells that come before the columns. */
struct grid rows_start(struct view *view, const char *names, const struct column *columns);
void rows_add_figures(struct grid *grid, const struct column *columns, const json_t *item);
/* Adds `item` to `*rest`, which starts as NULL. */
void rows_fold(json_t **rest, const struct column *columns, const json_t *item);
/* Adds a row for what was folded, if anything was, and frees it. */
void rows_add_folded(struct grid *grid, const struct column *columns, json_t *rest, int indent);
/* A grid of the items that pass the filter, the largest first, each named by `add_names`. */
void rows_show_list(struct view *view, const json_t *list, const char *names, const struct column *columns,
                    void (*add_names)(struct grid *, const json_t *item));
/* The hue of a name's module: the part before its first '.', '/' or ':'. */
enum style rows_hue(const char *name);

/* table_tree.c. Items have a "path". Those whose columns are all zero are left out if `hides_empty`. */
void tree_show(struct view *view, const json_t *list, const char *heading, const struct column *columns,
               const char *sort, bool hides_empty);
