#include "scripts/cli/json_file.h"

#include "core/containers.h"
#include "core/log.h"
#include "scripts/cli/progress.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#define WINDOW_BYTES MIB
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
/* jansson reports a character that the window's end cuts in two at the character's start. */
#define CHARACTER_MAX_BYTES 4

struct place {
    uint64_t line, column;
};

struct json_file {
    const char *path;
    gzFile stream;
    uint64_t size, max_bytes;
    size_t decoding_flags;
    ARRAY(char) window;
    struct place window_place; /* of its first byte */
    size_t next, value_start;  /* in the window */
    bool is_all_read, has_failed;
    const char *read_error; /* why reading stopped early */
};

static struct place place_of(const struct json_file *file, size_t offset)
{
    struct place place = file->window_place;
    const char *text = file->window.items, *end = text + offset;
    for (const char *line_end; (line_end = memchr(text, '\n', end - text)); text = line_end + 1)
        place = (struct place){place.line + 1, 1};
    for (; text < end; text++)
        place.column += (*text & 0xc0) != 0x80;
    return place;
}

static bool fail_at(struct json_file *file, size_t offset, const char *cause)
{
    struct place place = place_of(file, offset);
    progress_end();
    if (!file->has_failed)
        log_warn("%s:%" PRIu64 ":%" PRIu64 ": %s", file->path, place.line, place.column, cause);
    file->has_failed = true;
    return false;
}

static bool fail_at_end(struct json_file *file)
{
    return fail_at(file, file->window.count, file->read_error ? file->read_error : "the file is cut short");
}

static const char *stream_error(gzFile stream)
{
    int code;
    gzerror(stream, &code);
    if (code == Z_ERRNO)
        return error_text(errno);
    return code == Z_OK ? NULL : code == Z_BUF_ERROR ? "the gzip data is cut short" : "the gzip data is damaged";
}

/* Forgets what is taken and reads on. The window doubles if one value fills it. */
static void read_more(struct json_file *file)
{
    file->window_place = place_of(file, file->next);
    file->window.count -= file->next;
    memmove(file->window.items, file->window.items + file->next, file->window.count);
    file->next = file->value_start = 0;
    array_reserve(&file->window, file->window.count + 1);

    size_t room = file->window.capacity - file->window.count;
    int got = gzread(file->stream, file->window.items + file->window.count, room);
    file->window.count += MAX(got, 0);
    file->is_all_read = got < (int)room;
    if (file->is_all_read)
        file->read_error = stream_error(file->stream);
    if (MAX(file->size, (uint64_t)gztell(file->stream)) > file->max_bytes)
        json_file_fail(file, "the file is over the limit of %" PRIu64 " MiB of JSON", file->max_bytes / MIB);
}

static bool starts_with(const struct json_file *file, const char *bytes)
{
    return file->window.count >= strlen(bytes) && memcmp(file->window.items, bytes, strlen(bytes)) == 0;
}

struct json_file *json_file_open(const char *path, uint64_t max_bytes)
{
    struct stat status;
    gzFile stream = stat(path, &status) == 0 ? gzopen(path, "rbe") : NULL;
    if (!stream) {
        log_warn("cannot read %s: %s", path, error_text(errno));
        return NULL;
    }
    struct json_file *file = memory_new(sizeof *file);
    *file = (struct json_file){
        .path = path, .stream = stream, .size = status.st_size, .max_bytes = max_bytes, .window_place = {1, 1}};
    file->decoding_flags = JSON_ALLOW_NUL;
    gzbuffer(stream, 128 * KIB);
    array_reserve(&file->window, WINDOW_BYTES);
    read_more(file);
    if (starts_with(file, BYTE_ORDER_MARK)) {
        file->next = strlen(BYTE_ORDER_MARK);
        file->window_place.column = 0;
    }
    if (memchr(file->window.items, '\0', MIN(file->window.count, 4)))
        fail_at(file, 0, "this is UTF-16 or binary data; JSON must be saved as UTF-8");
    else if (json_file_peek(file) == EOF)
        fail_at(file, 0, "the file is empty");
    if (!file->has_failed)
        return file;
    json_file_close(file);
    return NULL;
}

void json_file_close(struct json_file *file)
{
    gzclose(file->stream);
    array_free(&file->window);
    free(file);
}

int json_file_peek(struct json_file *file)
{
    while (!file->has_failed) {
        for (; file->next < file->window.count; file->next++) {
            char character = file->window.items[file->next];
            if (character != ' ' && character != '\n' && character != '\r' && character != '\t')
                return (unsigned char)character;
        }
        if (file->read_error)
            fail_at_end(file);
        if (file->is_all_read)
            break;
        read_more(file);
    }
    return EOF;
}

bool json_file_accept(struct json_file *file, char character)
{
    bool is_next = json_file_peek(file) == character;
    file->next += is_next;
    return is_next;
}

static void fail_to_decode(struct json_file *file, const json_error_t *error, bool reached_end)
{
    size_t offset = file->next + MAX(error->position - 1, 0);
    enum json_error_code code = json_error_code(error);
    if (reached_end)
        fail_at_end(file);
    else if (code == json_error_stack_overflow)
        fail_at(file, offset, "values are nested too deeply");
    else if (code == json_error_invalid_utf8)
        fail_at(file, offset + (error->position > 0), "this is not UTF-8, in which JSON must be saved");
    else
        fail_at(file, offset, error->text);
}

/* Tracers write 64-bit addresses and ids, which are too big for jansson's integers. */
static json_t *decode(const struct json_file *file, json_error_t *error)
{
    const char *text = file->window.items + file->next;
    size_t size = file->window.count - file->next;
    size_t flags = JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK | file->decoding_flags;
    json_t *value = json_loadb(text, size, flags, error);
    if (!value && json_error_code(error) == json_error_numeric_overflow)
        value = json_loadb(text, size, flags | JSON_DECODE_INT_AS_REAL, error);
    return value;
}

json_t *json_file_value(struct json_file *file)
{
    while (json_file_peek(file) != EOF) {
        size_t left = file->window.count - file->next;
        json_error_t error;
        json_t *value = decode(file, &error);
        bool may_go_on = !file->is_all_read && (size_t)error.position + CHARACTER_MAX_BYTES >= left;
        if (value && !may_go_on) {
            file->value_start = file->next;
            file->next += error.position;
            return value;
        }
        json_decref(value);
        if (!may_go_on)
            fail_to_decode(file, &error, (size_t)error.position >= left);
        else if (left >= JSON_VALUE_MAX_BYTES)
            json_file_fail(file, "this value is over the limit of %zu MiB", JSON_VALUE_MAX_BYTES / MIB);
        else
            read_more(file);
    }
    fail_at_end(file);
    return NULL;
}

bool json_file_fail(struct json_file *file, const char *format, ...)
{
    char cause[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    return fail_at(file, file->next, cause);
}

bool json_file_fail_expecting(struct json_file *file, const char *what)
{
    return json_file_peek(file) == EOF ? fail_at_end(file) : json_file_fail(file, "expected %s", what);
}

bool json_file_reject_value(struct json_file *file, const char *cause)
{
    return fail_at(file, file->value_start, cause);
}

bool json_file_has_failed(const struct json_file *file)
{
    return file->has_failed;
}

double json_file_share_read(const struct json_file *file)
{
    return file->size > 0 ? (double)gzoffset(file->stream) / (double)file->size : 0;
}

json_t *json_file_load(const char *path)
{
    struct json_file *file = json_file_open(path, JSON_VALUE_MAX_BYTES);
    if (!file)
        return NULL;
    file->decoding_flags = JSON_REJECT_DUPLICATES;
    json_t *document = json_file_value(file);
    if (json_file_peek(file) != EOF)
        json_file_fail_expecting(file, "the end of the file");
    if (file->has_failed) {
        json_decref(document);
        document = NULL;
    }
    json_file_close(file);
    return document;
}
