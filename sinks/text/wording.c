#include "sinks/text/wording.h"

#include "core/containers.h"

#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#define LARGEST_SHOWN 1e15

/* Made of whole numbers, since the host's locale may have another decimal point. */
static struct scaled with_three_digits(double value, const char *unit, bool is_whole)
{
    struct scaled out = {"-"};
    if (isnan(value))
        return out;
    double size = fmin(fabs(value), LARGEST_SHOWN);
    int decimals = is_whole || size == 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
    long long scale = decimals == 2 ? 100 : decimals == 1 ? 10 : 1, digits = llround(size * (double)scale);
    snprintf(out.text, sizeof out.text, "%s%lld%s%.*lld%s", value < 0 ? "-" : "", digits / scale, decimals ? "." : "",
             decimals, digits % scale, unit);
    return out;
}

static struct scaled in_units(double value, double step, const char *const *units)
{
    const char *const *unit = units;
    for (; unit[1] && fabs(value) >= 999.5; unit++)
        value /= step;
    return with_three_digits(value, *unit, unit == units);
}

struct scaled scaled_time(double ns)
{
    double seconds = ns / NS_PER_SECOND;
    if (fabs(seconds) >= 999.5)
        return fabs(seconds) < 7200 ? with_three_digits(seconds / 60, " min", false)
                                    : with_three_digits(seconds / 3600, " h", false);
    return in_units(ns, 1000, (const char *const[]){" ns", " us", " ms", " s", NULL});
}

struct scaled scaled_bytes(double bytes)
{
    return in_units(bytes, 1024, (const char *const[]){" B", " KiB", " MiB", " GiB", " TiB", " PiB", NULL});
}

struct scaled scaled_rate(double bytes)
{
    return in_units(bytes, 1000, (const char *const[]){" B/s", " kB/s", " MB/s", " GB/s", " TB/s", NULL});
}

struct scaled scaled_count(double count)
{
    if (!(count >= 0 && count < 1e7))
        return in_units(count, 1000, (const char *const[]){"", "k", "M", "G", "T", NULL});
    struct scaled out;
    int whole = (int)lround(count);
    if (whole >= 1000000)
        snprintf(out.text, sizeof out.text, "%d,%03d,%03d", whole / 1000000, whole / 1000 % 1000, whole % 1000);
    else if (whole >= 1000)
        snprintf(out.text, sizeof out.text, "%d,%03d", whole / 1000, whole % 1000);
    else
        snprintf(out.text, sizeof out.text, "%d", whole);
    return out;
}

struct scaled scaled_share(double share)
{
    return share > 0 && share < 0.005 ? (struct scaled){"<1%"} : with_three_digits(100 * share, "%", true);
}

struct scaled scaled_number(double number)
{
    return number >= 999.5 ? scaled_count(number) : with_three_digits(number, "", false);
}

static locale_t utf8;

static void open_utf8(void)
{
    utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", NULL);
}

struct character {
    wchar_t code; /* 0 for a byte that is no character */
    size_t size;
    int width; /* negative if it must not be printed */
};

static bool changes_direction(wchar_t code)
{
    return (code >= 0x202a && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
}

static struct character next_character(const char *text)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (*text >= ' ' && *text <= '~')
        return (struct character){*text, 1, 1};
    pthread_once(&once, open_utf8);
    locale_t hosts = uselocale(utf8);
    wchar_t code;
    size_t size = mbrtowc(&code, text, strnlen(text, 4), &(mbstate_t){0});
    struct character character = {0, 1, -1};
    if (size >= 1 && size <= 4)
        character = (struct character){code, size, changes_direction(code) ? -1 : wcwidth(code)};
    uselocale(hosts);
    return character;
}

static void spell_out(char out[static 12], const char *text, struct character character)
{
    if (*text == '\n' || *text == '\t' || *text == '\r')
        snprintf(out, 12, "\\%c", *text == '\n' ? 'n' : *text == '\t' ? 't' : 'r');
    else if (character.size == 1)
        snprintf(out, 12, "\\x%02x", (unsigned char)*text);
    else
        snprintf(out, 12, "\\u%04x", (unsigned)character.code);
}

char *name_for_terminal(const char *name)
{
    char *safe = memory_new(4 * strlen(name) + 12), *out = safe;
    while (*name) {
        struct character character = next_character(name);
        if (character.width < 0)
            spell_out(out, name, character);
        else
            memcpy(out, name, character.size);
        out += strlen(out);
        name += character.size;
    }
    return safe;
}

const char *path_words(struct arena *arena, const text_list *path)
{
    static const char separator[] = " > ";
    size_t size = 1;
    list_each (name, path)
        size += strlen(name) + strlen(separator);
    char *text = arena_allocate(arena, size), *out = text;
    for (size_t index = 0; index < path->count; index++)
        out = stpcpy(stpcpy(out, index ? separator : ""), path->items[index]);
    return path->count ? text : "(no zone)";
}

size_t text_width(const char *text)
{
    size_t width = 0;
    while (*text) {
        struct character character = next_character(text);
        width += MAX(character.width, 0);
        text += character.size;
    }
    return width;
}

size_t text_fitting(const char *text, size_t width)
{
    size_t size = 0;
    for (size_t used = 0; text[size];) {
        struct character character = next_character(text + size);
        used += MAX(character.width, 0);
        if (used > width)
            break;
        size += character.size;
    }
    return size;
}

const char *short_path_words(struct arena *arena, const text_list *path)
{
    enum { DEPTH = 3 };
    if (path->count <= DEPTH)
        return path_words(arena, path);
    return arena_format(arena, "... > %s",
                        path_words(arena, &(text_list){path->items + path->count - DEPTH, DEPTH, 0}));
}

const char *sentences_joined(struct arena *arena, const text_list *sentences)
{
    const char *text = "";
    list_each (sentence, sentences)
        text = *text ? arena_format(arena, "%s %s", text, sentence) : sentence;
    return text;
}

const char *function_words(struct arena *arena, const char *name, const char *file, double line)
{
    if (!*file)
        return name;
    return line > 0 ? arena_format(arena, "%s (%s:%.0f)", name, basename(file), line)
                    : arena_format(arena, "%s (%s)", name, basename(file));
}
