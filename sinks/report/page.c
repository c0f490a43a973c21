#include "sinks/report/page.h"

#include "sinks/report/wording.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define COLUMN_GAP 2
#define NARROWEST_NAME 8
#define DEEPEST_INDENT 10
#define MARKDOWN_CELL_WIDTH 200
#define ELLIPSIS "..."

static void put_bytes(struct page *page, const char *bytes, size_t size)
{
    array_reserve(&page->text, page->text.count + size + 1);
    memcpy(page->text.items + page->text.count, bytes, size);
    page->text.count += size;
}

static void put(struct page *page, const char *text)
{
    put_bytes(page, text, strlen(text));
}

static void put_times(struct page *page, const char *text, size_t times)
{
    while (times--)
        put(page, text);
}

static void put_styled(struct page *page, const char *text, enum style style)
{
    static const char *const codes[] = {"",        "\33[1m",  "\33[2m",  "\33[36m", "\33[32m",
                                        "\33[33m", "\33[35m", "\33[94m", "\33[91m"};
    bool styles = page->color && !page->markdown && style != STYLE_PLAIN;
    put(page, styles ? codes[style] : "");
    put(page, text);
    put(page, styles ? "\33[0m" : "");
}

static void end_line(struct page *page)
{
    while (page->text.count && page->text.items[page->text.count - 1] == ' ')
        page->text.count--;
    put(page, "\n");
}

void page_gap(struct page *page)
{
    if (page->text.count >= 2 && page->text.items[page->text.count - 2] != '\n')
        put(page, "\n");
}

static char *escaped(const struct page *page, const char *text)
{
    return page->markdown ? name_for_markdown(text) : name_for_terminal(text);
}

static char *format_escaped(const struct page *page, const char *format, va_list arguments)
{
    char *text;
    text = memory_checked(vasprintf(&text, format, arguments) < 0 ? NULL : text);
    char *safe = escaped(page, text);
    free(text);
    return safe;
}

static void put_wrapped(struct page *page, const char *text, size_t indent, size_t later_indent, enum style style)
{
    for (; *text; indent = later_indent) {
        size_t size = text_fitting(text, PAGE_WIDTH - indent);
        const char *space = text[size] ? memrchr(text, ' ', size + 1) : NULL;
        size = space && space > text ? (size_t)(space - text) : size;
        char *line = memory_checked(strndup(text, size));
        put_times(page, " ", indent);
        put_styled(page, line, style);
        end_line(page);
        free(line);
        text += size + strspn(text + size, " ");
    }
}

void page_heading(struct page *page, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_escaped(page, format, arguments);
    va_end(arguments);
    page_gap(page);
    if (page->markdown) {
        put(page, page->text.count ? "### " : "## ");
        put(page, text);
        put(page, "\n\n");
    } else {
        put_wrapped(page, text, 0, 0, STYLE_BOLD);
    }
    free(text);
}

void page_line(struct page *page, int level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_escaped(page, format, arguments);
    va_end(arguments);
    if (page->markdown) {
        if (!level)
            page_gap(page);
        put(page, level > 1 ? "  - " : level ? "- " : "");
        put(page, text);
        put(page, level ? "\n" : "\n\n");
    } else {
        size_t indent = level > 1 ? 6 : level ? 2 : 0;
        put_wrapped(page, text, indent, level ? indent + 2 : 0, STYLE_PLAIN);
    }
    free(text);
}

char *page_finish(struct page *page)
{
    while (page->text.count >= 2 && page->text.items[page->text.count - 2] == '\n')
        page->text.count--;
    *array_push(&page->text) = '\0';
    return page->text.items;
}

struct grid grid_new(struct page *page, const char *headings)
{
    struct grid grid = {.page = page};
    for (; *headings && grid.columns < GRID_COLUMNS_MAX; grid.columns++) {
        enum alignment alignment = *headings == '<'   ? ALIGN_NAME
                                   : *headings == '^' ? ALIGN_ZONE
                                   : *headings == '/' ? ALIGN_PATH
                                                      : ALIGN_NUMBER;
        headings += alignment != ALIGN_NUMBER;
        size_t length = strcspn(headings, "|");
        grid.alignments[grid.columns] = alignment;
        grid_take(&grid, memory_checked(strndup(headings, length)))->style = STYLE_BOLD;
        headings += length + (headings[length] == '|');
    }
    return grid;
}

struct cell *grid_add(struct grid *grid, const char *text)
{
    struct cell *cell = array_push(&grid->cells);
    *cell = (struct cell){.text = name_for_terminal(text)};
    return cell;
}

struct cell *grid_take(struct grid *grid, char *text)
{
    struct cell *cell = grid_add(grid, text);
    free(text);
    return cell;
}

void grid_end_row(struct grid *grid)
{
    while (grid->cells.count % MAX(grid->columns, 1))
        grid_add(grid, "");
}

static size_t indent_of(const struct cell *cell)
{
    return 2 * (size_t)MIN(cell->indent, DEEPEST_INDENT);
}

/* A column with nothing in it gets a width of 0. */
static void measure(const struct grid *grid, size_t *widths)
{
    for (size_t column = 0; column < grid->columns; column++) {
        bool is_used = false;
        for (size_t index = column; index < grid->cells.count; index += grid->columns) {
            const struct cell *cell = &grid->cells.items[index];
            is_used |= index != column && (column == 0 || (*cell->text && strcmp(cell->text, "-") != 0));
            widths[column] = MAX(widths[column], MIN(indent_of(cell) + text_width(cell->text), MARKDOWN_CELL_WIDTH));
        }
        widths[column] = is_used ? widths[column] : 0;
    }
}

static void narrow_to_page(const struct grid *grid, size_t *widths)
{
    size_t total = 0;
    for (size_t column = 0; column < grid->columns; column++)
        total += widths[column] ? widths[column] + COLUMN_GAP : 0;
    for (; total > PAGE_WIDTH + COLUMN_GAP; total--) {
        size_t *widest = NULL;
        for (size_t column = 0; column < grid->columns; column++) {
            if (grid->alignments[column] != ALIGN_NUMBER && widths[column] > (widest ? *widest : NARROWEST_NAME))
                widest = &widths[column];
        }
        if (!widest)
            return;
        --*widest;
    }
}

static char *shortened(const char *text, size_t width, enum alignment alignment)
{
    size_t full = text_width(text), room = width - MIN(width, strlen(ELLIPSIS));
    if (full <= width)
        return text_copy(text);
    size_t start_room = alignment == ALIGN_PATH ? 0 : alignment == ALIGN_ZONE ? room / 2 : room;
    size_t end_room = room - start_room;
    const char *end = text + text_fitting(text, full - end_room);
    if (text_width(end) > end_room) /* the cut fell inside a wide character */
        end = text + text_fitting(text, full - end_room + 1);
    return text_format("%.*s" ELLIPSIS "%s", (int)text_fitting(text, start_room), text, end);
}

static void put_text_cell(struct page *page, const struct cell *cell, size_t width, enum alignment alignment)
{
    size_t indent = MIN(indent_of(cell), width - MIN(width, strlen(ELLIPSIS)));
    char *text = shortened(cell->text, width - indent, alignment);
    size_t padding = width - MIN(width, indent + text_width(text));
    put_times(page, " ", alignment == ALIGN_NUMBER ? padding : indent);
    put_styled(page, text, cell->style);
    put_times(page, " ", (alignment == ALIGN_NUMBER ? 0 : padding) + COLUMN_GAP);
    free(text);
}

static void put_markdown_cell(struct page *page, const struct cell *cell, enum alignment alignment)
{
    char *text = shortened(cell->text, MARKDOWN_CELL_WIDTH, alignment), *safe = name_for_markdown(text);
    put(page, " ");
    put_times(page, "&nbsp;", indent_of(cell));
    put(page, strcmp(text, "-") == 0 ? text : safe);
    put(page, " |");
    free(text);
    free(safe);
}

static void put_markdown_rule(const struct grid *grid, const size_t *widths)
{
    put(grid->page, "|");
    for (size_t column = 0; column < grid->columns; column++)
        put(grid->page, !widths[column] ? "" : grid->alignments[column] == ALIGN_NUMBER ? "--:|" : "---|");
    end_line(grid->page);
}

static void put_rows(const struct grid *grid)
{
    struct page *page = grid->page;
    size_t widths[GRID_COLUMNS_MAX] = {0};
    measure(grid, widths);
    if (!page->markdown)
        narrow_to_page(grid, widths);
    page_gap(page);
    for (size_t first = 0; first < grid->cells.count; first += grid->columns) {
        put(page, page->markdown ? "|" : "");
        for (size_t column = 0; column < grid->columns; column++) {
            const struct cell *cell = &grid->cells.items[first + column];
            if (widths[column] && page->markdown)
                put_markdown_cell(page, cell, grid->alignments[column]);
            else if (widths[column])
                put_text_cell(page, cell, widths[column], grid->alignments[column]);
        }
        end_line(page);
        if (first == 0 && page->markdown)
            put_markdown_rule(grid, widths);
    }
}

void grid_finish(struct grid *grid)
{
    grid_end_row(grid);
    if (grid->cells.count > grid->columns)
        put_rows(grid);
    array_each (cell, &grid->cells)
        free(cell->text);
    array_free(&grid->cells);
}
