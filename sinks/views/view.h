/* The parts of the report's table. */
#pragma once

#include "sinks/report/fields.h"
#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"
#include "sinks/views/page.h"
#include "sinks/views/text_report.h"

struct view {
    struct page page;
    const json_t *document;
    const char *sort;   /* NULL keeps the order of lists */
    const char *filter; /* never NULL */
    size_t depth, top;
    size_t tree_rows; /* that a tree shows, over all its levels */
    bool top_is_chosen, is_flat, by_thread, by_process;
};

static inline json_t *view_part(const struct view *view, const char *key)
{
    return json_object_get(view->document, key);
}

/* In place of `top`, for a list of lesser interest. */
static inline size_t view_few(const struct view *view)
{
    return view->top_is_chosen ? view->top : view->top / 2;
}

/* A column's heading, and the field that it shows. */
struct column {
    const char *heading, *key;
    struct scaled (*scale)(double);
    enum { COLUMN_ADDS_UP = 1, COLUMN_HIDES_ZERO = 2 } traits;
};

#define COLUMNS(...) ((const struct column[]){__VA_ARGS__, {0}})

// clang-format off
#define TIME(heading, key) {heading, key, scaled_time, 0}
#define TIME_SUM(heading, key) {heading, key, scaled_time, COLUMN_ADDS_UP}
#define TIME_IF_ANY(heading, key) {heading, key, scaled_time, COLUMN_ADDS_UP | COLUMN_HIDES_ZERO}
#define COUNT(heading, key) {heading, key, scaled_count, COLUMN_ADDS_UP}
#define COUNT_IF_ANY(heading, key) {heading, key, scaled_count, COLUMN_ADDS_UP | COLUMN_HIDES_ZERO}
#define BYTES(heading, key) {heading, key, scaled_bytes, 0}
#define BYTES_SUM(heading, key) {heading, key, scaled_bytes, COLUMN_ADDS_UP}
#define BYTES_IF_ANY(heading, key) {heading, key, scaled_bytes, COLUMN_ADDS_UP | COLUMN_HIDES_ZERO}
// clang-format on

#define TIME_OF(object, key) scaled_time(field_number(object, key)).text
#define COUNT_IN(object, key) scaled_count(field_number(object, key)).text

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
/* The same with `rows` in place of the view's `top`, and ordered by `sort` unless that is NULL or the user chose. */
void rows_show_some(struct view *view, const json_t *list, const char *sort, size_t rows, const char *names,
                    const struct column *columns, void (*add_names)(struct grid *, const json_t *item));
/* As `add_names`, for items that have a "name". */
void rows_add_name(struct grid *grid, const json_t *item);
/* The hue of a name's module: the part before its first '.', '/' or ':'. */
enum style rows_hue(const char *name);

/* table_tree.c. Items have a "path". */
enum { TREE_HIDES_EMPTY = 1 /* items whose columns are all zero */, TREE_BRIEF = 2 /* half as many rows */ };
void tree_show(struct view *view, const json_t *list, const char *heading, const struct column *columns,
               const char *sort, unsigned traits);
/* The `most` heaviest by `key`, as [{"name", "parent": its index or null, "total_ns"}], with parents first. */
json_t *tree_heaviest(const json_t *list, const char *key, size_t most);

/* The sections, each in a file of its name. */
/* {"title", "summary", "what_if", "findings": [{"kind", "saving", "place", "message", "advice"}]}, all as words. */
json_t *table_word_answer(const json_t *document);
void table_show_answer(struct view *view);
void table_show_findings(struct view *view);
void table_show_zones(struct view *view);
void table_show_cuda(struct view *view);
void table_show_critical_path(struct view *view);
void table_show_samples(struct view *view);
void table_show_collectives(struct view *view);
void table_show_mpi(struct view *view);
void table_show_counters(struct view *view);
void table_show_processes(struct view *view);
/* table.c: all that follows the answer. */
void table_show_details(struct view *view);
