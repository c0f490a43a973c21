/* A report or a diff as a web page: one file that needs no network. Errors are those of sinks/output.h. */
#pragma once

#include "sinks/tables/report_data.h"

#include <jansson.h>

#define HTML_ENDING ".html"

int html_write_report(const char *path, const struct report_data *report);
/* `content` is what sinks/views/html/page.js describes. */
int html_write(const char *path, const json_t *content);
