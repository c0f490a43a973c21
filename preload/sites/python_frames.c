#include "preload/sites/python_frames.h"

#include "core/exports.h"
#include "core/meanings.h"
#include "core/python.h"
#include "core/write/names.h"

#include <stdio.h>
#include <stdlib.h>

#define MAX_DEPTH 48
#define MAX_TEXT 512

static struct python python;
static int (*is_initialized)(void);
static void *(*this_thread_state)(void); /* set last */

/* A thread's own frames stand still while it is in native code. */
static bool read_directly(void *context, uint64_t address, void *into, size_t size)
{
    (void)context;
    memcpy(into, (const void *)address, size);
    return true;
}

void python_frames_init(void)
{
    struct exports library;
    if (__atomic_load_n(&this_thread_state, __ATOMIC_RELAXED) || !exports_with("_PyRuntime", &library))
        return;
    const char *(*version)(void) = exports_address(&library, "Py_GetVersion");
    is_initialized = exports_address(&library, "Py_IsInitialized");
    python = (struct python){.read = read_directly, .runtime = (uintptr_t)exports_address(&library, "_PyRuntime")};
    if (version && is_initialized && strncmp(version(), "3.", 2) == 0 &&
        python_find_layout(&python, strtoul(version() + 2, NULL, 10)))
        __atomic_store_n(&this_thread_state, exports_address(&library, "PyGILState_GetThisThreadState"),
                         __ATOMIC_RELEASE);
}

/* ASCII is used where it lies. */
static const char *text_of(uint64_t string, char copy[MAX_TEXT])
{
    enum { COMPACT_ASCII = 8 | 16 };
    uint32_t state = *(const uint32_t *)(string + python.layout.string_state) >> python.layout.string_kind_bit;
    if ((state & COMPACT_ASCII) == COMPACT_ASCII)
        return (const char *)(string + python.layout.ascii_text);
    return python_read_string(&python, string, copy, MAX_TEXT) ? copy : "(unknown)";
}

/* Every launch asks this of many frames, so answers are kept by the address and the length of the file's name. */
static bool is_users(const struct python_frame *frame)
{
    static uint64_t answers[61]; /* each in the lowest bit of its key */
    char copy[MAX_TEXT];
    struct python_code code;
    if (!python_read_code(&python, frame->code, &code))
        return false;
    const char *file = text_of(code.file, copy);
    uint64_t key = code.file ^ (uint64_t)strlen(file) << 48, *slot = &answers[key % COUNT_OF(answers)];
    uint64_t answer = __atomic_load_n(slot, __ATOMIC_RELAXED);
    if ((answer ^ key) > 1) {
        answer = key | !name_means(file, MEANS_PYTHON_LIBRARY);
        __atomic_store_n(slot, answer, __ATOMIC_RELAXED);
    }
    return answer & 1;
}

static name_id name_of_string(uint64_t string)
{
    char copy[MAX_TEXT];
    const char *text = text_of(string, copy);
    return name_of_bytes(ENTRY_TEXT, text, strlen(text));
}

static bool store(const struct python_frame *frame, struct site_frame *stored)
{
    struct python_code code;
    if (!python_read_code(&python, frame->code, &code))
        return false;
    stored->module = name_of_string(code.file);
    stored->offset = (uint64_t)name_of_string(code.name) << 32 | python_line(&python, &code, frame->offset);
    return stored->module != NAME_TABLE_FULL;
}

size_t python_frames_walk(struct python_frame *frames, size_t most)
{
    void *(*find_state)(void) = __atomic_load_n(&this_thread_state, __ATOMIC_ACQUIRE);
    /* An interpreter that is shutting down frees the states of its daemon threads. */
    void *state = find_state && is_initialized() ? find_state() : NULL;
    bool is_whole;
    return state ? python_walk(&python, (uintptr_t)state, frames, most, &is_whole) : 0;
}

size_t python_frames_capture(struct site_frame frames[SITE_MAX_PYTHON_FRAMES])
{
    struct python_frame stack[MAX_DEPTH];
    size_t depth = python_frames_walk(stack, MAX_DEPTH), first_users = 0, count = 0;
    while (first_users < depth && !is_users(&stack[first_users]))
        first_users++;

    /* The innermost frame says what was done, and the user's own say for whom. */
    for (size_t level = 0; level < depth && count < SITE_MAX_PYTHON_FRAMES; level++) {
        if (!level || first_users == depth || level == first_users || (level > first_users && is_users(&stack[level])))
            count += store(&stack[level], &frames[count]);
    }
    return count;
}

name_id python_frames_users_line(void)
{
    struct python_frame stack[2 * MAX_DEPTH], *frame = stack, *end = stack + python_frames_walk(stack, COUNT_OF(stack));
    while (frame < end && !is_users(frame))
        frame++;
    struct python_code code;
    if (frame == end || !python_read_code(&python, frame->code, &code))
        return 0;
    char name[MAX_TEXT], file[MAX_TEXT], text[MAX_TEXT];
    int size = snprintf(text, sizeof text, "%.200s (%.200s:%d)", text_of(code.name, name),
                        basename(text_of(code.file, file)), python_line(&python, &code, frame->offset));
    return name_of_bytes(ENTRY_TEXT, text, size);
}
