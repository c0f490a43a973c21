/* A cause in words, for the summary and the views. */
#pragma once

#include "sinks/tables/report_data.h"

struct cause_words {
    const char *name, *place, *saving; /* the place may be empty */
};

struct cause_words cause_words(struct arena *arena, const struct report_cause *cause);
