/* Prints a report's table, for `report` and `run`. */
#pragma once

#include "sinks/report/report.h"

#include <stdio.h>

/* In colour if the stream is a terminal that wants it. */
void table_print(FILE *stream, const json_t *document, struct table_options options);
