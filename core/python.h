/* Reads CPython's threads and frames, in this process or another, without its help and without the heap. The
 * interpreter may be running meanwhile, so every read may fail and every loop is bounded. */
#pragma once

#include "core/base.h"

#define PYTHON_LAST_MINOR 15

/* Where things lie in one version's structures. */
struct python_layout {
    uint16_t minor;
    uint16_t first_interpreter, next_interpreter, first_thread, next_thread;
    uint16_t thread_id; /* the kernel's from 3.11, and a pthread_t before */
    uint16_t thread_frame, cframe_frame;
    uint16_t frame_previous, frame_code, frame_instruction, frame_role;
    uint16_t code_file, code_name, code_first_line, code_lines, code_instructions;
    uint16_t frame_copy, code_copies; /* 0 unless threads have their own copies of the bytecode */
    uint16_t bytes_size, bytes_text;
    uint16_t string_length, string_state, string_kind_bit, ascii_text, other_text;
};

struct python {
    /* Returns whether all the bytes could be read. */
    bool (*read)(void *context, uint64_t address, void *into, size_t size);
    void *context;
    uint64_t runtime; /* the address of _PyRuntime */
    struct python_layout layout;
    bool is_free_threaded;
};

/* Fills in the layout of CPython 3.`minor`, once the other fields are set. False for a version that is not known. */
bool python_find_layout(struct python *python, unsigned minor);

/* The address of the PyThreadState after `thread`, in any interpreter; start both at 0. Returns 0 after the last. The
 * caller bounds the loop. */
uint64_t python_next_thread(const struct python *python, uint64_t *interpreter, uint64_t thread);
/* The kernel's id of the thread; 0 if it cannot be read. */
uint32_t python_thread_tid(const struct python *python, uint64_t thread);

struct python_frame {
    uint64_t code;  /* the address of its code object */
    int32_t offset; /* of its instruction, in bytes; negative if it has not begun, or is not known */
    bool is_entry;  /* called from native code: it began one call of the evaluation loop */
    uint16_t copy;  /* of the bytecode. Without the GIL, each thread after the first runs its own */
    uint64_t address;
};

/* From 3.11. 0 if it cannot be read. */
uint64_t python_bytecode_start(const struct python *python, const struct python_frame *frame);
/* One that is in no thread's stack, as a suspended coroutine's is. */
bool python_read_frame(const struct python *python, uint64_t address, struct python_frame *frame);
/* Lists the thread's frames, innermost first. `is_whole` says whether the walk reached the outermost. */
size_t python_walk(const struct python *python, uint64_t thread, struct python_frame *frames, size_t most,
                   bool *is_whole);
size_t python_walk_from(const struct python *python, uint64_t frame, struct python_frame *frames, size_t most,
                        bool *is_whole);

/* The addresses of objects that never change. The name is qualified from 3.11. */
struct python_code {
    uint64_t name, file, lines;
    int64_t first_line;
};

#define PYTHON_CODE_MAX_BYTES 256
#define PYTHON_STRING_MAX_BYTES (17 * KIB)

bool python_read_code(const struct python *python, uint64_t code, struct python_code *into);
/* Copies a string as UTF-8, cut to `size`. False if the object does not look like one. */
bool python_read_string(const struct python *python, uint64_t string, char *text, size_t size);
/* How many bytes from the object's start those two read. The second is 0 for what does not look like a string. */
size_t python_code_size(const struct python *python);
size_t python_string_size(const struct python *python, uint64_t string);
/* The address of the object's type; 0 if its count of references shows that it has been freed. */
uint64_t python_type_of_living(const struct python *python, uint64_t object);
bool python_type_is_code(const struct python *python, uint64_t type);
/* The line of a frame's `offset`; 0 if it is not known. */
int python_line(const struct python *python, const struct python_code *code, int32_t offset);
