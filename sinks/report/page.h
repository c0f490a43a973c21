/* Lays out headings, paragraphs and grids, as text at 100 columns or as Markdown. All text given here is escaped. */
#pragma once

#include "core/containers.h"

#define PAGE_WIDTH 100
#define GRID_COLUMNS_MAX 12

/* Zeroed but for the two choices. */
struct page {
    bool markdown, color;
    ARRAY(char) text;
};

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_FAINT, STYLE_FIRST_HUE, STYLE_HUES = 6 };

void page_heading(struct page *page, const char *format, ...) PRINTF_LIKE(2);
/* A paragraph, wrapped. Levels 1 and 2 are items of a list. */
void page_line(struct page *page, int level, const char *format, ...) PRINTF_LIKE(3);
/* A blank line, unless there is one. */
void page_gap(struct page *page);
/* The text, on the heap. */
char *page_finish(struct page *page);

struct cell {
    char *text;
    int indent;
    enum style style;
};

struct grid {
    struct page *page;
    size_t columns;
    enum alignment { ALIGN_NUMBER, ALIGN_NAME, ALIGN_ZONE, ALIGN_PATH } alignments[GRID_COLUMNS_MAX];
    ARRAY(struct cell) cells; /* row by row, the headings first */
};

/* `headings` are separated by '|'. If space is short, text under one that starts with '<' loses its end, with '^' its
 * middle, and with '/' its start. The rest are over numbers. A column that holds nothing is left out. */
struct grid grid_new(struct page *page, const char *headings);
/* Adds the next cell, whose address lasts until the one after. */
struct cell *grid_add(struct grid *grid, const char *text);
/* The same for text on the heap, which it frees. */
struct cell *grid_take(struct grid *grid, char *text);
/* Leaves the rest of the row empty. */
void grid_end_row(struct grid *grid);
/* Writes the grid to its page, unless it has no rows, and frees it. */
void grid_finish(struct grid *grid);
