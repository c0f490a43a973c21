#include "sinks/views/page.h"

#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define COLUMN_GAP 2
#define NARROWEST_NAME 8
#define DEEPEST_INDENT 10
#define READABLE_NAME 16 /* figures give way to keep this much of a name */
#define FIGURES_KEPT 2
#define NARROWEST_PAGE 40
#define WIDEST_PAGE 200
#define WIDEST_CELL 200

static bool color_is_wanted(int fd)
{
    const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
    return isatty(fd) && !(refusal && *refusal) && !(terminal && strcmp(terminal, "dumb") == 0);
}

struct page page_for(int fd, bool markdown)
{
    struct winsize window;
    const char *columns = getenv("COLUMNS");
    long width = ioctl(fd, TIOCGWINSZ, &window) == 0 ? window.ws_col : columns ? strtol(columns, NULL, 10) : 0;
    return (struct page){.markdown = markdown,
                         .color = color_is_wanted(fd),
                         .width = width > 0 ? (size_t)MIN(MAX(width, NARROWEST_PAGE), WIDEST_PAGE) : 0};
}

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

void page_end_section(struct page *page)
{
    if (page->blocks)
        json_array_append_new(page->blocks, json_object());
}

json_t *words_taken(char *text)
{
    char *safe = name_for_terminal(text);
    json_t *words = json_string(safe);
    free(safe);
    free(text);
    return words;
}

/* GitHub also makes links of addresses, mentions, issue numbers and :emoji:. */
static bool acts_as_markup(const char *text, const char *at)
{
    bool follows_www = at - text >= 3 && strncasecmp(at - 3, "www", 3) == 0;
    return strchr("\\`*_[]<>|&~#$@", *at) || (*at == ':' && at[1] && at[1] != ' ') || (*at == '.' && follows_www) ||
           (at == text && strchr("+-=", *at));
}

/* As name_for_terminal(), and no character acts as markup, in a grid's cell either. */
static char *name_for_markdown(const char *name)
{
    char *plain = name_for_terminal(name), *safe = memory_new(2 * strlen(plain) + 1), *out = safe;
    for (const char *at = plain; *at; at++) {
        if (acts_as_markup(plain, at))
            *out++ = '\\';
        *out++ = *at;
    }
    free(plain);
    return safe;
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
        size_t size = text_fitting(text, page_width(page) - indent);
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
    if (page->blocks) {
        json_array_append_new(page->blocks, json_pack("{ss}", "heading", text));
    } else if (page->markdown) {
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
    if (page->blocks) {
        json_array_append_new(page->blocks, json_pack("{ss si}", "line", text, "level", level));
    } else if (page->markdown) {
        if (!level)
            page_gap(page);
        put(page, level > 1 ? "  - " : level ? "- " : "");
        put(page, text);
        put(page, level ? "\n" : "\n\n");
    } else {
        size_t indent = level > 1 ? 5 : level ? 2 : 0;
        put_wrapped(page, text, indent, level == 1 ? indent + 2 : indent, STYLE_PLAIN);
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

struct cell *grid_format(struct grid *grid, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return grid_take(grid, memory_checked(length < 0 ? NULL : text));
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
            widths[column] = MAX(widths[column], MIN(indent_of(cell) + text_width(cell->text), WIDEST_CELL));
        }
        widths[column] = is_used ? widths[column] : 0;
    }
}

/* With `is_least`, names count for no more than keeps them readable: a third of the page for the first. */
static size_t row_width(const struct grid *grid, const size_t *widths, bool is_least)
{
    size_t total = 0;
    for (size_t column = 0; column < grid->columns; column++) {
        size_t most = !is_least || grid->alignments[column] == ALIGN_NUMBER ? SIZE_MAX
                      : column                                              ? READABLE_NAME
                               : MAX(READABLE_NAME, page_width(grid->page) / 3);
        total += widths[column] ? MIN(widths[column], most) + COLUMN_GAP : 0;
    }
    return total - COLUMN_GAP;
}

/* The column of names that can best spare a character; NULL if none can. The first says what a row is, and keeps more.
 */
static size_t *roomiest_column(const struct grid *grid, size_t *widths)
{
    size_t *roomiest = NULL, most = 0;
    for (size_t column = 0; column < grid->columns; column++) {
        size_t room = widths[column] * (column ? 3 : 2);
        if (grid->alignments[column] != ALIGN_NUMBER && widths[column] > NARROWEST_NAME && room > most) {
            most = room;
            roomiest = &widths[column];
        }
    }
    return roomiest;
}

static size_t count_figures(const struct grid *grid, const size_t *widths)
{
    size_t count = 0;
    for (size_t column = 0; column < grid->columns; column++)
        count += widths[column] && grid->alignments[column] == ALIGN_NUMBER;
    return count;
}

static void narrow_to_page(const struct grid *grid, size_t *widths)
{
    size_t room = page_width(grid->page), *roomiest;
    for (size_t column = grid->columns; column-- && count_figures(grid, widths) > FIGURES_KEPT;) {
        if (grid->alignments[column] == ALIGN_NUMBER && row_width(grid, widths, true) > room)
            widths[column] = 0;
    }
    for (size_t total = row_width(grid, widths, false); total > room && (roomiest = roomiest_column(grid, widths));
         total--)
        --*roomiest;
}

/* Deep rows give up some of their indent, so that something of their names is left. */
static size_t indent_within(const struct cell *cell, size_t width)
{
    return MIN(indent_of(cell), width - MIN(width, MIN(text_width(cell->text), NARROWEST_NAME)));
}

static void fit_names(struct grid *grid, size_t column, size_t width)
{
    size_t rows = grid->cells.count / grid->columns;
    struct fitted_name *names = memory_new(rows * sizeof *names);
    enum alignment alignment = grid->alignments[column];
    enum cut cut = alignment == ALIGN_PATH ? CUT_START : alignment == ALIGN_ZONE ? CUT_MIDDLE : CUT_END;
    for (size_t row = 0; row < rows; row++) {
        const struct cell *cell = &grid->cells.items[row * grid->columns + column];
        names[row] = (struct fitted_name){
            .text = cell->text, .width = width - indent_within(cell, width), .cut = cell->keeps_end ? CUT_START : cut};
    }
    names_fit(names, rows);
    for (size_t row = 0; row < rows; row++) {
        struct cell *cell = &grid->cells.items[row * grid->columns + column];
        free(cell->text);
        cell->text = names[row].fitted;
    }
    free(names);
}

static void put_text_cell(struct page *page, const struct cell *cell, size_t width, enum alignment alignment)
{
    size_t indent = indent_within(cell, width), padding = width - MIN(width, indent + text_width(cell->text));
    put_times(page, " ", alignment == ALIGN_NUMBER ? padding : indent);
    put_styled(page, cell->text, cell->style);
    put_times(page, " ", (alignment == ALIGN_NUMBER ? 0 : padding) + COLUMN_GAP);
}

static void put_markdown_cell(struct page *page, const struct cell *cell)
{
    char *safe = name_for_markdown(cell->text);
    put(page, " ");
    put_times(page, "&nbsp;", indent_of(cell));
    put(page, strcmp(cell->text, "-") == 0 ? cell->text : safe);
    put(page, " |");
    free(safe);
}

static void put_markdown_rule(const struct grid *grid, const size_t *widths)
{
    put(grid->page, "|");
    for (size_t column = 0; column < grid->columns; column++)
        put(grid->page, !widths[column] ? "" : grid->alignments[column] == ALIGN_NUMBER ? "--:|" : "---|");
    end_line(grid->page);
}

static void put_rows(const struct grid *grid, const size_t *widths)
{
    struct page *page = grid->page;
    page_gap(page);
    for (size_t first = 0; first < grid->cells.count; first += grid->columns) {
        put(page, page->markdown ? "|" : "");
        for (size_t column = 0; column < grid->columns; column++) {
            const struct cell *cell = &grid->cells.items[first + column];
            if (widths[column] && page->markdown)
                put_markdown_cell(page, cell);
            else if (widths[column])
                put_text_cell(page, cell, widths[column], grid->alignments[column]);
        }
        end_line(page);
        if (first == 0 && page->markdown)
            put_markdown_rule(grid, widths);
    }
}

/* {"are_numbers": [for each column], "rows": [[indent, cell...]]}, with the headings as the first row. */
static void add_block(const struct grid *grid, const size_t *widths)
{
    json_t *are_numbers = json_array(), *rows = json_array();
    for (size_t first = 0; first < grid->cells.count; first += grid->columns) {
        json_t *row = json_pack("[i]", grid->cells.items[first].indent);
        for (size_t column = 0; column < grid->columns; column++) {
            if (!widths[column])
                continue;
            json_array_append_new(row, json_string(grid->cells.items[first + column].text));
            if (!first)
                json_array_append_new(are_numbers, json_boolean(grid->alignments[column] == ALIGN_NUMBER));
        }
        json_array_append_new(rows, row);
    }
    json_array_append_new(grid->page->blocks, json_pack("{so so}", "are_numbers", are_numbers, "rows", rows));
}

static void lay_out(struct grid *grid)
{
    size_t widths[GRID_COLUMNS_MAX] = {0};
    measure(grid, widths);
    if (!grid->page->markdown && !grid->page->blocks)
        narrow_to_page(grid, widths);
    for (size_t column = 0; column < grid->columns; column++) {
        if (widths[column] && grid->alignments[column] != ALIGN_NUMBER)
            fit_names(grid, column, widths[column]);
    }
    (grid->page->blocks ? add_block : put_rows)(grid, widths);
}

void grid_finish(struct grid *grid)
{
    grid_end_row(grid);
    if (grid->cells.count > grid->columns)
        lay_out(grid);
    array_each (cell, &grid->cells)
        free(cell->text);
    array_free(&grid->cells);
}
