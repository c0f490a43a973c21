/* Lists of the report as grids. */
#include "sinks/views/view.h"

#include "sinks/report/process_stats.h"

#define FOLDED_COUNT "folded"

struct grid rows_start(struct view *view, const char *names, const struct column *columns)
{
    char *headings = text_copy(names);
    for (; columns->key; columns++) {
        char *longer = text_format("%s|%s", headings, columns->heading);
        free(headings);
        headings = longer;
    }
    struct grid grid = grid_new(&view->page, headings);
    free(headings);
    return grid;
}

void rows_add_figures(struct grid *grid, const struct column *columns, const json_t *item)
{
    for (; columns->key; columns++) {
        double value = field_number(item, columns->key);
        grid_add(grid, columns->scale(value == 0 && columns->traits & COLUMN_HIDES_ZERO ? NAN : value).text);
    }
}

void rows_fold(json_t **rest, const struct column *columns, const json_t *item)
{
    if (!*rest)
        *rest = json_object();
    json_object_set_new(*rest, FOLDED_COUNT, json_real(field_amount(*rest, FOLDED_COUNT) + 1));
    for (; columns->key; columns++) {
        double sum = field_amount(*rest, columns->key) + field_number(item, columns->key);
        if (columns->traits & COLUMN_ADDS_UP && isfinite(sum))
            json_object_set_new(*rest, columns->key, json_real(sum));
    }
}

void rows_add_folded(struct grid *grid, const struct column *columns, json_t *rest, int indent)
{
    if (!rest)
        return;
    struct cell *name = grid_take(grid, text_format("(%s more)", scaled_count(field_amount(rest, FOLDED_COUNT)).text));
    name->indent = indent;
    name->style = STYLE_FAINT;
    size_t figures = 0;
    while (columns[figures].key)
        figures++;
    for (size_t column = 1; column + figures < grid->columns; column++)
        grid_add(grid, "");
    rows_add_figures(grid, columns, rest);
    json_decref(rest);
}

static bool passes_filter(const struct view *view, const json_t *item)
{
    if (!*view->filter)
        return true;
    const json_t *path = json_object_get(item, "zone");
    char *zone = path_text(path ? path : json_object_get(item, "path"));
    bool passes = strstr(zone, view->filter) || strstr(field_text(item, "name"), view->filter) ||
                  strstr(field_text(json_object_get(item, "site"), "text"), view->filter);
    free(zone);
    return passes;
}

void rows_show_some(struct view *view, const json_t *list, const char *sort, size_t rows, const char *names,
                    const struct column *columns, void (*add_names)(struct grid *, const json_t *item))
{
    json_t *kept = json_array(), *item, *rest = NULL;
    size_t index;
    json_array_foreach (list, index, item) {
        if (passes_filter(view, item))
            json_array_append(kept, item);
    }
    if (view->sort || sort)
        json_sort_by(kept, view->sort ? view->sort : sort);
    struct grid grid = rows_start(view, names, columns);
    json_array_foreach (kept, index, item) {
        if (index < rows) {
            add_names(&grid, item);
            rows_add_figures(&grid, columns, item);
        } else {
            rows_fold(&rest, columns, item);
        }
    }
    rows_add_folded(&grid, columns, rest, 0);
    grid_finish(&grid);
    json_decref(kept);
}

void rows_show_list(struct view *view, const json_t *list, const char *names, const struct column *columns,
                    void (*add_names)(struct grid *, const json_t *item))
{
    rows_show_some(view, list, NULL, view->top, names, columns, add_names);
}

void rows_add_name(struct grid *grid, const json_t *item)
{
    grid_add(grid, field_text(item, "name"));
}

enum style rows_hue(const char *name)
{
    return STYLE_FIRST_HUE + checksum(name, strcspn(name, "./:")) % STYLE_HUES;
}
