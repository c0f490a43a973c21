/* Rows into JSON and out of it. An object's keys are the names of its row's columns. */
#pragma once

#include "sinks/tables/rows.h"

#include <jansson.h>

json_t *row_to_json(struct row_type type, const void *row);
/* Fills a row that was just made. What the object lacks, or has of another type, stays unknown. Returns the first such
 * fault of a GATED column, as "zones[3].calls is missing", or NULL. */
const char *row_read_json(struct arena *arena, struct row_type type, void *row, const json_t *object);
