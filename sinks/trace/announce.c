/* What the user is told once a trace is written. */
#include "sinks/trace.h"

#include "core/log.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

/* Perfetto takes about 540 bytes for an event, and its browser build stops at 4 GB. */
#define BROWSER_EVENTS UINT64_C(5000000)

void trace_announce(const char *path, const struct trace_summary *summary, const char *recording)
{
    log_info("wrote %" PRIu64 " event%s to %s (open it at https://ui.perfetto.dev)", summary->written,
             summary->written == 1 ? "" : "s", path);
    if (summary->retired)
        log_info("the trace holds the end of the run: %" PRIu64 " earlier events were retired, and count only in the "
                 "report",
                 summary->retired);
    if (summary->written <= BROWSER_EVENTS)
        return;
    char quoted[PATH_MAX];
    double fitting_ms = (double)summary->length_ns / NS_PER_MS * BROWSER_EVENTS / (double)summary->written;
    log_warn("that is too many events for a browser. %s: zprof export %s --from 0s --to %.0fms -o part.pftrace",
             recording ? "Cut a part" : "Run with ZPROF_KEEP=1, then cut a part",
             recording ? shell_quote(quoted, sizeof quoted, recording) : "RECORDING", fitting_ms);
}

void losses_announce(const uint64_t losses[LOSS_KINDS])
{
    char line[512];
    int length = 0;
    for (int loss = 0; loss < LOSS_KINDS; loss++) {
        if (losses[loss])
            length += snprintf(line + length, sizeof line - length, "%s%s: %" PRIu64, length ? "; " : "",
                               loss_phrases[loss], losses[loss]);
    }
    if (length)
        log_warn("%s", line);
}
