/* What the sampler remembers of a process's memory. */
#pragma once

#include "core/containers.h"
#include "core/samples.h"

struct touched_page {
    uint64_t address;
    int64_t ns, look_ns; /* when it was touched; when it is next looked at */
    uint64_t filling;    /* a digest of what it was first seen to hold; 0 until then */
    bool is_rewritten;
};

typedef ARRAY(struct touched_page) touched_pages;

struct process_memory {
    /* For memory_levels.h: */
    uint64_t told[MEMORY_ADDRESSES + 1], inherited;
    uint64_t read_pages, most_pages; /* resident at the last reading, and at any */
    int64_t read_ns;
    /* For touched_pages.h: */
    int page_map; /* one more than its descriptor */
    touched_pages young, old;
    size_t reread;               /* counts through the old */
    size_t unswept;              /* of the old */
    uint64_t swept_pages;        /* the most that were resident since a sweep began */
    uint64_t huge_pages, faults; /* resident and taken, when huge pages were last looked for */
    struct raw_sample *last_touch;
    /* For heap_reader.h: */
    uint64_t heap_log, heap_events, heap_lost, heap_lost_told;
    int64_t next_search_ns;
};

void process_memory_free(struct process_memory *memory);
