#include "core/progress.h"

#include "core/clock.h"
#include "core/log.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define QUIET_AT_FIRST_NS (500 * NS_PER_MS)
#define REFRESH_NS (100 * NS_PER_MS)
#define ERASE_LINE "\033[K"

static struct {
    const char *action;
    char name[51];
    int64_t due_ns;
    bool is_shown;
} line;

void progress_begin(const char *action, const char *path)
{
    line.action = action;
    snprintf(line.name, sizeof line.name, "%s", basename(path));
    text_disarm(line.name);
    line.due_ns = log_get_level() >= LOG_INFO && isatty(STDERR_FILENO) ? clock_ns(CLOCK_MONOTONIC) + QUIET_AT_FIRST_NS
                                                                       : INT64_MAX;
}

void progress_show(double share)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns < line.due_ns)
        return;
    line.due_ns = now_ns + REFRESH_NS;
    line.is_shown = true;
    /* The cursor goes back to the margin, so that a warning meanwhile overwrites the line. */
    char text[128];
    snprintf(text, sizeof text, "zprof: %s %s: %.0f%%" ERASE_LINE "\r", line.action, line.name, 100 * MIN(share, 1));
    log_verbatim(text, strlen(text));
}

void progress_end(void)
{
    if (line.is_shown)
        log_verbatim(ERASE_LINE, strlen(ERASE_LINE));
    line.is_shown = false;
}
