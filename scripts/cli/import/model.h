/* A trace in memory, between its reading and its writing as recordings. Times are the file's, in nanoseconds. */
#pragma once

#include "core/store.h"
#include "scripts/cli/import/import.h"

#define NAMED_CATEGORY (1U << 31)
#define IMPORT_MAX_PROCESSES 4096
/* Above any real pid or tid, and below those that the trace sink makes up. */
#define FIRST_MADE_UP_ID (1U << 22)

enum item_kind {
    ITEM_ZONE,
    ITEM_CALL,
    ITEM_END, /* an E event, until it is paired */
    ITEM_MARK,
    ITEM_COUNTER,
    ITEM_RANGE_BEGIN,
    ITEM_RANGE_END,
    ITEM_RESET,
};

enum item_flag {
    ITEM_ROOT = FLAG_ROOT,
    ITEM_CLIPPED = FLAG_CLIPPED,
    ITEM_UNFINISHED = 4,
    ITEM_HAS_EDGES = 8, /* it came as B and E, so the file's order says how it nests */
};

/* One event of a thread. There are tens of millions, so the rare parts lie elsewhere. */
struct item {
    int64_t begin_ns;
    union {
        int64_t end_ns;
        uint64_t range_id;
        double value; /* of a counter */
    };
    name_id name;
    uint32_t detail; /* one more than an index of the import's calls or payloads; 0 if there is none */
    uint32_t order;  /* in the file */
    uint8_t kind;
    uint8_t flags;
    uint16_t depth; /* among those with edges */
};

struct imported_call {
    struct cuda_call call;
    int32_t result;
};

struct imported_thread {
    uint32_t tid;
    name_id name;
    uint64_t gpu_stream; /* on a GPU's track: context << 32 | stream */
    ARRAY(struct item) items;
};

/* A b or e event, until it is paired. Its range_id is a hash of what the file pairs them by. */
struct range_edge {
    struct item item;
    struct imported_thread *thread;
};

/* What shares a pid in the file: a process, or one of its GPUs. */
struct imported_process {
    uint32_t pid;
    name_id name;
    bool has_events, has_calls; /* on the CPU */
    int64_t first_ns, last_ns;
    ARRAY(struct imported_thread *) threads;
    struct map threads_by_key;
    ARRAY(struct range_edge) range_edges;
    ARRAY(struct gpu_work) gpu_work;     /* with times for ticks */
    ARRAY(struct gpu_memory) gpu_memory; /* likewise */
    uint64_t memory_in_use[MEMORY_KINDS];
    struct map allocations; /* how many there are, by kind and size */
    uint64_t losses[LOSS_SLOTS];
    /* Once the file is read: */
    const json_t *description;      /* zprof's own, or NULL */
    struct imported_process *owner; /* of a GPU */
    uint32_t device;                /* likewise */
};

struct import {
    const char *path;
    json_t *header; /* everything beside the events */
    struct name_table names;
    ARRAY(struct imported_process *) processes;
    struct map processes_by_key;
    ARRAY(struct imported_call) calls;
    ARRAY(struct payload) payloads;
    struct map categories; /* a set of domain << 32 | category */
    uint32_t event_count;
    uint32_t made_up_ids;
};

/* One event as it is being read. */
struct event {
    const json_t *fields, *arguments;
    const char *name, *category;
    struct imported_process *process;
    struct item item;
};

/* events.c */
/* Returns NULL, or what is wrong with the event. */
const char *import_event(struct import *import, const json_t *fields);
struct imported_thread *import_thread(struct import *import, struct imported_process *process, const json_t *tid);
/* Tools write 7 as 7.0 or "7" too. 0 for anything else. */
int64_t whole_number(const json_t *value);
/* The field as a number from 0 up; 0 if it is anything else. */
uint64_t field_count(const json_t *object, const char *key);
/* The field as text; "" if it is anything else. */
const char *field_text(const json_t *object, const char *key);

/* cuda_events.c. Each returns false, and does nothing, unless the event is of its kind. */
bool import_cuda_call(struct import *import, struct event *event);
bool import_gpu_work(struct import *import, struct event *event);
bool import_gpu_memory(struct event *event);
/* Tells the calls that lack it what their GPU work shows: kernel, bytes and direction. */
void import_complete_calls(struct import *import, struct imported_process *process);

/* pairing.c */
/* Sorts each thread's items, and pairs B with E and b with e. */
void import_pair_edges(struct imported_process *process);

/* streams.c */
name_id import_store_name(const struct import *import, struct store *store, name_id id);
void import_write_thread(struct import *import, struct imported_process *process, struct imported_thread *thread,
                         struct store *store);

/* processes.c */
/* Returns false after a message. */
bool import_write_recordings(struct import *import, recording_list *recordings);
