/* Every setting, defined once for the environment, zprof_set_config() and the command's flags. */
#pragma once

#include "core/base.h"

enum setting {
    SETTING_BACKEND,
    SETTING_OUTPUT,
    SETTING_REPORT,
    SETTING_ROOT,
    SETTING_FRAME,
    SETTING_WARMUP,
    SETTING_CAPTURE,
    SETTING_DELAY,
    SETTING_DURATION,
    SETTING_CUPTI,
    SETTING_SYNC,
    SETTING_BACKTRACE,
    SETTING_OVERFLOW,
    SETTING_MAX_SIZE,
    SETTING_KEEP,
    SETTING_DESCRIPTION,
    SETTING_LOG,
    SETTING_SAMPLE,
    SETTING_AUTO,
    SETTING_EXCLUDE,
    SETTING_COUNTERS,
    SETTING_ARGUMENTS,
    SETTING_MEMORY,
    SETTING_COUNT
};

/* What setting_number() gives for the settings that are choices. Each default is 0. */
enum { BACKEND_TRACE = 1, BACKEND_NVTX = 2, BACKEND_REPORT = 4 };
enum { CAPTURE_ALL, CAPTURE_API, CAPTURE_MANUAL, CAPTURE_FRAMES };
enum { CUPTI_CHOICE_AUTO, CUPTI_CHOICE_OFF, CUPTI_CHOICE_PATH };
enum { SYNC_OFF, SYNC_ZONES, SYNC_PRETTY };
enum { BACKTRACE_COPIES, BACKTRACE_OFF, BACKTRACE_ALL };
enum { OVERFLOW_WAIT, OVERFLOW_DROP };
enum { SAMPLE_OFF, SAMPLE_ON, SAMPLE_SIGNAL }; /* a greater number is "on" at that rate in hertz */
enum { AUTO_TORCH = 1, AUTO_MPI = 2, AUTO_GC = 4, AUTO_KOKKOS = 8, AUTO_SHAPES = 16 };
enum { COUNTERS_OFF, COUNTERS_DEVICE, COUNTERS_HARDWARE, COUNTERS_KEYS }; /* the text has the keys */
enum { MEMORY_BY_PAGES, MEMORY_OFF, MEMORY_BY_HEAP };
enum { ARGUMENTS_SAFE, ARGUMENTS_ALL };

enum setting_type {
    VALUE_BACKENDS,
    VALUE_PATH,
    VALUE_TEXT,
    VALUE_COUNT,
    VALUE_CHOICE,
    VALUE_CHOICE_OR_PATH,
    VALUE_DURATION,
    VALUE_SIZE,
    VALUE_SWITCH,
    VALUE_CAPTURE,
    VALUE_CHOICE_OR_RATE,
    VALUE_CHOICE_OR_KEYS,
    VALUE_SOURCES,
};

struct setting_definition {
    const char *key;
    const char *variable;
    const char *ovphysx_variable; /* read when `variable` is unset */
    enum setting_type type;
    const char *choices[5];
    const char *expected; /* the valid values, in words */
    const char *help;
};

extern const struct setting_definition setting_definitions[SETTING_COUNT];

/* Forgets all values, then reads the environment's, warning of bad ones. Set-uid programs get none.
 * Returns whether all were valid. */
bool settings_load_environment(bool warn);
/* SETTING_COUNT if there is no such key. */
enum setting setting_find(const char *key);
/* Sets a value from code, which the environment's overrides. Returns 0, or -EINVAL after a warning. */
int setting_set(enum setting setting, const char *text);
/* Reads `text` as a value of the setting without storing it. */
bool setting_parse(enum setting setting, const char *text, int64_t *number);

struct setting_fault {
    char text[200];
};

/* What is wrong with a value that setting_parse() refused. */
struct setting_fault setting_fault(enum setting setting, const char *text);

bool setting_is_set(enum setting setting);
/* The value in effect: "" if there is none. */
const char *setting_text(enum setting setting);
/* A choice's index, a count, nanoseconds or bytes. For the backend, its bits, implied ones included. */
int64_t setting_number(enum setting setting);
/* Whether any output needs a recording. */
bool settings_want_recording(void);
bool settings_want_report_file(void);

/* Reads "frames:FIRST-LAST", or "frames:N" for one. */
bool frame_range_parse(const char *text, uint64_t *first, uint64_t *last);
/* Reads "500ms" or "2s" as nanoseconds. */
bool duration_parse(const char *text, int64_t *ns);
/* "1.5GiB"; a bare number is bytes. */
bool size_parse(const char *text, int64_t *bytes);
