/* The records that blocks hold, and the entries that the dictionary holds. docs/recording-format.md describes them.
 * Numbers here are on disk: add to the end of an enum or a struct, and never reorder. A reader fills a body that is
 * shorter than its struct with zeroes, and skips types that it does not know. */
#pragma once

#include "core/base.h"

/* --- Dictionary --- */

typedef uint32_t name_id; /* an entry's number; 0 is none */

#define NAME_MAX_BYTES 8192
#define NAME_MAX_COUNT (1U << 20)
#define NAME_TABLE_FULL ((name_id)NAME_MAX_COUNT) /* stands for every name that found no room */
#define DICTIONARY_MAX_BYTES (48 * MIB)

enum entry_kind {
    ENTRY_TEXT = 1,
    ENTRY_SYMBOL, /* text that is demangled on reading */
    ENTRY_LABEL,  /* struct label */
    ENTRY_FACT,   /* struct fact */
    ENTRY_MODULE, /* struct module_entry, then the path */
    ENTRY_SITE,   /* struct site_frame[], innermost first */
    /* Of a companion recording; core/samples.h has their forms. */
    ENTRY_FUNCTION,
    ENTRY_FRAME,
};

/* A text with attributes. Its id stands wherever an event's name does, so that attributes cost an event nothing. */
struct label {
    name_id text;
    name_id domain;
    uint32_t color; /* ARGB; 0 is none */
    uint32_t category;
};

/* What a run knows beside its events. A later fact replaces an earlier one of the same subject and key. */
enum fact_subject {
    FACT_RUN = 1,       /* key: enum run_fact */
    FACT_SETTING,       /* key: enum setting */
    FACT_METADATA,      /* key: the name_id of the user's key */
    FACT_THREAD_NAME,   /* key: tid */
    FACT_CATEGORY_NAME, /* key: domain << 32 | category */
    FACT_DEVICE,        /* key: device; the value is a JSON object, an item of Kineto's deviceProperties */
    FACT_DEVICE_NAME,   /* key: device */
    FACT_STREAM_NAME,   /* key: context << 32 | stream */
    FACT_SAMPLING,      /* key: enum sampling_fact, in core/samples.h */
};

enum run_fact {
    RUN_PROGRAM,
    RUN_COMMAND,
    RUN_HOST,
    RUN_RANK,          /* absent outside a launcher */
    RUN_GPU,           /* "ok", or why there is no GPU data */
    RUN_CPU,           /* the model's name */
    RUN_CLOCK_COST,    /* the ticks that CLOCK_COST_READS reads of the clock took */
    RUN_OBSERVER,      /* makes the recording a companion: how the process was watched from outside */
    RUN_AUTO_UNUSED,   /* the values of ZPROF_AUTO that would have given zones, with commas */
    RUN_GPU_GAP,       /* in words: why part of the GPU work is missing */
    RUN_COUNTERS,      /* why some counters are missing */
    RUN_ARGUMENTS,     /* the ZPROF_ARGUMENTS under which RUN_COMMAND was stored; absent in earlier releases */
    RUN_HOME,          /* for readers to hide */
    RUN_PM_SAMPLING,   /* once hardware counters have started: a JSON object, the report's run.hardware_counters */
    RUN_PID_NAMESPACE, /* tells apart processes that know themselves by one pid */
};

#define CLOCK_COST_READS 64

#define GPU_OK "ok"
#define GPU_NOT_USED "the CUDA driver was not started"

struct fact {
    uint64_t key;
    uint32_t subject;
    name_id value;
};

struct module_entry {
    uint64_t base;
    uint8_t build_id_size;
    uint8_t build_id[31];
};

#define SITE_MAX_FRAMES 8

struct site_frame {
    name_id module;
    uint64_t offset; /* of the return address, from the module's base */
} PACKED;

/* --- Records --- */

/* The low two bits of a record's first byte. The short forms hold their time as an offset from the block's first
 * tick, or from the last RECORD_TIME_BASE. */
enum record_form {
    FORM_SHORT_END = 1,   /* 4 bytes: form:2 offset:30. Ends the innermost zone */
    FORM_SHORT_BEGIN = 2, /* 6 bytes: form:2 offset:24 name:22 */
    FORM_LONG = 3,        /* struct record_header, then a body */
};

#define FORM_BITS 2
#define FORM_MASK 3U
#define SHORT_END_BYTES 4
#define SHORT_BEGIN_BYTES 6
#define SHORT_OFFSET_BITS 24
#define SHORT_OFFSET_LIMIT (1U << SHORT_OFFSET_BITS)
#define ZONE_MAX_DEPTH 2048

enum record_type {
    RECORD_TIME_BASE = 1,
    RECORD_ZONE_BEGIN,  /* struct annotation */
    RECORD_CALL_BEGIN,  /* struct cuda_call */
    RECORD_END,         /* struct zone_end, for zones and calls */
    RECORD_CORRELATION, /* uint32_t: a further id by which GPU records may name the open call */
    RECORD_RANGE_BEGIN, /* struct range_begin */
    RECORD_RANGE_END,   /* struct range_end */
    RECORD_MARK,        /* struct annotation */
    RECORD_COUNTER,     /* struct annotation, with a PAYLOAD_REAL */
    RECORD_RESET,       /* the statistics start afresh */
    RECORD_THREAD_END,
    RECORD_GPU_WORK,       /* struct gpu_work; the header's tick is when it was delivered */
    RECORD_GPU_MEMORY,     /* struct gpu_memory; likewise */
    RECORD_CALL_ARGUMENTS, /* struct cuda_call: arguments of the open call that only a nested call revealed */
    /* Observations, as every type that the timeline does not interpret is. The header beside each defines its body,
     * which in a companion begins with a uint32_t tid (0 for none), and in the GPU stream with its uint64_t tick. */
    RECORD_SAMPLE,            /* core/samples.h */
    RECORD_DEVICE_COUNTERS,   /* core/counters.h */
    RECORD_HARDWARE_COUNTERS, /* likewise */
    /* No observation. It ends a block: the next record found no room, so a hole begins here. */
    RECORD_HOLE,
    RECORD_TURN, /* observations again: core/samples.h */
    RECORD_MEMORY,
};

enum record_flag {
    FLAG_ROOT = 1,
    FLAG_CLIPPED = 2, /* the true time lay outside the capture window, or was dropped */
};

struct record_header {
    uint8_t tag; /* type << FORM_BITS | FORM_LONG */
    uint8_t flags;
    uint16_t body_size;
    uint64_t tick;
} PACKED;

enum payload_type {
    PAYLOAD_NONE,
    PAYLOAD_UNSIGNED,
    PAYLOAD_SIGNED,
    PAYLOAD_REAL,
    PAYLOAD_TEXT /* a name_id, in as_unsigned */
};

struct payload {
    uint8_t type;
    union {
        uint64_t as_unsigned;
        int64_t as_signed;
        double as_real;
    } PACKED;
} PACKED;

struct annotation {
    name_id name;
    struct payload payload;
} PACKED;

/* Up to ARGUMENTS_MAX of these may follow the struct in the body of a zone's begin, a range's begin or a mark. */
struct argument {
    name_id key;
    struct payload value;
} PACKED;

#define ARGUMENTS_MAX 32

struct zone_end {
    uint16_t level; /* which of the open zones ends; 0 is the outermost. NVTX domains may end out of order */
    int32_t result; /* of a CUDA call */
} PACKED;

struct range_begin {
    uint64_t id;
    struct annotation annotation;
} PACKED;

struct range_end {
    uint64_t id;
    uint64_t clipped_tick; /* where the capture window cut the range; 0 if it did not */
};

enum call_kind {
    CALL_OTHER,
    CALL_LAUNCH,
    CALL_GRAPH_LAUNCH,
    CALL_COPY,
    CALL_MEMSET,
    CALL_ALLOCATE,
    CALL_FREE,
    CALL_SYNC,         /* waits for its event if it has one, else for its stream if it has one, else for the device */
    CALL_EVENT_RECORD, /* puts its event into its stream */
    CALL_STREAM_WAIT,  /* makes its stream wait for the latest earlier record of its event */
    CALL_KINDS
};

/* The first five are cudaMemcpyKind's values. */
enum copy_direction { COPY_HTOH, COPY_HTOD, COPY_DTOH, COPY_DTOD, COPY_UNKNOWN, COPY_PTOP, COPY_DIRECTIONS };

enum call_flag {
    CALL_IS_DRIVER = 1,
    CALL_HAS_STREAM = 2,
    CALL_HAS_BYTES = 4,
    CALL_IS_CAPTURED = 8, /* recorded into a graph: no GPU work is due */
    CALL_HAS_EVENT = 16,
};

struct cuda_call {
    name_id name;
    uint8_t kind;
    uint8_t flags;
    uint8_t direction; /* of a copy */
    uint8_t unused;
    uint32_t correlation; /* CUPTI's; 0 without it */
    name_id site;
    uint64_t stream; /* the handle */
    union {
        uint64_t bytes; /* copied, set or allocated; for a launch, dynamic shared memory */
        uint64_t event; /* the handle */
    } PACKED;
    /* Launches only: */
    name_id kernel;
    uint32_t grid[3];
    uint32_t block[3];
} PACKED;

enum gpu_work_kind { GPU_KERNEL, GPU_COPY, GPU_MEMSET };
enum memory_kind { MEMORY_UNKNOWN, MEMORY_PAGEABLE, MEMORY_PINNED, MEMORY_DEVICE, MEMORY_MANAGED, MEMORY_KINDS };

struct gpu_work {
    uint64_t begin_tick;
    uint64_t duration_ns;  /* as the GPU measured it, so that no conversion rounds it */
    uint64_t own_begin_ns; /* on CUPTI's clock: tells work that overlaps from work that only rounding makes so */
    uint32_t correlation;
    uint32_t device;
    uint32_t context;
    uint32_t stream;
    uint8_t kind;
    uint8_t direction;
    uint8_t source_kind;      /* enum memory_kind */
    uint8_t destination_kind; /* of a memset too */
    uint32_t graph;           /* 0 outside a graph */
    uint64_t bytes;           /* for a kernel, shared memory, static and dynamic */
    uint32_t source_device;   /* of a peer copy */
    uint32_t destination_device;
    /* Kernels only: */
    name_id kernel;
    uint32_t registers;
    uint32_t grid[3];
    uint32_t block[3];
    uint64_t graph_node; /* of any kind of work; 0 outside a graph */
};

/* A mark tells of each new node of a graph, inside the call that made it. An id's high half is its graph's. */
#define GRAPH_NODE_MARK "[graph node]"
#define GRAPH_NODE_ID "graph node id"
#define GRAPH_NODE_ORIGINAL "clone of" /* as the nodes of an executable graph are */

struct gpu_memory {
    uint64_t tick;
    uint64_t address;
    uint64_t bytes;
    uint32_t correlation;
    uint32_t device;
    uint32_t kind; /* enum memory_kind */
    uint32_t is_release;
    uint32_t context;
    uint32_t ends_context; /* a release of all of the context's memory */
    uint64_t window_tick;  /* if it came outside the capture window, when that next opened; else 0 */
};

/* Holds the body of any record. */
union record_body {
    struct annotation annotation;
    struct cuda_call call;
    struct zone_end end;
    uint32_t correlation;
    struct range_begin range_begin;
    struct range_end range_end;
    uint64_t late_tick; /* with which every body in the GPU stream begins */
    struct gpu_work gpu_work;
    struct gpu_memory gpu_memory;
};
