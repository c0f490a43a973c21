/* Shows a diff. */
#pragma once

#include "sinks/compare/diff.h"
#include "sinks/views/page.h"

/* The change in the frame's time, as a sentence on the heap. */
char *diff_word_frame(const json_t *diff);
/* That sentence, and the first `rows` changes. */
void diff_show_opening(struct page *page, const json_t *diff, size_t rows);
void diff_show_changes(struct page *page, const json_t *diff, size_t rows);
/* The counts that changed, what appeared or vanished, and the notes. */
void diff_show_rest(struct page *page, const json_t *diff, size_t rows);
/* A change's name, with the zones around it. On the heap. */
char *diff_word_name(const json_t *change);
