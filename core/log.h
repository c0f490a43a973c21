/* One-line messages on stderr. Safe in signal handlers, and invisible to the host otherwise. */
#pragma once

#include "core/base.h"

enum log_level { LOG_OFF, LOG_WARN, LOG_INFO, LOG_DEBUG };

void log_set_level(enum log_level level);
enum log_level log_get_level(void);
/* From now on, stays silent if descriptor 2 becomes another file: hosts close it and reuse it for their data. */
void log_pin_stderr(void);
/* Whether descriptor 2 is still the file that messages are meant for. */
bool log_has_stderr(void);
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

/* Replaces with "?", in place, controls, changes of direction and bytes that are not UTF-8. Returns `text`. */
char *text_disarm(char *text);
/* strerror without its locale lookup, which allocates. Takes either sign. */
const char *error_text(int error);
/* Writes `text` to `out` as one shell word that a message leaves as it is, and returns `out`. */
const char *shell_quote(char *out, size_t size, const char *text);
