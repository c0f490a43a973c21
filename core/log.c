#include "core/log.h"

#include "core/files.h"
#include "core/shield.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static enum log_level shown_level = LOG_INFO;
static bool pinned;
static struct stat pinned_stderr;

void log_set_level(enum log_level level)
{
    __atomic_store_n(&shown_level, level, __ATOMIC_RELAXED);
}

void log_pin_stderr(void)
{
    pinned = true;
    fstat(STDERR_FILENO, &pinned_stderr);
}

void log_verbatim(const char *text, size_t size)
{
    SHIELD_HOST_INTERRUPTIBLE();
    struct stat now;
    if (!pinned || (fstat(STDERR_FILENO, &now) == 0 && file_is_same(&now, &pinned_stderr)))
        file_write(STDERR_FILENO, text, size);
}

void log_line(enum log_level level, const char *format, ...)
{
    if (level > __atomic_load_n(&shown_level, __ATOMIC_RELAXED))
        return;
    char line[3 * KIB] = "zprof: ";
    size_t size = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + size, sizeof line - size, format, arguments);
    va_end(arguments);
    for (; line[size]; size++) {
        if ((unsigned char)line[size] < ' ' || line[size] == '\177')
            line[size] = '?';
    }
    line[size] = '\n';
    log_verbatim(line, size + 1);
}

const char *error_text(int error)
{
    const char *text = strerrordesc_np(abs(error));
    return text ? text : "Unknown error";
}

const char *shell_quote(char *out, size_t size, const char *text)
{
    static const char quoted_quote[] = "'\\''";
    char *next = out;
    *next++ = '\'';
    for (; *text && next + sizeof quoted_quote + 1 < out + size; text++) {
        if (*text == '\'')
            next = stpcpy(next, quoted_quote);
        else
            *next++ = *text;
    }
    *next++ = '\'';
    *next = '\0';
    return out;
}
