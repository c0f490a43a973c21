#include "preload/outputs.h"

#include "core/log.h"
#include "core/read/timeline.h"
#include "core/settings.h"
#include "core/shield.h"
#include "core/write/drain.h"
#include "core/write/names.h"
#include "core/write/storage.h"
#include "core/write/thread.h"
#include "core/write/window.h"
#include "preload/cuda/flusher.h"
#include "preload/cuda/gpu.h"
#include "preload/process/destination.h"
#include "preload/process/isolated.h"
#include "preload/process/mode.h"
#include "preload/reporting.h"
#include "sinks/output.h"
#include "sinks/trace.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static struct history {
    bool finished;
    bool trace_announced;
    uint64_t progress_written; /* what the files hold; 0 if they are not written */
    int64_t destruction_ns;    /* spent on exports when the last instance went */
    uint64_t losses[LOSS_KINDS];
} history;

/* Changes whenever an export would. */
static uint64_t current_progress(void)
{
    uint64_t progress = 1 + rings_progress() + names_count();
    for (int loss = 0; loss < LOSS_KINDS; loss++)
        progress += __atomic_load_n(&storage_state->losses[loss], __ATOMIC_RELAXED);
    return progress;
}

static int warn_if_unwritten(const char *path, int error)
{
    if (error)
        log_warn("cannot write %s: %s", path, output_error_text(error));
    return error;
}

static int finish_trace(struct trace *trace)
{
    struct trace_summary summary;
    const char *path = destination_trace_path();
    int error = warn_if_unwritten(path, trace_close(trace, &summary));
    if (!error && !history.trace_announced)
        trace_announce(path, &summary, setting_number(SETTING_KEEP) ? storage_path() : NULL);
    history.trace_announced |= !error;
    return error;
}

static void note_losses(struct sink *sink, const struct process *process)
{
    (void)sink;
    memcpy(history.losses, process->losses, sizeof history.losses);
}

static int export_recording(void *context)
{
    enum occasion occasion = *(enum occasion *)context;
    struct recording *recording = recording_open(storage_path());
    if (!recording) {
        uint64_t gone = recording_exists(storage_path()) ? 0 : threads_count_events();
        history.losses[LOSS_DROPPED] = storage_state->losses[LOSS_DROPPED] + gone;
        return -ENOENT;
    }
    destination_settle();

    int error = 0;
    struct sink loss_counter = {.process_end = note_losses};
    struct sink *sinks[4] = {&loss_counter};
    size_t sink_count = 1;
    struct trace *trace = NULL;
    if (setting_number(SETTING_BACKEND) & BACKEND_TRACE) {
        struct trace_options options = {.path = destination_trace_path(), .base_ns = recording_begin_ns(recording)};
        trace = trace_open(&options, &error);
        warn_if_unwritten(options.path, error);
    }
    if (trace)
        sinks[sink_count++] = trace_sink(trace);
    struct report *report = reporting_begin(occasion);
    if (report)
        sinks[sink_count++] = report_sink(report);

    timeline_play(recording, sinks, NULL);
    recording_close(recording);
    if (trace)
        error = finish_trace(trace);
    int report_error = report ? reporting_finish(report, occasion) : 0;
    return error ? error : report_error;
}

static int export_if_there_is_more(enum occasion occasion)
{
    uint64_t progress = current_progress();
    if (progress == history.progress_written && !reporting_owes_table(occasion))
        return 0;
    int error = memory_guarded(export_recording, &occasion);
    if (error == -ENOMEM)
        log_warn("out of memory while writing the outputs");
    history.progress_written = error ? 0 : progress;
    return error;
}

/* Each export writes the whole run again, so many short-lived instances would cost quadratic time. */
static bool destructions_cost_too_much(void)
{
    int64_t run_ns = clock_ns(CLOCK_MONOTONIC) - clock_origin().monotonic_ns;
    return history.destruction_ns > NS_PER_SECOND && history.destruction_ns > run_ns / 10;
}

void outputs_init(void)
{
    drain_set_retirer(reporting_retire);
}

int outputs_write(enum occasion occasion)
{
    flusher_flush(occasion == OCCASION_EXEC ? FLUSH_ALL : FLUSH_FINISHED);
    if (!destination_was_tried() || !session_is_own_process())
        return 0;
    if (!*storage_path())
        return -EIO;
    if (session_run.folder[0] && occasion != OCCASION_FLUSH)
        return -ECANCELED;
    if (inside_signal_handler())
        return -EDEADLK;
    SHIELD_HOST_INTERRUPTIBLE();
    if (pthread_mutex_lock(&lock) != 0)
        return -EDEADLK;
    int error = 0;
    if (!history.finished && !(occasion == OCCASION_LAST_INSTANCE && destructions_cost_too_much())) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        error = export_if_there_is_more(occasion);
        if (occasion == OCCASION_LAST_INSTANCE)
            history.destruction_ns += clock_ns(CLOCK_MONOTONIC) - began_ns;
    }
    pthread_mutex_unlock(&lock);
    return error;
}

static void say_recording_stays(void)
{
    static char quoted[PATH_MAX];
    log_warn("the recording stays; get a trace from it with: zprof export %s -o trace.json",
             shell_quote(quoted, sizeof quoted, storage_path()));
}

static int export_and_clean_up(void *unused)
{
    (void)unused;
    int error = export_if_there_is_more(OCCASION_EXIT);
    losses_announce(history.losses);
    if (!error && !setting_number(SETTING_KEEP))
        storage_remove();
    else if (error && recording_exists(storage_path()))
        say_recording_stays();
    return 0;
}

static void stop_recording(void)
{
    window_shut();
    destination_close();
    uint64_t tick = clock_ticks();
    storage_sample_clock(tick);
    storage_state->end_tick = tick;
}

static void finish(bool in_handler)
{
    history.finished = true;
    stop_recording();
    if (!destination_was_tried()) {
        if (!in_handler)
            destination_explain_silence();
    } else if (!*storage_path()) {
        losses_announce(storage_state->losses);
    } else if (session_run.folder[0]) {
        if (!in_handler)
            drain_stop();
    } else if (in_handler) {
        if (!run_isolated(export_and_clean_up))
            say_recording_stays();
    } else {
        drain_stop();
        export_and_clean_up(NULL);
    }
}

void outputs_finish(void)
{
    if (!session_is_own_process() || !settings_want_recording())
        return;
    gpu_session_end();
    bool in_handler = inside_signal_handler();
    SHIELD_HOST_INTERRUPTIBLE();
    /* A handler may have interrupted an export, or something that one is waiting for. */
    if ((in_handler ? pthread_mutex_trylock(&lock) : pthread_mutex_lock(&lock)) != 0)
        return;
    if (!history.finished)
        finish(in_handler);
    pthread_mutex_unlock(&lock);
}

void outputs_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    history = (struct history){0};
    reporting_after_fork();
}
