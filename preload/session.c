#include "preload/session.h"

#include "core/files.h"
#include "core/log.h"
#include "core/settings.h"
#include "core/shield.h"
#include "core/write/names.h"
#include "core/write/recorder.h"
#include "core/write/segments.h"
#include "core/write/window.h"
#include "preload/abi.h"
#include "preload/cuda/gpu.h"
#include "preload/destination.h"
#include "preload/endings.h"
#include "preload/environment.h"
#include "preload/outputs.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

/* What a run keeps on disk when nothing but its statistics is wanted. */
#define REPORT_ONLY_BYTES (128 * MIB)

unsigned session_bound_mode;
struct run session_run;
int session_rank;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* over the settings, until they are bound */
static pid_t own_pid;
static bool prepared_to_record;
static bool backend_is_wanted;

static void note_cpu(void)
{
    static char facts[1024];
    file_read_text("/proc/cpuinfo", facts, sizeof facts);
    char *line = strstr(facts, "model name"), *model = line ? strstr(line, ": ") : NULL;
    if (model) {
        model[strcspn(model, "\n")] = '\0';
        fact_set(FACT_RUN, RUN_CPU, model + strlen(": "));
    }

    /* The least of a few tries, since an interrupt may land in one. */
    uint64_t least = UINT64_MAX;
    for (int try = 0; try < 3; try++) {
        uint64_t first = clock_ticks(), last = first;
        for (int read = 0; read < CLOCK_COST_READS; read++)
            last = clock_ticks();
        least = MIN(least, last - first);
    }
    snprintf(facts, sizeof facts, "%llu", (unsigned long long)least);
    fact_set(FACT_RUN, RUN_CLOCK_COST, facts);
}

static void note_process(void)
{
    static char command[NAME_MAX_BYTES];
    size_t length = file_read_text("/proc/self/cmdline", command, sizeof command);
    for (size_t index = 0; index + 1 < length; index++)
        command[index] = command[index] ? command[index] : ' ';
    fact_set(FACT_RUN, RUN_COMMAND, command);
    fact_set(FACT_RUN, RUN_PROGRAM, program_invocation_short_name);

    struct utsname system;
    if (uname(&system) == 0)
        fact_set(FACT_RUN, RUN_HOST, system.nodename);
    if (session_rank >= 0) {
        char rank[16];
        snprintf(rank, sizeof rank, "%d", session_rank);
        fact_set(FACT_RUN, RUN_RANK, rank);
    }
    for (enum setting setting = 0; setting < SETTING_COUNT; setting++) {
        if (setting_is_set(setting))
            fact_set(FACT_SETTING, setting, setting_text(setting));
    }
}

static void configure_window(void)
{
    /* Timed from the start of the run, so that all of its processes capture the same stretch. */
    struct clock_sample origin = clock_origin();
    int64_t opens_ns =
        origin.monotonic_ns - (origin.realtime_ns - session_run.start_ns) + setting_number(SETTING_DELAY);
    int64_t duration_ns = setting_number(SETTING_DURATION);
    window_configure(setting_number(SETTING_CAPTURE) == CAPTURE_API, setting_number(SETTING_DELAY) ? opens_ns : 0,
                     duration_ns ? opens_ns + duration_ns : 0);
}

static void start_recorder(void)
{
    uint64_t limit = setting_number(SETTING_MAX_SIZE);
    if (!limit && !(setting_number(SETTING_BACKEND) & BACKEND_TRACE) && !setting_number(SETTING_KEEP))
        limit = REPORT_ONLY_BYTES;
    segments_set_limit(limit);
    streams_configure(destination_open_recording, setting_number(SETTING_OVERFLOW) == OVERFLOW_DROP);
    outputs_init();
    configure_window();
    note_process();
    note_cpu();
}

static unsigned bind_once(void)
{
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    unsigned mode = session_bound_mode;
    if (!mode) {
        mode = MODE_BOUND;
        if (settings_want_recording()) {
            start_recorder();
            mode |= MODE_RECORDS;
        }
        if (setting_number(SETTING_BACKEND) & BACKEND_NVTX)
            mode |= MODE_FORWARDS;
        if (mode != MODE_BOUND && setting_number(SETTING_SYNC) == SYNC_ZONES)
            mode |= MODE_SYNCS;
        __atomic_store_n(&session_bound_mode, mode, __ATOMIC_RELEASE); /* session_mode() acquires */
    }
    pthread_mutex_unlock(&lock);
    return mode;
}

unsigned session_bind(void)
{
    session_init();
    unsigned mode = bind_once();
    gpu_session_begin();
    return mode;
}

unsigned session_bind_if_wanted(void)
{
    session_init();
    return __atomic_load_n(&backend_is_wanted, __ATOMIC_RELAXED) ? session_bind() : 0;
}

bool session_is_own_process(void)
{
    return own_pid == getpid();
}

/* No lock is held across a fork: the child takes nothing from the parent that another thread could leave half done. */
void session_after_fork(void)
{
    SHIELD_HOST();
    own_pid = getpid();
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    recorder_after_fork();
    destination_after_fork();
    outputs_after_fork();
    gpu_after_fork();
}

/* Does what allocates or changes the environment now, so that a first event in a signal handler need not. */
static void apply_settings(void)
{
    bool records = settings_want_recording();
    if (records && !prepared_to_record) {
        clock_init();
        recorder_init();
        environment_mark_run();
        endings_init();
        prepared_to_record = true;
    }
    if (records)
        environment_request_injection();
    bool wanted = records || setting_number(SETTING_BACKEND);
    __atomic_store_n(&backend_is_wanted, wanted, __ATOMIC_RELAXED);
    abi_set_enabled(wanted);
}

static void init_once(void)
{
    SHIELD_HOST();
    own_pid = getpid();
    log_pin_stderr();
    run_join(&session_run);
    session_rank = run_find_rank();
    bool all_valid = settings_load_environment(!session_run.settings_are_inherited);
    endings_watch_forks();
    environment_init();
    apply_settings();
    if (!all_valid)
        environment_mark_run(); /* so that descendants do not repeat the warning */
}

__attribute__((constructor)) void session_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static THREAD_LOCAL bool is_initialising; /* the host's malloc may itself open zones */
    if (is_initialising)
        return;
    is_initialising = true;
    pthread_once(&once, init_once);
    is_initialising = false;
}

int session_configure(const char *key, const char *value)
{
    session_init();
    enum setting setting = setting_find(key);
    if (setting == SETTING_COUNT) {
        log_warn("zprof_set_config: there is no setting \"%s\"", key ? key : "(null)");
        return -EINVAL;
    }
    SHIELD_HOST();
    pthread_mutex_lock(&lock);
    __atomic_store_n(&backend_is_wanted, false, __ATOMIC_RELAXED); /* a zone in the host's malloc must not bind now */
    int error = session_bound_mode ? -EBUSY : setting_set(setting, value);
    if (!session_bound_mode)
        apply_settings();
    pthread_mutex_unlock(&lock);
    return error;
}
