#include "scripts/cli/sample/interpreter.h"

#include "core/clock.h"
#include "core/store_names.h"

#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define MOST_THREADS 10000
#define MOST_FUNCTIONS 200000
#define MOST_CALLS_KEPT 100000
#define RECHECKED_FRAMES 2
#define NAME_BYTES 512
#define LISTING_INTERVAL_NS (20 * NS_PER_MS)
#define LISTING_REST 20 /* times as long as a listing took */

/* Before 3.11 the version is told by what was new in it. */
static unsigned minor_version_of(struct module *module)
{
    GElf_Sym symbol;
    if (module_find_export(module, "Py_Version", &symbol)) {
        const uint8_t *version = module_bytes(module, symbol.st_value, sizeof(uint32_t));
        return version && version[3] == 3 ? version[2] : UINT8_MAX;
    }
    if (module_find_export(module, "Py_NewRef", &symbol))
        return 10;
    return module_find_export(module, "PyCMethod_New", &symbol) ? 9 : 8;
}

static void examine(struct interpreter *interpreter, const struct mapping *mapping, struct remote *remote)
{
    GElf_Sym runtime, evaluator;
    if (!mapping->module || !module_find_export(mapping->module, "_PyEval_EvalFrameDefault", &evaluator))
        return;
    unsigned minor = minor_version_of(mapping->module);
    if (!module_find_export(mapping->module, "_PyRuntime", &runtime))
        runtime = (GElf_Sym){0};
    interpreter->python = (struct python){remote_read, remote, .runtime = runtime.st_value + mapping->bias};
    interpreter->runtime_size = runtime.st_size;
    /* The loader maps code before data. From 3.13 the runtime begins with a cookie. */
    uint64_t first_word = 0;
    bool is_loaded = remote_read(remote, interpreter->python.runtime, &first_word, sizeof first_word) &&
                     (minor < 13 || minor > 14 || first_word);
    if (runtime.st_size && !is_loaded)
        interpreter->mapping_changes--;
    else if (runtime.st_size && python_find_layout(&interpreter->python, minor))
        interpreter->module = mapping->module;
    else
        interpreter->unknown_minor = minor;
}

void interpreter_find(struct interpreter *interpreter, struct mappings *mappings, struct remote *remote)
{
    if (interpreter->module || interpreter->unknown_minor || interpreter->mapping_changes == mappings->changes)
        return;
    interpreter->mapping_changes = mappings->changes;
    char link[40], program[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", mappings->pid);
    (void)!readlink(link, program, sizeof program - 1);
    array_each (mapping, &mappings->list) {
        if (!interpreter->module && (strstr(basename(mapping->path), "libpython") || !strcmp(mapping->path, program))) {
            mapping_open(mappings, mapping);
            examine(interpreter, mapping, remote);
        }
    }
}

static bool is_of_standard_library(const char *file)
{
    return strncmp(file, "<frozen ", strlen("<frozen ")) == 0 ||
           (fnmatch("*/lib*/python3.*/*", file, 0) == 0 && !strstr(file, "-packages/"));
}

static const struct function *function_for(struct python_functions *functions, const char *name, const char *file,
                                           uint32_t line)
{
    uint64_t key = hash_bytes(name, strlen(name), hash_bytes(file, strlen(file), line));
    if (functions->by_text.count >= MOST_FUNCTIONS && !map_find(&functions->by_text, key)) {
        name = "(too many functions)";
        file = "";
        key = line = 0;
    }
    struct function **slot = map_add(&functions->by_text, key, sizeof(void *));
    if (!*slot) {
        *slot = memory_new(sizeof **slot);
        **slot = (struct function){text_copy(name), NULL, text_copy(file), line,
                                   FUNCTION_IS_PYTHON | (is_of_standard_library(file) ? FUNCTION_IS_SYSTEM : 0)};
        (*slot)->module = basename((*slot)->file);
    }
    return *slot;
}

/* A code object's address may be used again, so its fields are part of the key. */
static bool describe(struct interpreter *interpreter, struct python_functions *functions,
                     const struct python_frame *frame, struct call *call)
{
    const struct python *python = &interpreter->python;
    struct python_code code;
    if (!python_read_code(python, frame->code, &code))
        return false;
    uint64_t key = hash_bytes(&code, sizeof code, frame->code * 31 + frame->offset);
    const struct call *known = map_find(&interpreter->calls, key);
    if (known) {
        *call = *known;
    } else {
        char name[NAME_BYTES], file[PATH_MAX];
        if (!python_read_string(python, code.name, name, sizeof name) ||
            !python_read_string(python, code.file, file, sizeof file))
            return false;
        *call = (struct call){function_for(functions, name, file, code.first_line),
                              .line = python_line(python, &code, frame->offset)};
        if (interpreter->calls.count >= MOST_CALLS_KEPT)
            map_free(&interpreter->calls);
        *(struct call *)map_add(&interpreter->calls, key, sizeof *call) = *call;
    }
    call->is_entry = frame->is_entry;
    return true;
}

/* A state may carry the tid of the thread that made it for another, so those with a frame are preferred. */
static void list_threads(struct interpreter *interpreter)
{
    const struct python *python = &interpreter->python;
    int64_t began_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t owner = 0, thread = 0;
    map_free(&interpreter->threads);
    for (int left = MOST_THREADS; left && (thread = python_next_thread(python, &owner, thread)); left--) {
        uint64_t *known = map_add(&interpreter->threads, python_thread_tid(python, thread), sizeof thread);
        struct python_frame frame;
        bool is_whole;
        if (!*known || !python_walk(python, *known, &frame, 1, &is_whole))
            *known = thread;
    }
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    interpreter->next_listing_ns = now_ns + MAX(LISTING_INTERVAL_NS, LISTING_REST * (now_ns - began_ns));
}

static size_t walk(struct interpreter *interpreter, pid_t tid, struct python_frame *frames, bool *is_whole)
{
    const uint64_t *thread = map_find(&interpreter->threads, tid);
    *is_whole = true;
    if (!thread || python_thread_tid(&interpreter->python, *thread) != (uint32_t)tid)
        return 0;
    return python_walk(&interpreter->python, *thread, frames, STACK_MAX_FRAMES, is_whole);
}

/* Outer frames that have not moved are taken as they were, which saves reading their code objects. */
static size_t unchanged_frames(const struct python_memory *previous, const struct python_frame *frames, size_t count)
{
    size_t same = 0;
    for (; same < previous->frames.count && same + RECHECKED_FRAMES < count; same++) {
        const struct python_frame *old = &previous->frames.items[same], *new = &frames[count - 1 - same];
        if (old->code != new->code || old->offset != new->offset || old->is_entry != new->is_entry)
            break;
    }
    return same;
}

void interpreter_read_stack(struct interpreter *interpreter, struct python_functions *functions, pid_t tid,
                            bool is_expected, struct python_memory *previous, struct python_stack *stack)
{
    struct python_frame frames[STACK_MAX_FRAMES];
    bool is_whole;
    size_t count = walk(interpreter, tid, frames, &is_whole);
    if (!count && (is_expected || clock_ns(CLOCK_MONOTONIC) >= interpreter->next_listing_ns)) {
        list_threads(interpreter);
        count = walk(interpreter, tid, frames, &is_whole);
    }
    stack->is_torn = !is_whole && count < STACK_MAX_FRAMES;
    previous->frames.count = previous->calls.count = unchanged_frames(previous, frames, count);
    for (size_t index = count - previous->frames.count; index--;) {
        struct call call;
        if (describe(interpreter, functions, &frames[index], &call)) {
            *array_push(&previous->frames) = frames[index];
            *array_push(&previous->calls) = call;
        } else {
            stack->is_torn = true;
        }
    }
    stack->count = previous->calls.count;
    for (size_t index = 0; index < stack->count; index++)
        stack->calls[index] = previous->calls.items[stack->count - 1 - index];
}

void interpreter_free(struct interpreter *interpreter)
{
    map_free(&interpreter->threads);
    map_free(&interpreter->calls);
    *interpreter = (struct interpreter){0};
}

void python_functions_free(struct python_functions *functions)
{
    struct function **function;
    map_each (function, &functions->by_text) {
        free((*function)->name);
        free((*function)->file);
        free(*function);
    }
    map_free(&functions->by_text);
}
