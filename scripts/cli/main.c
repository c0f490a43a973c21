/* The zprof command. */
#include "core/log.h"
#include "core/read/timeline.h"
#include "sinks/output.h"
#include "sinks/trace.h"

int main(int count, char **arguments)
{
    if (count != 5 || strcmp(arguments[1], "export") != 0 || strcmp(arguments[3], "-o") != 0) {
        log_warn("usage: zprof export RECORDING -o OUT");
        return 2;
    }
    clock_init();
    struct recording *recording = recording_open(arguments[2]);
    if (!recording)
        return 2;
    int error;
    struct trace_summary summary;
    struct trace_options options = {.path = arguments[4], .base_ns = recording_begin_ns(recording)};
    struct trace *trace = trace_open(&options, &error);
    if (trace) {
        timeline_play(recording, (struct sink *const[]){trace_sink(trace), NULL}, NULL);
        error = trace_close(trace, &summary);
    }
    recording_close(recording);
    if (!trace || error) {
        log_warn("cannot write %s: %s", options.path, output_error_text(error));
        return 2;
    }
    trace_announce(options.path, &summary, arguments[2]);
    losses_announce(summary.losses);
    return 0;
}
