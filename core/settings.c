#include "core/settings.h"

#include "core/counters.h"
#include "core/log.h"

#include <errno.h>
#include <limits.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SPACES " \t\r\n"
#define SMALLEST_MAX_SIZE ((int64_t)MIB)
#define LOWEST_RATE 10
#define HIGHEST_RATE 10000

// clang-format off
const struct setting_definition setting_definitions[SETTING_COUNT] = {
    [SETTING_BACKEND] = {"backend", "ZPROF_BACKEND", "OVPHYSX_PROFILER", VALUE_BACKENDS, {0},
        "none, trace, nvtx, report, or several with commas", "what to produce"},
    [SETTING_OUTPUT] = {"output", "ZPROF_OUTPUT", "OVPHYSX_PROFILER_OUTPUT", VALUE_PATH, {0},
        "a path", ".json, .json.gz, .pftrace, .html, .folded, .sqlite or .pprof; %p pid, %h host, %r rank"},
    [SETTING_REPORT] = {"report", "ZPROF_REPORT", NULL, VALUE_PATH, {0},
        "a path", "the report, as JSON or .html"},
    [SETTING_ROOT] = {"root", "ZPROF_ROOT", NULL, VALUE_TEXT, {0},
        "a name or a pattern", "the zone that is a frame, or a pattern such as 'step *'"},
    [SETTING_FRAME] = {"frame", "ZPROF_FRAME", NULL, VALUE_TEXT, {0},
        "a name", "the zone, mark, kernel or CUDA call that starts each frame"},
    [SETTING_WARMUP] = {"warmup", "ZPROF_WARMUP", NULL, VALUE_COUNT, {0},
        "a whole number", "frames to leave out of the statistics"},
    [SETTING_CAPTURE] = {"capture", "ZPROF_CAPTURE", NULL, VALUE_CAPTURE, {"all", "api", "manual"},
        "all, api, manual or frames:FIRST-LAST", "which part of the run to record"},
    [SETTING_DELAY] = {"delay", "ZPROF_DELAY", NULL, VALUE_DURATION, {0},
        "a time such as 2s or 500ms", "start recording this long into the run"},
    [SETTING_DURATION] = {"duration", "ZPROF_DURATION", NULL, VALUE_DURATION, {0},
        "a time such as 2s or 500ms", "stop recording this long after the delay"},
    [SETTING_CUPTI] = {"cupti", "ZPROF_CUPTI", NULL, VALUE_CHOICE_OR_PATH, {"auto", "off"},
        "auto, off or the path of libcupti", "where GPU activity comes from"},
    [SETTING_SYNC] = {"sync", "ZPROF_SYNC", NULL, VALUE_CHOICE, {"off", "zones", "pretty"},
        "off, zones or pretty", "when to synchronise CUDA"},
    [SETTING_BACKTRACE] = {"backtrace", "ZPROF_BACKTRACE", NULL, VALUE_CHOICE, {"copies", "off", "all"},
        "copies, off or all", "which CUDA calls record their call site"},
    [SETTING_OVERFLOW] = {"overflow", "ZPROF_OVERFLOW", NULL, VALUE_CHOICE, {"wait", "drop"},
        "wait or drop", "what a thread does when its ring is full"},
    [SETTING_MAX_SIZE] = {"max_size", "ZPROF_MAX_SIZE", NULL, VALUE_SIZE, {0},
        "a size of at least 1M, such as 500M or 4G", "keep only this much of the newest events"},
    [SETTING_KEEP] = {"keep", "ZPROF_KEEP", NULL, VALUE_SWITCH, {0},
        "1, on, yes, true, 0, off, no or false", "keep the recording after a clean export"},
    [SETTING_DESCRIPTION] = {"description", "ZPROF_DESCRIPTION", NULL, VALUE_TEXT, {0},
        "text", "a label for the run"},
    [SETTING_LOG] = {"log", "ZPROF_LOG", NULL, VALUE_CHOICE, {"info", "warn", "off", "debug"},
        "info, warn, off or debug", "which messages to print"},
    [SETTING_SAMPLE] = {"sample", "ZPROF_SAMPLE", NULL, VALUE_CHOICE_OR_RATE, {"off", "on", "signal"},
        "off, on, signal, or a rate from 10hz to 10000hz", "whether to sample stacks"},
    [SETTING_AUTO] = {"auto", "ZPROF_AUTO", NULL, VALUE_SOURCES, {0},
        "off, or some of all, torch, mpi, kokkos, gc and shapes with commas", "zones for free from torch, mpi, kokkos, gc, or all; shapes adds those of tensors"},
    [SETTING_EXCLUDE] = {"exclude", "ZPROF_EXCLUDE", NULL, VALUE_TEXT, {0},
        "patterns with commas", "zones not to record, such as 'aten::empty*,NCCL:*'"},
    [SETTING_COUNTERS] = {"counters", "ZPROF_COUNTERS", NULL, VALUE_CHOICE_OR_KEYS, {"off", "device", "hardware"},
        "off, device, hardware, or counter keys with commas", "which GPU counters to read"},
    [SETTING_ARGUMENTS] = {"arguments", "ZPROF_ARGUMENTS", NULL, VALUE_CHOICE, {"safe", "all"},
        "safe or all", "how much of each command line reaches the outputs"},
    [SETTING_MEMORY] = {"memory", "ZPROF_MEMORY", NULL, VALUE_CHOICE, {"pages", "off", "heap"},
        "pages, off or heap", "how to find who uses memory"},
};
// clang-format on

/* Copies, since hosts clear and rewrite their environment. */
static struct value {
    enum { SOURCE_DEFAULT, SOURCE_CODE, SOURCE_ENVIRONMENT } source;
    int64_t number;
} values[SETTING_COUNT];
static char texts[SETTING_COUNT][PATH_MAX];

struct word {
    const char *start;
    size_t length;
};

struct word_value {
    const char *word;
    int64_t value;
};

static struct word trim(const char *text, size_t length)
{
    while (length && strchr(SPACES, *text)) {
        text++;
        length--;
    }
    while (length && strchr(SPACES, text[length - 1]))
        length--;
    return (struct word){text, length};
}

/* The C locale is one static object in glibc, so this allocates nothing. The host's own may differ in case and in
 * the decimal point. */
static locale_t c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

static bool word_is(struct word word, const char *expected)
{
    return strlen(expected) == word.length && strncasecmp_l(word.start, expected, word.length, c_locale()) == 0;
}

static bool look_up(struct word word, const struct word_value *table, int64_t *value)
{
    for (; table->word; table++) {
        if (word_is(word, table->word)) {
            *value = table->value;
            return true;
        }
    }
    return false;
}

static bool parse_list(const char *text, const struct word_value *words, int64_t *bits)
{
    *bits = 0;
    for (;; text++) {
        size_t length = strcspn(text, ",");
        int64_t bit;
        if (!look_up(trim(text, length), words, &bit))
            return false;
        *bits |= bit;
        text += length;
        if (!*text)
            return true;
    }
}

static bool parse_quantity(const char *text, const struct word_value *units, int64_t *quantity)
{
    char *unit;
    double amount = strtod_l(text, &unit, c_locale());
    int64_t scale;
    if (unit == text || !look_up(trim(unit, strlen(unit)), units, &scale))
        return false;
    amount *= (double)scale;
    if (!(amount >= 0 && amount < 0x1p62))
        return false;
    *quantity = __builtin_llround(amount);
    return true;
}

bool duration_parse(const char *text, int64_t *ns)
{
    static const struct word_value units[] = {{"ns", 1},
                                              {"us", 1000},
                                              {"ms", NS_PER_MS},
                                              {"s", NS_PER_SECOND},
                                              {"", NS_PER_SECOND},
                                              {"m", 60 * NS_PER_SECOND},
                                              {"min", 60 * NS_PER_SECOND},
                                              {"h", 3600 * NS_PER_SECOND},
                                              {0}};
    return parse_quantity(text, units, ns);
}

bool size_parse(const char *text, int64_t *bytes)
{
    static const struct word_value units[] = {
        {"", 1},           {"b", 1},         {"k", 1L << 10},   {"kb", 1L << 10},  {"kib", 1L << 10},
        {"m", 1L << 20},   {"mb", 1L << 20}, {"mib", 1L << 20}, {"g", 1L << 30},   {"gb", 1L << 30},
        {"gib", 1L << 30}, {"t", 1L << 40},  {"tb", 1L << 40},  {"tib", 1L << 40}, {0}};
    return parse_quantity(text, units, bytes);
}

static bool parse_choice(const struct setting_definition *definition, struct word word, int64_t *index)
{
    for (*index = 0; definition->choices[*index]; ++*index) {
        if (word_is(word, definition->choices[*index]))
            return true;
    }
    return false;
}

static bool parse_rate(const char *text, int64_t *hertz)
{
    static const struct word_value units[] = {{"hz", 1}, {"khz", 1000}, {"", 1}, {0}};
    return parse_quantity(text, units, hertz) && *hertz >= LOWEST_RATE && *hertz <= HIGHEST_RATE;
}

static bool take_frame_number(const char **text, uint64_t *number)
{
    *text += strspn(*text, SPACES);
    size_t digits = strspn(*text, "0123456789");
    *number = strtoull(*text, NULL, 10);
    *text += digits + strspn(*text + digits, SPACES);
    return digits && digits < 16 && *number;
}

bool frame_range_parse(const char *text, uint64_t *first, uint64_t *last)
{
    size_t length = strcspn(text, ":");
    if (!text[length] || !word_is(trim(text, length), "frames"))
        return false;
    text += length + 1;
    if (!take_frame_number(&text, first))
        return false;
    *last = *first;
    if (*text == '-') {
        text++;
        if (!take_frame_number(&text, last))
            return false;
    }
    return !*text && *first <= *last;
}

bool setting_parse(enum setting setting, const char *text, int64_t *number)
{
    static const struct word_value switches[] = {{"1", 1},   {"on", 1}, {"yes", 1},   {"true", 1}, {"0", 0},
                                                 {"off", 0}, {"no", 0}, {"false", 0}, {0}};
    static const struct word_value no_unit[] = {{"", 1}, {0}};
    static const struct word_value backends[] = {{"none", 0},
                                                 {"off", 0},
                                                 {"0", 0},
                                                 {"", 0},
                                                 {"trace", BACKEND_TRACE},
                                                 {"nvtx", BACKEND_NVTX},
                                                 {"report", BACKEND_REPORT},
                                                 {0}};
    static const struct word_value sources[] = {{"off", 0},
                                                {"", 0},
                                                {"all", AUTO_TORCH | AUTO_MPI | AUTO_GC | AUTO_KOKKOS},
                                                {"torch", AUTO_TORCH},
                                                {"mpi", AUTO_MPI},
                                                {"gc", AUTO_GC},
                                                {"kokkos", AUTO_KOKKOS},
                                                {"shapes", AUTO_TORCH | AUTO_SHAPES},
                                                {0}};
    const struct setting_definition *definition = &setting_definitions[setting];
    struct word word = trim(text, strlen(text));
    uint64_t first, last;
    counter_set counters;
    char fault[COUNTERS_FAULT_MAX];
    *number = 0;
    if (strlen(text) >= PATH_MAX)
        return false;
    switch (definition->type) {
    case VALUE_BACKENDS:
        return parse_list(text, backends, number);
    case VALUE_SOURCES:
        return parse_list(text, sources, number);
    case VALUE_COUNT:
        return strspn(word.start, "0123456789") == word.length && parse_quantity(text, no_unit, number);
    case VALUE_CHOICE:
        return parse_choice(definition, word, number);
    /* For these, what is none of the choices has the number after them. */
    case VALUE_CHOICE_OR_PATH:
        return parse_choice(definition, word, number) || strchr(text, '/') || strstr(text, ".so");
    case VALUE_CAPTURE:
        return parse_choice(definition, word, number) || frame_range_parse(text, &first, &last);
    case VALUE_CHOICE_OR_KEYS:
        return parse_choice(definition, word, number) || counters_parse(text, &counters, fault);
    case VALUE_CHOICE_OR_RATE:
        return parse_choice(definition, word, number) || look_up(word, switches, number) || parse_rate(text, number);
    case VALUE_DURATION:
        return duration_parse(text, number);
    case VALUE_SIZE:
        return size_parse(text, number) && (*number == 0 || *number >= SMALLEST_MAX_SIZE);
    case VALUE_SWITCH:
        return look_up(word, switches, number);
    default:
        return true;
    }
}

static void apply_log_level(void)
{
    static const enum log_level levels[] = {LOG_INFO, LOG_WARN, LOG_OFF, LOG_DEBUG};
    log_set_level(levels[values[SETTING_LOG].number]);
}

static bool is_blank(const char *text)
{
    return !text || !text[strspn(text, SPACES)];
}

/* Stores the value unless one from a stronger source stands. Returns whether it was valid. */
static bool store(enum setting setting, const char *text, int source)
{
    int64_t number = 0;
    if (!is_blank(text) && !setting_parse(setting, text, &number))
        return false;
    if (source < (int)values[setting].source)
        return true;

    struct word word = {"", 0};
    if (!is_blank(text))
        word = setting_definitions[setting].type == VALUE_PATH ? (struct word){text, strlen(text)}
                                                               : trim(text, strlen(text));
    memmove(texts[setting], word.start, word.length);
    texts[setting][word.length] = '\0';
    values[setting] = (struct value){word.length ? source : SOURCE_DEFAULT, number};
    apply_log_level();
    return true;
}

struct setting_fault setting_fault(enum setting setting, const char *text)
{
    struct setting_fault fault;
    counter_set counters;
    _Static_assert(sizeof fault.text >= COUNTERS_FAULT_MAX, "it holds the counters' own message");
    if (setting != SETTING_COUNTERS || counters_parse(text, &counters, fault.text))
        snprintf(fault.text, sizeof fault.text, "expected %s", setting_definitions[setting].expected);
    return fault;
}

static void warn_of_bad_value(enum setting setting, const char *name, const char *text)
{
    if (strlen(text) >= PATH_MAX)
        log_warn("ignoring %s: it is longer than %d bytes", name, PATH_MAX - 1);
    else
        log_warn("ignoring %s=%s: %s", name, text, setting_fault(setting, text).text);
}

static bool load_variable(enum setting setting, const char *variable, bool warn)
{
    const char *text = variable ? secure_getenv(variable) : NULL;
    bool valid = is_blank(text) || store(setting, text, SOURCE_ENVIRONMENT);
    if (!valid && warn)
        warn_of_bad_value(setting, variable, text);
    return valid;
}

bool settings_load_environment(bool warn)
{
    memset(values, 0, sizeof values);
    apply_log_level();
    bool all_valid = true;
    /* Backwards, so that the log level governs the warnings about the others. */
    for (int setting = SETTING_COUNT - 1; setting >= 0; setting--) {
        all_valid &= load_variable(setting, setting_definitions[setting].variable, warn);
        if (!setting_is_set(setting))
            all_valid &= load_variable(setting, setting_definitions[setting].ovphysx_variable, warn);
    }
    return all_valid;
}

enum setting setting_find(const char *key)
{
    enum setting setting = key ? 0 : SETTING_COUNT;
    while (setting < SETTING_COUNT && !word_is(trim(key, strlen(key)), setting_definitions[setting].key))
        setting++;
    return setting;
}

int setting_set(enum setting setting, const char *text)
{
    if (store(setting, text, SOURCE_CODE))
        return 0;
    warn_of_bad_value(setting, setting_definitions[setting].key, text);
    return -EINVAL;
}

bool setting_is_set(enum setting setting)
{
    return values[setting].source != SOURCE_DEFAULT;
}

const char *setting_text(enum setting setting)
{
    static const char *const backend_names[] = {"none",   "trace",        "nvtx",        "trace,nvtx",
                                                "report", "trace,report", "nvtx,report", "trace,nvtx,report"};
    const struct setting_definition *definition = &setting_definitions[setting];
    int64_t number = setting_number(setting);
    if (definition->type == VALUE_BACKENDS)
        return backend_names[number];
    if (definition->type == VALUE_SWITCH)
        return number ? "1" : "0";
    if (number < (int64_t)COUNT_OF(definition->choices) && definition->choices[0] && definition->choices[number])
        return definition->choices[number];
    if (setting_is_set(setting))
        return texts[setting];
    return definition->type == VALUE_COUNT ? "0" : definition->type == VALUE_SOURCES ? "off" : "";
}

int64_t setting_number(enum setting setting)
{
    if (setting == SETTING_BACKEND && !setting_is_set(SETTING_BACKEND) && setting_is_set(SETTING_OUTPUT))
        return BACKEND_TRACE;
    return values[setting].number;
}

bool settings_want_report_file(void)
{
    bool none_by_name = setting_is_set(SETTING_BACKEND) && !values[SETTING_BACKEND].number;
    return setting_is_set(SETTING_REPORT) && !none_by_name;
}

bool settings_want_recording(void)
{
    return (setting_number(SETTING_BACKEND) & (BACKEND_TRACE | BACKEND_REPORT)) || settings_want_report_file();
}
