#include "preload/outputs.h"

#include "core/host_guard.h"
#include "core/log.h"
#include "core/settings.h"
#include "core/write/drain.h"
#include "core/write/storage.h"
#include "core/write/thread.h"
#include "core/write/window.h"
#include "preload/cuda/flusher.h"
#include "preload/cuda/gpu.h"
#include "preload/process/destination.h"
#include "preload/process/empty_run.h"
#include "preload/process/exported.h"
#include "preload/process/facts.h"
#include "preload/process/jobs.h"
#include "preload/process/mode.h"
#include "preload/process/sampled_run.h"
#include "preload/process/spare_stack.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;

static struct history {
    bool is_watched, finished;
    bool files_were_announced, table_was_printed;
    int64_t events_in_table;
    int64_t destruction_ns; /* spent on exports when the last instance went */
} history;

/* Under `zprof run`, and for all but the first process of a sampled run. */
static bool another_writes_outputs(void)
{
    return session_run.folder[0] && !sampled_run_is_ours();
}

/* What the outputs are made from; "" if there is no recording. */
static const char *source_path(void)
{
    return sampled_run_is_ours() ? session_run.folder : storage_path();
}

static void watch(void)
{
    if (!*storage_path() || session_run.folder[0] || __atomic_exchange_n(&history.is_watched, true, __ATOMIC_RELAXED))
        return;
    struct job job = destination_job(JOB_WATCH, storage_path());
    job.options.is_last = true;
    if (*job.trace || *job.report)
        jobs_leave(job);
}

void outputs_leave_to_watcher(void)
{
    GUARD_HOST();
    watch();
}

/* Every Go program that can load a library exports this. */
extern const char _cgo_topofstack __attribute__((weak, visibility("default")));

/* Go exits by an instruction of its own. Other hosts get no watcher, since that is an orphan and may stay a zombie. */
static void open_recording(void *is_open)
{
    *(bool *)is_open = destination_open_recording();
    if (*(bool *)is_open && &_cgo_topofstack)
        watch();
}

bool outputs_open_recording(void)
{
    bool is_open;
    return with_spare_stack(open_recording, &is_open) && is_open;
}

static void restore_recording(void *unused)
{
    (void)unused;
    GUARD_HOST();
    destination_restore_recording();
}

void outputs_restore_recording(void)
{
    with_spare_stack(restore_recording, NULL);
}

struct errand {
    unsigned argument;
    int error;
};

static void retire(void *context)
{
    struct errand *errand = context;
    struct job job = {storage_path(), "", "", {.kind = JOB_RETIRE, .first_wanted = errand->argument}};
    errand->error = jobs_run(job, NULL).error;
}

int outputs_retire(unsigned first_wanted)
{
    struct errand errand = {.argument = first_wanted};
    return with_spare_stack(retire, &errand) ? errand.error : -ENOMEM;
}

static int export(enum occasion occasion)
{
    facts_note_late_rank();
    destination_settle();
    struct job job = destination_job(JOB_EXPORT, source_path());
    job.options.is_of_run = sampled_run_is_ours();
    job.options.is_last = occasion == OCCASION_EXIT;
    job.options.announces = !history.files_were_announced;
    job.options.prints_table = setting_number(SETTING_BACKEND) & BACKEND_REPORT && occasion != OCCASION_FLUSH &&
                               !(occasion == OCCASION_LAST_INSTANCE && history.table_was_printed);
    job.options.events_in_table = history.table_was_printed ? history.events_in_table : -1;
    if (!*job.trace && !*job.report && !job.options.prints_table)
        return 0;
    struct job_reply reply = jobs_run(job, NULL);
    if (!reply.error) {
        history.files_were_announced = true;
        history.table_was_printed = reply.events_in_table >= 0;
        history.events_in_table = reply.events_in_table;
    }
    return reply.error;
}

/* Each export writes the whole run again, so many short-lived instances would cost quadratic time. */
static bool destructions_cost_too_much(void)
{
    int64_t run_ns = clock_ns(CLOCK_MONOTONIC) - clock_origin().monotonic_ns;
    return history.destruction_ns > NS_PER_SECOND && history.destruction_ns > run_ns / 10;
}

/* `zprof control` needs a recording before there is anything to put in it. */
static bool only_awaits_orders(void)
{
    return !session_run.folder[0] && !window_has_opened();
}

/* As after chroot. */
static bool recording_is_out_of_reach(void)
{
    return !session_run.folder[0] && storage_held_descriptor() >= 0 && access(storage_path(), F_OK) != 0;
}

/* A handler may have interrupted an export, or something that one is waiting for. */
static bool take_lock(void)
{
    return pthread_mutex_trylock(&lock) == 0 || (!inside_signal_handler() && pthread_mutex_lock(&lock) == 0);
}

static int write_for(enum occasion occasion)
{
    flusher_flush(occasion == OCCASION_EXEC ? FLUSH_ALL : FLUSH_FINISHED);
    if (!session_is_own_process() ||
        (!destination_was_tried() && !(sampled_run_is_ours() && occasion != OCCASION_EXEC)))
        return 0;
    if (!*source_path())
        return -EIO;
    if (only_awaits_orders())
        return 0;
    GUARD_HOST_INTERRUPTIBLE();
    restore_recording(NULL);
    /* An exec would turn the go-between of a retiring job into a child that the next program can see. */
    if (occasion == OCCASION_EXEC && !inside_signal_handler())
        drain_stop();
    if ((session_run.folder[0] && occasion == OCCASION_EXEC) ||
        (another_writes_outputs() && occasion != OCCASION_FLUSH))
        return -ECANCELED;
    if (!take_lock())
        return -EDEADLK;
    int error = 0;
    if (!history.finished && !(occasion == OCCASION_LAST_INSTANCE && destructions_cost_too_much())) {
        int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
        error = export(occasion);
        if (occasion == OCCASION_LAST_INSTANCE)
            history.destruction_ns += clock_ns(CLOCK_MONOTONIC) - began_ns;
    }
    pthread_mutex_unlock(&lock);
    return error == -ENODATA ? 0 : error;
}

static void write_outputs(void *context)
{
    struct errand *errand = context;
    errand->error = write_for(errand->argument);
}

int outputs_write(enum occasion occasion)
{
    struct errand errand = {.argument = occasion};
    return with_spare_stack(write_outputs, &errand) ? errand.error : -ENOMEM;
}

/* Where there is no recording for a job to count them from. */
static void announce_dropped(uint64_t gone)
{
    uint64_t dropped = storage_losses()[LOSS_DROPPED] + gone;
    if (dropped)
        log_warn("%s: %" PRIu64, loss_phrases[LOSS_DROPPED], dropped);
}

static void say_recording_stays(const char *occasion)
{
    static char quoted[PATH_MAX];
    log_warn("%s with: zprof export %s -o trace.json", occasion, shell_quote(quoted, sizeof quoted, source_path()));
}

static void export_for_good(void)
{
    if (access(source_path(), F_OK) != 0 && errno == ENOENT) {
        log_warn("cannot read %s: %s; it was removed while the program ran", source_path(), error_text(ENOENT));
        if (*storage_path())
            announce_dropped(threads_count_events());
        return;
    }
    int error = export(OCCASION_EXIT);
    if (error == -ENODATA && !destination_was_tried())
        empty_run_explain();
    else if (error && error != -ENODATA)
        say_recording_stays("the recording stays; get a trace from it");
}

static void finish(void)
{
    history.finished = true;
    window_shut();
    restore_recording(NULL);
    destination_close();
    if (recording_is_out_of_reach()) { /* with no end noted, the job that watches us takes over */
        say_recording_stays("the program can no longer reach its recording; if no trace appears, get one");
        return;
    }
    storage_note_end();
    if (!inside_signal_handler())
        drain_stop();
    bool has_events = destination_was_tried() && !only_awaits_orders();
    if (has_events && !*storage_path())
        announce_dropped(0);
    if (sampled_run_is_ours() || (has_events && *storage_path() && !another_writes_outputs())) {
        export_for_good();
        sampled_run_end();
    } else if (!has_events) {
        if (destination_was_tried() && *storage_path())
            storage_remove();
        empty_run_explain();
    } else if (*storage_path()) {
        facts_note_late_rank();
    }
}

static void finish_once(void *unused)
{
    (void)unused;
    /* Most processes never bind, and must stay quick. */
    if (!__atomic_load_n(&session_bound_mode, __ATOMIC_ACQUIRE) && !sampled_run_is_ours()) {
        empty_run_explain();
        return;
    }
    gpu_session_end();
    GUARD_HOST_INTERRUPTIBLE();
    if (!take_lock())
        return;
    if (!history.finished)
        finish();
    pthread_mutex_unlock(&lock);
}

void outputs_finish(void)
{
    if (session_is_own_process() && settings_want_recording())
        with_spare_stack(finish_once, NULL);
}

void outputs_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
    history = (struct history){0};
}

static char *report_so_far(enum job_kind kind)
{
    session_init();
    if (!session_is_own_process() || surely_inside_signal_handler()) /* the text is on the heap */
        return NULL;
    flusher_flush(FLUSH_FINISHED);
    GUARD_HOST_INTERRUPTIBLE();
    restore_recording(NULL);
    bool has_recorded = destination_was_tried();
    char *text = NULL;
    if (!has_recorded || *storage_path())
        jobs_run((struct job){has_recorded ? storage_path() : "", "", "", {.kind = kind}}, &text);
    return text;
}

char *zprof_report_json(void)
{
    return report_so_far(JOB_REPORT_JSON);
}

char *zprof_report_table(void)
{
    return report_so_far(JOB_REPORT_TABLE);
}
