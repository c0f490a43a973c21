/* A list of rows as a grid: cells that name each row, and then its figures.
 *
 *     listing_show(view, report->api, report_api_call, "<CUDA call", .name = AT(own.name),
 *                  FIGURES({"Calls", AT(own.calls), AS_COUNT | SUMMED}));
 */
#pragma once

#include "sinks/views/view.h"

enum figure_form {
    AS_TIME,
    AS_COUNT,
    AS_BYTES,
    AS_RATE,
    AS_SHARE,
    AS_PART, /* as a share of the listing's `whole` */
    AS_PERCENT,
    AS_DRAM, /* of a struct report_counters: its reads and writes together */
    AS_WATTS,
    AS_JOULES,
    AS_DEGREES,
    AS_CLOCK,
    SUMMED = 16, /* in the row for those that are left out */
    IF_ANY = 32, /* 0 is not shown */
};

/* No pointers, since each would cost every process that loads the library a relocation. */
struct figure {
    char heading[20];
    uint16_t offset; /* 0 ends a list of figures */
    uint8_t form;
};

struct listing {
    const char *headings; /* of the cells that name a row, as for grid_new() */
    const struct figure *figures;
    size_t name;                                           /* the text of the first cell, unless 0 */
    void (*add_names)(struct view *view, const void *row); /* adds the other cells, unless NULL */
    size_t also_searched;                                  /* the cells after the first that the filter looks at */
    size_t order;                                          /* the largest first, unless 0 */
    size_t most;                                           /* rows; 0 is the view's `top` */
    double whole;
};

// NOLINTBEGIN(bugprone-macro-parentheses)
/* These two need a type `listed`, which listing_show() declares. */
#define AT(column) offsetof(listed, column)
#define FIGURES(...)                                                      \
    .figures = ({                                                         \
        static const struct figure figures[] = {__VA_ARGS__, {"", 0, 0}}; \
        figures;                                                          \
    })

/* Shows the rows that pass the filter. The last arguments are the members of a struct listing. */
#define listing_show(view, list, type, ...)                                                                     \
    do {                                                                                                        \
        typedef struct type listed;                                                                             \
        type##_list shown = (list);                                                                             \
        listing_show_rows(view, (any_list *)&shown, type##_type(), &(struct listing){.headings = __VA_ARGS__}); \
    } while (0)

/* A new list of the rows for which the condition holds. It declares `row`. */
#define rows_where(view, row, list, condition)             \
    ({                                                     \
        __auto_type kept = *(list);                        \
        list_begin((view)->arena, &kept);                  \
        list_each (row, list) {                            \
            if (condition)                                 \
                (void)list_add((view)->arena, &kept, row); \
        }                                                  \
        kept;                                              \
    })
// NOLINTEND(bugprone-macro-parentheses)

void listing_show_rows(struct view *view, const any_list *rows, struct row_type type, const struct listing *listing);

/* The steps of that, for those who choose the rows themselves. They fill the view's grid. */
void listing_start(struct view *view, const struct listing *listing);
void listing_add_figures(struct view *view, const struct listing *listing, const void *row);
/* One row for all of `rest`, if there are any. */
void listing_add_rest(struct view *view, const struct listing *listing, const any_list *rest, int indent);
/* Where rows like this one have the column that the user sorts by; else `usual`. */
size_t listing_order(const struct view *view, struct row_type type, const void *row, size_t usual);

static inline double number_at(const void *row, size_t offset)
{
    return *(const double *)((const char *)row + offset);
}
