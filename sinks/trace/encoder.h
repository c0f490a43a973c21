/* What a trace shows, in no file format. The layout decides what goes on which track, once for all formats; an
 * encoder only spells it. */
#pragma once

#include "core/records.h"
#include "sinks/output.h"

/* Valid UTF-8. A nonzero id always comes with the same text until forget_names(), so encoders cache by it. */
struct trace_text {
    const char *text;
    name_id id;
};

struct track {
    uint32_t pid, tid;
};

enum argument_type { ARGUMENT_UNSIGNED, ARGUMENT_SIGNED, ARGUMENT_REAL, ARGUMENT_TRUE, ARGUMENT_TEXT, ARGUMENT_TRIPLE };

struct trace_argument {
    const char *key; /* a literal that needs no escaping, or with `key_id` a text of the dictionary */
    enum argument_type type;
    union {
        uint64_t as_unsigned;
        int64_t as_signed;
        double as_real; /* finite */
        struct trace_text as_text;
        uint32_t as_triple[3];
    };
    name_id key_id;
};

enum shape { SHAPE_SLICE, SHAPE_RANGE, SHAPE_MARK, SHAPE_COUNTER };
enum arrow { ARROW_NONE, ARROW_LEAVES, ARROW_ARRIVES };

#define TRACE_ARGUMENTS_MAX (16 + ARGUMENTS_MAX)

/* Slices of a track nest, and come in the order of their ends. Ranges belong to the process and may overlap. */
struct trace_event {
    enum shape shape;
    enum arrow arrow; /* several may arrive from one slice that leaves, and before it in the file */
    struct track track;
    struct trace_text name;
    const char *category;     /* a literal that needs no escaping */
    int64_t begin_ns, end_ns; /* from the trace's base; never negative */
    uint64_t id;              /* of the arrow, below 2^53 and unique in the trace; or of the range, in its process */
    uint32_t depth;           /* of a slice: how many lie around it on its track, at most */
    size_t argument_count;    /* a counter has one, its "value" */
    struct trace_argument arguments[TRACE_ARGUMENTS_MAX];
};

struct encoder {
    /* `header` holds the trace's top-level fields that are known at the start. */
    void (*begin)(struct encoder *, json_t *header);
    /* Each process and track is named before its first event. A track may be named again. */
    void (*name_process)(struct encoder *, uint32_t pid, const char *name, uint32_t order);
    void (*name_track)(struct encoder *, struct track track, const char *name, uint32_t order);
    void (*event)(struct encoder *, const struct trace_event *event);
    /* A message of core/format/observation_fields.h, in a place that viewers pass over. */
    void (*observations)(struct encoder *, uint32_t pid, const uint8_t *bytes, size_t size);
    void (*forget_names)(struct encoder *);
    /* `footer` holds the other top-level fields. Frees the encoder. */
    void (*end)(struct encoder *, json_t *footer);
};

struct encoder *chrome_encoder_new(struct output *output);
struct encoder *perfetto_encoder_new(struct output *output);
