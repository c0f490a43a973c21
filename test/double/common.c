/* Settings, aborts and the clock. Each fake library has a private copy. */
#include "test/double/fake.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PREFIX "FAKE_CUDA_"
#define NS_PER_SECOND 1000000000ULL
#define LONGEST_SPIN_NS 30000

static struct fake_settings settings = {.devices = 2,
                                        .first_correlation = 1,
                                        .launch_cbid = 505,
                                        .shuffle = 1,
                                        .sample_buffer = 200000,
                                        .chip = "DOUBLE",
                                        .nvml_lacks = ""};

static const struct variable {
    const char *name;
    int64_t *number;
    const char **text;
} variables[] = {
    {"DEVICES", .number = &settings.devices},
    {"OMIT_FIRST_ENTER", .number = &settings.omit_first_enter},
    {"DISTINCT_IDS", .number = &settings.distinct_ids},
    {"FIRST_CORRELATION", .number = &settings.first_correlation},
    {"LAUNCH_CBID", .number = &settings.launch_cbid},
    {"UNKNOWN_CBIDS", .number = &settings.unknown_cbids},
    {"THROTTLE", .number = &settings.throttle},
    {"NVML_ERROR", .number = &settings.nvml_error},
    {"SAMPLED_METRICS", .number = &settings.sampled_metrics},
    {"SAMPLE_SKEW_NS", .number = &settings.sample_skew_ns},
    {"SAMPLE_BUFFER", .number = &settings.sample_buffer},
    {"BAD_SAMPLES", .number = &settings.bad_samples},
    {"ENERGY_STEP_MS", .number = &settings.energy_step_ms},
    {"SPIN", .number = &settings.spin},
    {"STALE_CLOCK", .number = &settings.stale_clock},
    {"LATE_INJECTION", .number = &settings.late_injection},
    {"CHIP", .text = &settings.chip},
    {"NVML_LACKS", .text = &settings.nvml_lacks},
    {"FATAL", .number = &settings.fatal},
    {"RIVAL", .number = &settings.rival},
    {"CUPTI_VERSION", .number = &settings.cupti_version},
    {"IDS_NEED_API_ACTIVITY", .number = &settings.ids_need_api_activity},
    {"BUFFER_RECORDS", .number = &settings.buffer_records},
    {"SHUFFLE", .number = &settings.shuffle},
    {"EARLY_RECORDS", .number = &settings.early_records},
    {"UNKNOWN_KINDS", .number = &settings.unknown_kinds},
    {"LONG_RECORDS", .number = &settings.long_records},
    {"INVALID_RECORD", .number = &settings.invalid_record},
    {"REUSED_NAMES", .number = &settings.reused_names},
    {"ZERO_TIMES", .number = &settings.zero_times},
    {"REVERSED_TIMES", .number = &settings.reversed_times},
    {"NULL_NAMES", .number = &settings.null_names},
    {"DROP", .number = &settings.drop},
    {"LOSE", .number = &settings.lose},
    {"SKEW_NS", .number = &settings.skew_ns},
    {"FAIL", .text = &settings.fail},
    {"CLIENT_TIMES", .text = &settings.client_times},
    {"STATS", .text = &settings.stats},
};

/* A misspelt fault would let a test pass without meeting it, so anything unknown aborts. */
static void read_variable(const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    const char *value = assignment + length + 1;
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const struct variable *variable = &variables[i];
        if (strlen(variable->name) != length || strncmp(variable->name, assignment, length) != 0)
            continue;
        if (variable->text) {
            *variable->text = value;
            return;
        }
        char *end;
        *variable->number = strtoll(value, &end, 10);
        if (strcmp(value, "both") == 0 && variable->number == &settings.launch_cbid)
            return;
        if (end == value || *end)
            fake_abort(PREFIX "%s needs a number", variable->name);
        return;
    }
    fake_abort("unknown variable " PREFIX "%s", assignment);
}

static void read_settings(void)
{
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, PREFIX, strlen(PREFIX)) == 0)
            read_variable(*entry + strlen(PREFIX));
    if (settings.devices < 0 || settings.devices > FAKE_MAX_DEVICES)
        fake_abort(PREFIX "DEVICES must be from 0 to %d", FAKE_MAX_DEVICES);
    if (settings.launch_cbid != 0 && settings.launch_cbid != 211 && settings.launch_cbid != 505)
        fake_abort(PREFIX "LAUNCH_CBID must be 211, 505 or both");
}

const struct fake_settings *fake_settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_settings);
    return &settings;
}

void fake_abort(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA test double: %s\n", message);
    abort();
}

void *fake_allocate(size_t bytes)
{
    void *memory = calloc(1, bytes ? bytes : 1);
    if (!memory)
        fake_abort("out of memory");
    return memory;
}

uint64_t fake_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

void fake_wait_until(uint64_t time)
{
    struct timespec until = {.tv_sec = time / NS_PER_SECOND, .tv_nsec = time % NS_PER_SECOND};
    for (uint64_t now = fake_now(); now < time; now = fake_now())
        if (time - now > LONGEST_SPIN_NS)
            clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &until, NULL);
}

void fake_wait_for_gpu(uint64_t time)
{
    while (fake_settings()->spin && fake_now() < time)
        continue;
    fake_wait_until(time);
}
