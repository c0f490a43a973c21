/* What the sampling thread tells the writing thread. The first must never wait for a symbol table or a disk. */
#pragma once

#include "core/stacks/unwind.h"

/* A sample whose native frames have no names yet. It is one block on the heap, and holds its modules open. */
struct raw_sample {
    uint32_t subject;
    int64_t ns;
    struct sample sample;
    uint64_t address;  /* of sampled memory */
    bool awaits_event; /* by its system call, it may be waiting for something to do */
    bool is_worker;
    bool has_children;
    struct module *interpreter;    /* NULL without one */
    const struct function *kernel; /* the Python function whose compiled code runs, or NULL */
    uint16_t native_count, python_count;
    struct native_frame native[]; /* innermost first; the Python calls follow, likewise */
};

static inline struct call *raw_sample_python(const struct raw_sample *raw)
{
    return (struct call *)(raw->native + raw->native_count);
}

static inline size_t raw_sample_size(size_t native_count, size_t python_count)
{
    return sizeof(struct raw_sample) + native_count * sizeof(struct native_frame) + python_count * sizeof(struct call);
}

/* For one that has just been filled in or copied. */
struct raw_sample *raw_sample_hold(struct raw_sample *raw);
/* Its modules stay readable to the writing thread, which alone frees any. */
void raw_sample_release(const struct raw_sample *raw);
/* On the heap, and held. */
struct raw_sample *raw_sample_copy(const struct raw_sample *raw);
/* Makes it one of lost samples, with no stacks. It may move. */
struct raw_sample *raw_sample_strip(struct raw_sample *raw);
void raw_sample_free(struct raw_sample *raw);

/* A subject is a process from its start or exec to its end or next exec. */
struct notice {
    enum { NOTICE_BEGIN, NOTICE_INNER_PID, NOTICE_FACT, NOTICE_END } kind;
    uint32_t subject;
    int64_t ns;
    pid_t pid, parent_pid; /* of a begin; the first process has no parent */
    enum fact_subject about;
    uint64_t key;
    char *text; /* on the heap */
};

struct batch {
    ARRAY(struct notice) notices;
    ARRAY(struct raw_sample *) samples;
    module_list unused_modules; /* to be freed, which may wait for a disk */
    int64_t settled_ns;         /* no raw sample from before this is still to come */
    int64_t told_until_ns;      /* that, as the writer last heard it */
};
