/* What the sections of a shown report share, whether it becomes text, Markdown or a web page. */
#pragma once

#include "sinks/tables/report_data.h"
#include "sinks/text/fitted_names.h"
#include "sinks/text/wording.h"
#include "sinks/views/page.h"

#define FINDINGS_FIRST 3

struct view {
    struct page page;
    struct grid grid; /* the one that is being filled */
    const struct report_data *report;
    struct arena *arena; /* lasts as long as the view */
    const char *sort;    /* a column's name, or NULL */
    const char *filter;  /* never NULL */
    size_t depth, top;
    size_t tree_rows; /* that a tree shows, over all its levels */
    bool top_is_chosen, is_flat, by_thread, by_process;
};

/* In place of `top`, for a list of lesser interest. */
static inline size_t view_few(const struct view *view)
{
    return view->top_is_chosen ? view->top : view->top / 2;
}

/* What the report opens with. Its words are not escaped. */
struct answer {
    const char *title, *summary, *what_if;
    text_list alarm; /* why the job died or stopped. Nothing else is then said */
    size_t count, causes_told;
    struct worded_finding {
        const struct report_finding *finding; /* NULL for a cause, whose kind is its name */
        const char *kind, *saving, *place, *other_places, *message, *advice;
    } first[FINDINGS_FIRST];
};

struct answer view_word_answer(const struct view *view);

/* The sections. */
void view_show_answer(struct view *view);
void view_show_findings(struct view *view);
void view_show_zones(struct view *view);
void view_show_cuda(struct view *view);
void view_show_critical_path(struct view *view);
void view_show_samples(struct view *view);
void view_show_memory(struct view *view);
void view_show_commands(struct view *view);
void view_show_collectives(struct view *view);
void view_show_mpi(struct view *view);
void view_show_counters(struct view *view);
void view_show_processes(struct view *view);
/* All that follows the answer. */
void view_show_details(struct view *view);
