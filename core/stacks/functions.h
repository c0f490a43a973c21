/* The functions that samples are named by, native or Python. */
#pragma once

#include "core/containers.h"

/* It lasts as long as its table, and never changes. */
struct function {
    char *name;
    const char *module;
    char *file; /* NULL if it is not known */
    uint32_t line, flags;
    uint64_t key; /* the same for equal functions of any table */
};

/* What an event loop that is blocked waits for. */
enum awaited {
    AWAITED_NOTHING,
    AWAITED_CLIENT, /* it is a server's, and has no request under way */
    AWAITED_TASK,   /* word from another task or thread, as on a queue or an event */
    AWAITED_TIMER,
    AWAITED_WORK, /* a reply, a thread or a process */
};

/* A place in a function. */
struct call {
    const struct function *function;
    uint32_t line;
    bool is_entry;   /* of a Python function: native code called it */
    uint8_t awaited; /* of the innermost Python function */
};

typedef ARRAY(struct call) call_list;

struct function_table {
    struct map by_key; /* of pointers */
};

/* Finds or adds it. The name and the file are copied. Without a module, the file's name stands for that. */
const struct function *function_table_add(struct function_table *table, struct function wanted);
void function_table_free(struct function_table *table);
