/* A line on stderr that shows how far long work has come. Only a terminal gets it. */
#pragma once

void progress_begin(const char *action, const char *path);
/* `share` runs from 0 to 1. */
void progress_show(double share);
void progress_end(void);
