/* One-line messages on stderr. Safe in signal handlers, and invisible to the host otherwise. */
#pragma once

#include "core/base.h"

enum log_level { LOG_OFF, LOG_WARN, LOG_INFO, LOG_DEBUG };

void log_set_level(enum log_level level);
/* From now on, stays silent if descriptor 2 becomes another file: hosts close it and reuse it for their data. */
void log_pin_stderr(void);
void log_line(enum log_level level, const char *format, ...) PRINTF_LIKE(2);
/* Writes text as it is, at every level: for output that the user asked for. */
void log_verbatim(const char *text, size_t size);

#define log_warn(...) log_line(LOG_WARN, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_line(LOG_DEBUG, __VA_ARGS__)
#define log_warn_once(...)                                         \
    do {                                                           \
        static bool warned;                                        \
        if (!__atomic_exchange_n(&warned, true, __ATOMIC_RELAXED)) \
            log_warn(__VA_ARGS__);                                 \
    } while (0)

/* strerror without its locale lookup, which allocates. Takes either sign. */
const char *error_text(int error);
/* Writes `text` to `out` as one shell word, and returns `out`. */
const char *shell_quote(char *out, size_t size, const char *text);
