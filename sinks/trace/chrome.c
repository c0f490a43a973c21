/* Chrome's JSON trace format. jansson escapes every string, each name once; the rest of an event's line is formatted
 * here, since building a jansson object for it costs seventy times as much. */
#include "sinks/trace/encoder.h"

#include "core/containers.h"
#include "core/format/observation_fields.h"
#include "core/format/trace_words.h"

#include <libdeflate.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

#define FIXED_PART_MAX 256 /* of a line between two texts */
#define CACHE_SLOTS 16384  /* bounds the memory that a million distinct names take */
#define COMPRESSION_LEVEL 6
#define APPEND(next, literal) ((char *)mempcpy(next, literal, sizeof(literal) - 1))

struct escaped {
    name_id id;
    uint32_t size;
    char *json;
};

struct chrome {
    struct encoder encoder;
    struct output *output;
    bool has_events;
    locale_t c_locale;                        /* the host's may write a decimal comma */
    struct libdeflate_compressor *compressor; /* NULL until it is needed */
    struct track track;
    size_t track_size;
    char track_json[48];
    struct escaped cache[CACHE_SLOTS];
};

/* Perfetto 52 takes the quote after an escaped backslash for an escaped quote, and refuses the file. */
static char *dump(const json_t *value, size_t flags)
{
    char *json = memory_checked(json_dumps(value, flags));
    if (likely(!strstr(json, "\\\\\"")))
        return json;
    char *respelled = memory_new(3 * strlen(json) + 1), *next = respelled;
    for (const char *from = json; *from; from++) {
        *next++ = *from;
        if (*from == '\\' && *++from == '\\')
            next = APPEND(next, "u005c");
        else if (next[-1] == '\\')
            *next++ = *from;
    }
    free(json);
    return respelled;
}

static char *escape(const char *text)
{
    json_t *string = json_string(text);
    char *json = dump(string, JSON_ENCODE_ANY);
    json_decref(string);
    return json;
}

static bool needs_no_escaping(const char *text)
{
    for (; *text; text++) {
        if (*text < ' ' || *text > '~' || *text == '"' || *text == '\\')
            return false;
    }
    return true;
}

/* Leaves FIXED_PART_MAX bytes of room after the text. */
static char *put_text(struct chrome *chrome, char *next, struct trace_text text)
{
    struct output *output = chrome->output;
    output->next = next;
    if (!text.id && needs_no_escaping(text.text)) {
        output_write(output, "\"", 1);
        output_write(output, text.text, strlen(text.text));
        output_write(output, "\"", 1);
        return output_reserve(output, FIXED_PART_MAX);
    }
    struct escaped *cached = &chrome->cache[text.id % CACHE_SLOTS];
    if (unlikely(!text.id || cached->id != text.id)) {
        char *json = escape(text.text);
        free(cached->json);
        cached->json = json;
        cached->size = strlen(json);
        cached->id = text.id;
    }
    if (likely(cached->size + FIXED_PART_MAX <= OUTPUT_RESERVE_MAX))
        return mempcpy(output_reserve(output, cached->size + FIXED_PART_MAX), cached->json, cached->size);
    output_write(output, cached->json, cached->size);
    return output_reserve(output, FIXED_PART_MAX);
}

static inline char *put_unsigned(char *next, uint64_t value)
{
    char digits[2 * 20];
    char *first = digits + 20;
    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    memcpy(next, first, 20); /* a fixed size is faster, and there is room */
    return next + (digits + 20 - first);
}

static inline char *put_microseconds(char *next, uint64_t ns)
{
    unsigned fraction = ns % 1000;
    next = put_unsigned(next, ns / 1000);
    *next++ = '.';
    *next++ = (char)('0' + fraction / 100);
    *next++ = (char)('0' + fraction / 10 % 10);
    *next++ = (char)('0' + fraction % 10);
    return next;
}

/* The shorter form, where it reads back as the same number. */
static char *put_real(struct chrome *chrome, char *next, double value)
{
    locale_t previous = uselocale(chrome->c_locale);
    int size = snprintf(next, 32, "%.15g", value);
    if (strtod(next, NULL) != value)
        size = snprintf(next, 32, "%.17g", value);
    uselocale(previous);
    return next + size;
}

static char *put_argument(struct chrome *chrome, char *next, const struct trace_argument *argument)
{
    if (unlikely(argument->key_id))
        next = APPEND(put_text(chrome, next, (struct trace_text){argument->key, argument->key_id}), ":");
    else
        next = APPEND(stpcpy(APPEND(next, "\""), argument->key), "\":");
    switch (argument->type) {
    case ARGUMENT_UNSIGNED:
        return put_unsigned(next, argument->as_unsigned);
    case ARGUMENT_SIGNED:
        if (argument->as_signed >= 0)
            return put_unsigned(next, argument->as_signed);
        return put_unsigned(APPEND(next, "-"), -(uint64_t)argument->as_signed);
    case ARGUMENT_REAL:
        return put_real(chrome, next, argument->as_real);
    case ARGUMENT_TRUE:
        return APPEND(next, "true");
    case ARGUMENT_TEXT:
        return put_text(chrome, next, argument->as_text);
    default:
        for (int index = 0; index < 3; index++) {
            *next++ = index ? ',' : '[';
            next = put_unsigned(next, argument->as_triple[index]);
        }
        return APPEND(next, "]");
    }
}

static char *put_arguments(struct chrome *chrome, char *next, const struct trace_event *event)
{
    if (!event->argument_count)
        return next;
    next = APPEND(next, ",\"args\":");
    for (size_t index = 0; index < event->argument_count; index++) {
        chrome->output->next = next;
        next = output_reserve(chrome->output, FIXED_PART_MAX);
        *next++ = index ? ',' : '{';
        next = put_argument(chrome, next, &event->arguments[index]);
    }
    return APPEND(next, "}");
}

static inline char *start_line(struct chrome *chrome, char phase)
{
    char *next = output_reserve(chrome->output, FIXED_PART_MAX);
    *next = ',';
    next = APPEND(next + chrome->has_events, "\n{\"ph\":\"");
    chrome->has_events = true;
    *next++ = phase;
    return APPEND(next, "\"");
}

static inline char *put_track(struct chrome *chrome, char *next, struct track track)
{
    if (unlikely(track.pid != chrome->track.pid || track.tid != chrome->track.tid || !chrome->track_size)) {
        char *end = put_unsigned(APPEND(next, ",\"pid\":"), track.pid);
        end = put_unsigned(APPEND(end, ",\"tid\":"), track.tid);
        chrome->track = track;
        chrome->track_size = end - next;
        memcpy(chrome->track_json, next, sizeof chrome->track_json);
    }
    memcpy(next, chrome->track_json, sizeof chrome->track_json);
    return next + chrome->track_size;
}

static inline char *start_event(struct chrome *chrome, char phase, const char *category, struct trace_text name,
                                struct track track, int64_t ns)
{
    char *next = APPEND(start_line(chrome, phase), ",\"cat\":\"");
    next = put_text(chrome, APPEND(stpcpy(next, category), "\",\"name\":"), name);
    return put_microseconds(APPEND(put_track(chrome, next, track), ",\"ts\":"), ns);
}

static inline void end_line(struct chrome *chrome, char *next)
{
    chrome->output->next = APPEND(next, "}");
}

/* It follows its slice, so that viewers bind it to that one. */
static void write_arrow(struct chrome *chrome, const struct trace_event *event)
{
    bool leaves = event->arrow == ARROW_LEAVES;
    char *next =
        start_event(chrome, leaves ? 's' : 'f', "ac2g", (struct trace_text){"ac2g", 0}, event->track, event->begin_ns);
    next = put_unsigned(APPEND(next, ",\"id\":"), event->id);
    end_line(chrome, leaves ? next : APPEND(next, ",\"bp\":\"e\""));
}

static char *start_range_edge(struct chrome *chrome, const struct trace_event *event, char phase, int64_t ns)
{
    char *next = start_event(chrome, phase, event->category, event->name, event->track, ns);
    return APPEND(put_unsigned(APPEND(next, ",\"id2\":{\"local\":\""), event->id), "\"}");
}

static void write_event(struct encoder *encoder, const struct trace_event *event)
{
    struct chrome *chrome = (struct chrome *)encoder;
    if (event->shape == SHAPE_RANGE) {
        end_line(chrome, put_arguments(chrome, start_range_edge(chrome, event, 'b', event->begin_ns), event));
        end_line(chrome, start_range_edge(chrome, event, 'e', event->end_ns));
        return;
    }
    static const char phases[] = {[SHAPE_SLICE] = 'X', [SHAPE_MARK] = 'i', [SHAPE_COUNTER] = 'C'};
    char *next = start_event(chrome, phases[event->shape], event->category, event->name, event->track, event->begin_ns);
    if (event->shape == SHAPE_SLICE)
        next = put_microseconds(APPEND(next, ",\"dur\":"), event->end_ns - event->begin_ns);
    else if (event->shape == SHAPE_MARK)
        next = APPEND(next, ",\"s\":\"t\"");
    end_line(chrome, put_arguments(chrome, next, event));
    if (event->arrow)
        write_arrow(chrome, event);
}

static void write_metadata(struct chrome *chrome, const char *kind, struct track track, struct trace_argument argument)
{
    char *next = APPEND(stpcpy(APPEND(start_line(chrome, 'M'), ",\"name\":\""), kind), "\"");
    next = put_argument(chrome, APPEND(put_track(chrome, next, track), ",\"ts\":0,\"args\":{"), &argument);
    end_line(chrome, APPEND(next, "}"));
}

static void name_process(struct encoder *encoder, uint32_t pid, const char *name, uint32_t order)
{
    struct chrome *chrome = (struct chrome *)encoder;
    struct track track = {pid, 0};
    write_metadata(chrome, "process_name", track, (struct trace_argument){"name", ARGUMENT_TEXT, .as_text = {name, 0}});
    write_metadata(chrome, "process_sort_index", track,
                   (struct trace_argument){"sort_index", ARGUMENT_UNSIGNED, .as_unsigned = order});
}

static void name_track(struct encoder *encoder, struct track track, const char *name, uint32_t order)
{
    struct chrome *chrome = (struct chrome *)encoder;
    write_metadata(chrome, "thread_name", track, (struct trace_argument){"name", ARGUMENT_TEXT, .as_text = {name, 0}});
    write_metadata(chrome, "thread_sort_index", track,
                   (struct trace_argument){"sort_index", ARGUMENT_UNSIGNED, .as_unsigned = order});
}

static char *base64_of(const uint8_t *bytes, size_t size)
{
    char *text = memory_new(size / 3 * 4 + 5), *next = text;
    for (size_t done = 0; done < size; done += 3) {
        size_t left = size - done;
        uint32_t bits = bytes[done] << 16 | (left > 1 ? bytes[done + 1] << 8 : 0) | (left > 2 ? bytes[done + 2] : 0);
        for (size_t digit = 0; digit < 4; digit++)
            *next++ = (char)(digit <= left ? BASE64_DIGITS[bits >> (18 - 6 * digit) & 63] : '=');
    }
    return text;
}

/* As events, samples would take twenty times the room. */
static void write_observations(struct encoder *encoder, uint32_t pid, const uint8_t *bytes, size_t size)
{
    struct chrome *chrome = (struct chrome *)encoder;
    if (!chrome->compressor)
        chrome->compressor = memory_checked(libdeflate_alloc_compressor(COMPRESSION_LEVEL));
    size_t room = libdeflate_zlib_compress_bound(chrome->compressor, size);
    uint8_t *deflated = memory_new(room);
    char *text = base64_of(deflated, libdeflate_zlib_compress(chrome->compressor, bytes, size, deflated, room));
    write_metadata(chrome, OBSERVATIONS_EVENT, (struct track){pid, 0},
                   (struct trace_argument){"data", ARGUMENT_TEXT, .as_text = {text, 0}});
    free(text);
    free(deflated);
}

static void forget_names(struct encoder *encoder)
{
    struct chrome *chrome = (struct chrome *)encoder;
    for (size_t slot = 0; slot < CACHE_SLOTS; slot++) {
        if (chrome->cache[slot].json) {
            free(chrome->cache[slot].json);
            chrome->cache[slot] = (struct escaped){0};
        }
    }
}

/* With jansson's spaces: HolisticTraceAnalysis finds the rank only when it is written `"rank": 3`. */
static void write_fields(struct chrome *chrome, const char *before, json_t *fields, const char *after)
{
    char *json = dump(fields, JSON_EMBED);
    output_write(chrome->output, before, strlen(before));
    output_write(chrome->output, json, strlen(json));
    output_write(chrome->output, after, strlen(after));
    free(json);
}

static void begin(struct encoder *encoder, json_t *header)
{
    write_fields((struct chrome *)encoder, "{", header, ",\n\"traceEvents\": [");
}

static void end(struct encoder *encoder, json_t *footer)
{
    struct chrome *chrome = (struct chrome *)encoder;
    write_fields(chrome, "\n],\n", footer, "}\n");
    forget_names(encoder);
    libdeflate_free_compressor(chrome->compressor);
    freelocale(chrome->c_locale);
    free(chrome);
}

struct encoder *chrome_encoder_new(struct output *output)
{
    struct chrome *chrome = memory_new(sizeof *chrome);
    chrome->encoder =
        (struct encoder){begin, name_process, name_track, write_event, write_observations, forget_names, end};
    chrome->output = output;
    chrome->c_locale = memory_checked(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    return &chrome->encoder;
}
