/* Lays out headings, paragraphs and grids: as text, as Markdown, or as blocks that sinks/views/html/ makes a web page
 * of. All text given here is escaped. */
#pragma once

#include "core/containers.h"

#include <jansson.h>

#define PAGE_WIDTH 100
#define GRID_COLUMNS_MAX 12

/* Zeroed but for the choices. */
struct page {
    bool markdown, color;
    size_t width;   /* of text; 0 is PAGE_WIDTH */
    json_t *blocks; /* a list that receives everything in place of `text`, or NULL */
    ARRAY(char) text;
};

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_FIRST_HUE, STYLE_HUES = 6 };

/* A page that suits where the descriptor leads: in colour on a terminal that wants it, and as wide as that is. */
struct page page_for(int fd, bool markdown);
static inline size_t page_width(const struct page *page)
{
    return page->width ? page->width : PAGE_WIDTH;
}

void page_heading(struct page *page, const char *format, ...) PRINTF_LIKE(2);
/* A paragraph, wrapped. Levels 1 and 2 are items of a list. */
void page_line(struct page *page, int level, const char *format, ...) PRINTF_LIKE(3);
/* A blank line, unless there is one. */
void page_gap(struct page *page);
/* Parts what follows from the last heading. Only the web page shows it. */
void page_end_section(struct page *page);
/* The text, on the heap. */
char *page_finish(struct page *page);

/* For a web page: name_for_terminal() of text on the heap, which it frees. */
json_t *words_taken(char *text);

struct cell {
    char *text;
    int indent;
    enum style style;
    bool keeps_end; /* as a path does, whatever its column's heading says */
};

struct grid {
    struct page *page;
    size_t columns;
    enum alignment { ALIGN_NUMBER, ALIGN_NAME, ALIGN_ZONE, ALIGN_PATH } alignments[GRID_COLUMNS_MAX];
    ARRAY(struct cell) cells; /* row by row, the headings first */
};

/* `headings` are separated by '|'. If space is short, text under one that starts with '<' loses its end, with '^' its
 * middle, and with '/' its start. C++ names first lose their arguments and scopes, and names that differ still do.
 * The other headings are over numbers, and the last of those go if the page is too narrow. A column that holds nothing
 * is left out. */
struct grid grid_new(struct page *page, const char *headings);
/* Adds the next cell, whose address lasts until the one after. */
struct cell *grid_add(struct grid *grid, const char *text);
/* The same for text on the heap, which it frees. */
struct cell *grid_take(struct grid *grid, char *text);
struct cell *grid_format(struct grid *grid, const char *format, ...) PRINTF_LIKE(2);
/* Leaves the rest of the row empty. */
void grid_end_row(struct grid *grid);
/* Writes the grid to its page, unless it has no rows, and frees it. */
void grid_finish(struct grid *grid);
