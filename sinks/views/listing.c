#include "sinks/views/listing.h"

#include <stdio.h>

void listing_start(struct view *view, const struct listing *listing)
{
    const char *headings = listing->headings;
    for (const struct figure *figure = listing->figures; figure->offset; figure++)
        headings = arena_format(view->arena, "%s|%s", headings, figure->heading);
    view->grid = grid_new(&view->page, headings);
}

static struct scaled with_unit(double value, const char *unit)
{
    struct scaled scaled = scaled_number(value);
    size_t length = strlen(scaled.text);
    if (!isnan(value))
        snprintf(scaled.text + length, sizeof scaled.text - length, " %s", unit);
    return scaled;
}

static struct scaled word_figure(const struct listing *listing, const struct figure *figure, double value)
{
    value = measured(value != 0 || !(figure->form & IF_ANY), value);
    // clang-format off
    switch (figure->form & ~(SUMMED | IF_ANY)) {
    case AS_TIME: return scaled_time(value);
    case AS_COUNT: return scaled_count(value);
    case AS_BYTES: return scaled_bytes(value);
    case AS_RATE: return scaled_rate(value);
    case AS_SHARE: return scaled_share(value);
    case AS_PART: return scaled_share(value / listing->whole);
    case AS_WATTS: return with_unit(value, "W");
    case AS_JOULES: return with_unit(value, "J");
    case AS_DEGREES: return with_unit(value, "C");
    case AS_CLOCK: return with_unit(value / 1000, "GHz");
    default: return scaled_share(value / 100);
    }
    // clang-format on
}

void listing_add_figures(struct view *view, const struct listing *listing, const void *row)
{
    for (const struct figure *figure = listing->figures; figure->offset; figure++) {
        const void *at = (const char *)row + figure->offset;
        const struct report_counters *means = at;
        double value = figure->form == AS_DRAM ? means->dram_read + means->dram_write : number_at(at, 0);
        grid_add(&view->grid, word_figure(listing, figure, value).text);
    }
}

void listing_add_rest(struct view *view, const struct listing *listing, const any_list *rest, int indent)
{
    if (!rest->count)
        return;
    struct cell *name = grid_format(&view->grid, "(%s more)", scaled_count((double)rest->count).text);
    name->indent = indent;
    name->style = STYLE_FAINT;
    for (const char *bar = listing->headings; (bar = strchr(bar + 1, '|'));)
        grid_add(&view->grid, "");
    for (const struct figure *figure = listing->figures; figure->offset; figure++) {
        bool has_sum = false;
        list_each (row, rest)
            has_sum |= figure->form & SUMMED && !isnan(number_at(row, figure->offset));
        grid_add(&view->grid, word_figure(listing, figure, has_sum ? list_total_at(rest, figure->offset) : NAN).text);
    }
}

size_t listing_order(const struct view *view, struct row_type type, const void *row, size_t usual)
{
    const double *chosen = view->sort && row ? row_number(type, row, view->sort) : NULL;
    return chosen ? (size_t)((const char *)chosen - (const char *)row) : usual;
}

static void add_names(struct view *view, const struct listing *listing, const void *row)
{
    if (listing->name)
        grid_add(&view->grid, *(const char *const *)((const char *)row + listing->name));
    if (listing->add_names)
        listing->add_names(view, row);
}

/* Names are searched as they are shown, so they go into the grid and come out again. */
static bool passes_filter(struct view *view, const struct listing *listing, const void *row)
{
    size_t first = view->grid.cells.count;
    bool passes = false;
    add_names(view, listing, row);
    while (view->grid.cells.count > first) {
        size_t last = --view->grid.cells.count;
        char *text = view->grid.cells.items[last].text;
        passes |= last <= first + listing->also_searched && strstr(text, view->filter);
        free(text);
    }
    return passes;
}

void listing_show_rows(struct view *view, const any_list *rows, struct row_type type, const struct listing *listing)
{
    listing_start(view, listing);
    any_list passed = rows_where(view, row, rows, !*view->filter || passes_filter(view, listing, row));
    size_t order = listing_order(view, type, list_first(&passed), listing->order);
    size_t shown = MIN(passed.count, listing->most ? listing->most : view->top);
    if (order)
        list_sort_at(&passed, order);
    for (size_t index = 0; index < shown; index++) {
        add_names(view, listing, passed.items[index]);
        listing_add_figures(view, listing, passed.items[index]);
    }
    listing_add_rest(view, listing, &(any_list){passed.items + shown, passed.count - shown, 0}, 0);
    grid_finish(&view->grid);
}
