/* Shows a diff. */
#pragma once

#include "sinks/tables/diff_data.h"
#include "sinks/views/page.h"

/* The change in the frame's time, and the first `rows` changes. */
void diff_show_opening(struct page *page, const struct diff_data *diff, size_t rows);
/* The counts that changed, what appeared or vanished, and the notes. */
void diff_show_unexplained(struct page *page, const struct diff_data *diff);
void diff_show_rest(struct page *page, const struct diff_data *diff, size_t rows);
/* All of it as a web page. Errors are those of html_write(). */
int diff_write_html(const char *path, const struct diff_data *diff, const char *title);
