/* The diff of two sides: its document, which docs/diff.md describes, and how it is shown. */
#pragma once

#include "scripts/cli/compare/comparison.h"
#include "sinks/views/page.h"

/* diff_document.c */
json_t *diff_describe(const struct comparison *comparison);

/* diff_table.c */
/* The change in the frame's time, as a sentence on the heap. */
char *diff_word_frame(const json_t *diff);
/* That sentence, and the first `rows` changes. */
void diff_show_opening(struct page *page, const json_t *diff, size_t rows);
void diff_show_changes(struct page *page, const json_t *diff, size_t rows);
/* The counts that changed, what appeared or vanished, and the notes. */
void diff_show_rest(struct page *page, const json_t *diff, size_t rows);
/* A change's name, with the zones around it. On the heap. */
char *diff_word_name(const json_t *change);
