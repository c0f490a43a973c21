/* Conventions of zprof's traces that their writer and their reader share. docs/trace.md describes them. */
#pragma once

#include "core/auto.h"

/* Of a label, beside those of core/auto.h: a call that another tool's Python tracer saw. */
#define CATEGORY_PYTHON_CALL 0xffff7a80U
/* The start of the "cat" of what was measured from outside. It is only a drawing, and is not read back. */
#define OBSERVED_CATEGORY "observed_"
#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

/* What made a zone, if the program did not. */
struct zone_source {
    uint32_t category;
    bool is_trace_category; /* the name is the event's "cat", as in PyTorch's traces, and not its argument "source" */
    char name[19];
};

/* Each is NULL if there is none. */
const struct zone_source *zone_source_of(uint32_t category);
const struct zone_source *zone_source_named(const char *name);

/* An argument whose key has a meaning in traces is written with this before the key. */
#define RENAMED_KEY_PREFIX "argument "
/* The key with that prefix, as a literal; NULL if it needs none. */
const char *renamed_argument_key(const char *key);
