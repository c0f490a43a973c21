#include "preload/process/destination.h"

#include "core/host_guard.h"
#include "core/log.h"
#include "core/output_path.h"
#include "core/settings.h"
#include "core/write/names.h"
#include "core/write/segments.h"
#include "core/write/storage.h"
#include "preload/process/facts.h"
#include "preload/process/mode.h"
#include "preload/process/ovphysx.h"
#include "preload/process/run_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static enum { NOT_TRIED, OPEN, FAILED, CLOSED_UNTRIED } status;
static bool is_settled;
static bool may_retry; /* what ran out may come back */
static int rank;
static int run_attempt; /* which name a sampled run has, in its first process */
static char infix[32];  /* what sets this process's names apart; "" for the plain ones */
/* Static, since a first event may come on a signal handler's small stack. */
static char trace_path[PATH_MAX], report_path[PATH_MAX], recording_path[PATH_MAX], quoted[2][PATH_MAX];

static bool writes_trace(void)
{
    return setting_number(SETTING_BACKEND) & BACKEND_TRACE;
}

enum setting destination_anchor(void)
{
    return !writes_trace() && !setting_is_set(SETTING_OUTPUT) && setting_is_set(SETTING_REPORT) ? SETTING_REPORT
                                                                                                : SETTING_OUTPUT;
}

static const char *anchor_path(void)
{
    return destination_anchor() == SETTING_REPORT ? report_path : trace_path;
}

static bool resolve(enum setting setting, char path[PATH_MAX])
{
    return run_expand_path(&session_run, setting_text(setting), rank, false, path) && path_add_infix(path, infix);
}

static bool resolve_paths(void)
{
    report_path[0] = '\0';
    if (!resolve(SETTING_OUTPUT, trace_path) ||
        (setting_is_set(SETTING_REPORT) && !resolve(SETTING_REPORT, report_path)))
        return false;
    /* Given one name for both, the report would replace the trace. */
    return !writes_trace() || strcmp(trace_path, report_path) != 0 || path_add_infix(report_path, ".report");
}

/* The pid alone may not do: an exec keeps it, and containers and other hosts repeat it. */
static void choose_infix(int attempt)
{
    if (attempt > 1)
        snprintf(infix, sizeof infix, ".%d-%d", getpid(), attempt);
    else if (attempt)
        snprintf(infix, sizeof infix, ".%d", getpid());
    else
        infix[0] = '\0';
}

/* In a run's folder, the outputs keep their plain names: only zprof_flush writes them, and destination_settle() sets
 * those apart. */
static bool choose_names(int attempt)
{
    choose_infix(attempt);
    if (!session_run.folder[0])
        return resolve_paths() && snprintf(recording_path, PATH_MAX, "%s" RECORDING_ENDING, anchor_path()) < PATH_MAX;
    int length = snprintf(recording_path, PATH_MAX, "%s/process%s" RECORDING_ENDING, session_run.folder, infix);
    choose_infix(run_attempt);
    return resolve_paths() && length < PATH_MAX;
}

static bool output_is_taken(void)
{
    return !session_run.folder[0] && run_has_written(&session_run, anchor_path());
}

static int try_names(int attempt)
{
    if (!choose_names(attempt))
        return -ENAMETOOLONG;
    int error = session_run.folder[0] ? 0 : output_check_target(anchor_path());
    if (!error)
        error = storage_take_name(recording_path, session_run.folder[0] ? 0 : session_run.start_ns);
    /* Asked only now, since a process writes its outputs before it gives up its recording's name. */
    return !error && output_is_taken() ? -EEXIST : error;
}

static bool looks_taken(int attempt)
{
    return choose_names(attempt) && (run_has_written(&session_run, recording_path) || output_is_taken());
}

/* Each exec of a process takes the next name, and trying them all in turn would cost quadratic time. The last one is
 * tried again, since that removes a recording which has been exported. */
static int last_attempt_taken(void)
{
    int taken = 1, step = 1;
    for (; step < INT_MAX / 4 && looks_taken(taken + step); step *= 2)
        taken += step;
    while (step /= 2)
        taken += looks_taken(taken + step) ? step : 0;
    return taken;
}

static int claim_names(void)
{
    int error = try_names(0), first = error == -EEXIST ? last_attempt_taken() : 0;
    for (int attempt = first; error == -EEXIST && attempt < first + MOST_NAMES_TRIED; attempt++)
        error = try_names(attempt);
    return error;
}

static int store_and_publish(void)
{
    return names_store(claim_names);
}

static void check_report_path(void)
{
    int error = output_check_writable(strcpy(quoted[0], report_path));
    if (error)
        log_warn("cannot write %s: %s; set ZPROF_REPORT to a writable path", report_path, output_error_text(error));
    else if (!run_has_written(&session_run, report_path))
        unlink(report_path); /* an earlier run's: destination_settle() needs the name free */
}

void destination_announce(const char *recording)
{
    if (settings_want_report_file() && destination_anchor() != SETTING_REPORT)
        check_report_path();
    shell_quote(quoted[0], PATH_MAX, recording);
    if (writes_trace())
        log_info("recording; if the program is killed, recover with: zprof export %s -o %s", quoted[0],
                 shell_quote(quoted[1], PATH_MAX, trace_path));
    else
        log_info("recording; if the program is killed, recover with: zprof report %s", quoted[0]);
}

static bool create_recording(void)
{
    rank = facts_note_rank(); /* only now, since a launcher's workers set it themselves */
    run_folder_enter();
    int error = choose_names(0) ? storage_create(recording_path, store_and_publish) : -ENAMETOOLONG;
    run_folder_tell(error);
    may_retry = error == -EMFILE || error == -ENFILE || error == -ENOSPC || error == -EDQUOT || error == -ENOMEM;
    if (may_retry) {
        log_warn_once("cannot record into %s yet: %s; events are being dropped", recording_path, error_text(error));
        return false;
    }
    if (error && session_run.folder[0]) {
        bool is_out_of_reach = error == -ENOENT || error == -EACCES;
        log_warn("cannot record into %s: %s%s", session_run.folder, error_text(error),
                 is_out_of_reach ? "; it was removed, or zprof run has ended or runs on another host or as another user"
                                 : "");
        return false;
    }
    if (error) {
        log_warn("cannot write %s: %s; nothing will be recorded. Set %s to a writable path", anchor_path(),
                 output_error_text(error), setting_definitions[destination_anchor()].variable);
        return false;
    }
    if (!session_run.folder[0])
        destination_announce(recording_path);
    return true;
}

bool destination_open_recording(void)
{
    pthread_mutex_lock(&lock);
    if (status == NOT_TRIED || may_retry)
        __atomic_store_n(&status, create_recording() ? OPEN : FAILED, __ATOMIC_RELEASE);
    bool is_open = status == OPEN;
    pthread_mutex_unlock(&lock);
    return is_open;
}

static int reclaim_names(void)
{
    int error = storage_take_name(recording_path, session_run.folder[0] ? 0 : session_run.start_ns);
    return error == -EEXIST ? claim_names() : error;
}

static int store_and_publish_again(void)
{
    return names_store(reclaim_names);
}

static bool make_anew(void)
{
    run_folder_enter();
    rings_lose_files();
    if (storage_create(recording_path, store_and_publish_again) != 0)
        return false;
    if (storage_has_drained()) /* so that zprof run misses the first */
        run_folder_tell(0);
    log_warn("%s was removed, and has been made again%s", recording_path,
             storage_has_drained() ? "; its older events are lost" : "");
    return true;
}

static bool restore(void)
{
    bool is_new = storage_is_removed() && make_anew();
    rings_copy_lost();
    return is_new;
}

void destination_restore_recording(void)
{
    pthread_mutex_lock(&lock);
    if (status == OPEN && !storage_has_ended())
        segments_pause_for(restore);
    pthread_mutex_unlock(&lock);
}

int destination_name_run(int attempt, char folder[PATH_MAX])
{
    choose_infix(run_attempt = attempt);
    rank = run_find_rank();
    if (!folder)
        return 0;
    if (!resolve_paths() || snprintf(folder, PATH_MAX, "%s" RECORDING_ENDING, anchor_path()) >= PATH_MAX)
        return -ENAMETOOLONG;
    return output_check_target(anchor_path());
}

bool destination_was_tried(void)
{
    int now = __atomic_load_n(&status, __ATOMIC_ACQUIRE);
    return now == OPEN || now == FAILED;
}

void destination_close(void)
{
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    may_retry = false;
    if (status == NOT_TRIED)
        __atomic_store_n(&status, CLOSED_UNTRIED, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
}

static const char *current_path(const char *path)
{
    if (destination_was_tried())
        return path;
    GUARD_HOST();
    pthread_mutex_lock(&lock);
    if (!destination_was_tried() && !is_settled) {
        rank = run_find_rank();
        resolve_paths();
    }
    pthread_mutex_unlock(&lock);
    return path;
}

const char *destination_trace_path(void)
{
    return current_path(trace_path);
}

const char *destination_report_path(void)
{
    return current_path(report_path);
}

struct job destination_job(enum job_kind kind, const char *recording)
{
    bool report_name_is_shared = destination_anchor() != SETTING_REPORT && strchr(setting_text(SETTING_OUTPUT), '%') &&
                                 !strchr(setting_text(SETTING_REPORT), '%');
    return (struct job){recording,
                        writes_trace() ? destination_trace_path() : "",
                        settings_want_report_file() ? destination_report_path() : "",
                        {.kind = kind,
                         .keeps = setting_number(SETTING_KEEP),
                         .is_of_run = kind == JOB_SAMPLE,
                         .report_name_is_shared = report_name_is_shared && settings_want_report_file(),
                         .events_in_table = -1}};
}

/* The trace's name does not always make the report's unique: only one of them may have a %p. */
static void claim_report_path(void)
{
    for (int attempt = 1; attempt < MOST_NAMES_TRIED; attempt++) {
        int fd = open(report_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (fd >= 0)
            close(fd);
        if (fd >= 0 || errno != EEXIST || output_check_target(report_path))
            return;
        choose_infix(attempt);
        resolve(SETTING_REPORT, report_path);
    }
}

void destination_settle(void)
{
    if (is_settled)
        return;
    current_path(NULL);
    is_settled = true;
    bool ovphysx_takes_it = ovphysx_writes_its_own_trace() && ovphysx_has_our_path();
    if (!infix[0] && writes_trace() && (ovphysx_takes_it || run_has_written(&session_run, trace_path))) {
        choose_infix(1);
        resolve(SETTING_OUTPUT, trace_path);
    }
    if (settings_want_report_file() && destination_anchor() != SETTING_REPORT)
        claim_report_path();
}

void destination_after_fork(void)
{
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    status = NOT_TRIED;
    is_settled = may_retry = false;
    run_attempt = 0;
    run_folder_after_fork();
    infix[0] = '\0';
}
