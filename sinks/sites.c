#include "sinks/sites.h"

#include "core/cuda_libraries.h"
#include "core/text.h"
#include "sinks/describe.h"
#include "sinks/symbols.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <libiberty/demangle.h>
#include <stdio.h>
#include <string.h>

#define LAUNCH_STUB "__device_stub_" /* nvcc's, followed by the kernel's symbol */
#define OFFSETS_IN_TEXT 3

struct module {
    char *path; /* valid UTF-8 */
    char build_id[2 * sizeof((struct module_entry){0}).build_id + 1];
    struct symbols *symbols; /* NULL if the file is of no use */
    struct map places;       /* source_places, by offset */
};

struct site_resolver {
    struct dictionary *dictionary;
    struct map modules; /* struct module *, by id */
};

struct frame {
    const struct module *module;
    uint64_t offset;
    struct source_place place;
    char *function; /* demangled, or NULL */
    char *file;     /* valid UTF-8, or NULL */
    bool is_inlined;
};

typedef ARRAY(struct frame) frame_list;

struct site_resolver *site_resolver_new(struct dictionary *dictionary)
{
    struct site_resolver *resolver = memory_new(sizeof *resolver);
    resolver->dictionary = dictionary;
    return resolver;
}

void site_resolver_free(struct site_resolver *resolver)
{
    if (!resolver)
        return;
    struct module **module;
    map_each (module, &resolver->modules) {
        source_places *places;
        map_each (places, &(*module)->places)
            array_free(places);
        map_free(&(*module)->places);
        symbols_close((*module)->symbols);
        free((*module)->path);
        free(*module);
    }
    map_free(&resolver->modules);
    free(resolver);
}

/* --- From recorded frames to places in the source --- */

static struct module *open_module(const struct entry *entry)
{
    struct module *module = memory_new(sizeof *module);
    struct module_entry recorded;
    if (!entry || entry->size < sizeof recorded) {
        module->path = text_copy("(module lost)");
        return module;
    }
    memcpy(&recorded, entry->bytes, sizeof recorded);
    for (size_t index = 0; index < MIN(recorded.build_id_size, sizeof recorded.build_id); index++)
        snprintf(module->build_id + 2 * index, 3, "%02x", recorded.build_id[index]);
    module->path = text_copy_valid(entry->bytes + sizeof recorded);
    module->symbols = symbols_open(entry->bytes + sizeof recorded, &recorded);
    return module;
}

/* Without parameters, and without the suffix of a compiler's clone, as in "solve.constprop.0". */
static char *function_name(const char *symbol)
{
    char *plain = text_format("%.*s", (int)strcspn(symbol, ".@"), symbol);
    char *demangled = cplus_demangle_v3(plain, DMGL_ANSI);
    char *name = text_copy_valid(demangled ? demangled : plain);
    free(demangled);
    free(plain);
    return name;
}

static void add_frames(struct site_resolver *resolver, struct site_frame recorded, frame_list *frames)
{
    struct module **slot = map_add(&resolver->modules, recorded.module, sizeof(struct module *));
    if (!*slot)
        *slot = open_module(dictionary_entry(resolver->dictionary, recorded.module, ENTRY_MODULE));
    struct module *module = *slot;

    source_places *places = map_add(&module->places, recorded.offset, sizeof *places);
    if (!places->count && module->symbols)
        symbols_look_up(module->symbols, recorded.offset - 1, places); /* a return address lies after its call */
    else if (!places->count)
        *array_push(places) = (struct source_place){0};

    array_each (place, places) {
        *array_push(frames) = (struct frame){
            .module = module,
            .offset = recorded.offset,
            .place = *place,
            .function = place->symbol ? function_name(place->symbol) : NULL,
            .file = place->file ? text_copy_valid(place->file) : NULL,
            .is_inlined = place + 1 < places->items + places->count,
        };
    }
}

/* --- Telling CUDA's code from the user's --- */

static bool matches_any(const char *text, const char *const *patterns)
{
    while (text && *patterns && fnmatch(*patterns, text, 0) != 0)
        patterns++;
    return text && *patterns;
}

static bool is_cuda_code(const struct frame *frame)
{
    static const char *const functions[] = {
        "libcudart_static_*",
        "__cuda*",
        "cudart::*",
        ("*" LAUNCH_STUB "*"),
        "thrust::*",
        "cub::*",
        "cudaMem*",
        "cudaMalloc*",
        "cudaFree*",
        "cudaLaunch*",
        "cudaGraphLaunch*",
        "cuda*Synchronize*",
        NULL,
    };
    static const char *const files[] = {
        "*/cuda_runtime.h", "*/cuda_runtime_api.h", "*/include/crt/*", "*.cudafe1.stub.c",
        "*/include/cccl/*", "*/include/thrust/*",   "*/include/cub/*", NULL,
    };
    return library_owner_of(frame->module->path) != LIBRARY_OF_USER || matches_any(frame->function, functions) ||
           matches_any(frame->file, files);
}

/* For the rest of the API. Programs name their own functions so too: it counts only with no source file to go by. */
static bool looks_like_cuda_api(const struct frame *frame)
{
    return !frame->file && frame->function && fnmatch("cuda[[:upper:]]*", frame->function, 0) == 0;
}

/* Debug information may leave out a function's namespace. */
static bool is_tail_of(const char *tail, const char *name)
{
    size_t tail_size = strlen(tail), size = strlen(name);
    return size >= tail_size && strcmp(name + size - tail_size, tail) == 0 &&
           (size == tail_size || name[size - tail_size - 1] == ':');
}

/* On the host, a kernel is a function of the same name that only calls its launch stub. */
static bool is_kernel_wrapper(const struct frame *frame, const struct frame *callee)
{
    const char *stub = callee->function ? strstr(callee->function, LAUNCH_STUB) : NULL;
    if (!stub || !frame->function)
        return false;
    char *kernel = function_name(stub + strlen(LAUNCH_STUB));
    bool is_same = is_tail_of(kernel, frame->function) || is_tail_of(frame->function, kernel);
    free(kernel);
    return is_same;
}

/* The search starts beyond the outermost of CUDA's frames, since CUDA itself calls through libc and the STL. */
static const struct frame *users_frame(const frame_list *frames)
{
    const struct frame *last = &frames->items[frames->count - 1], *chosen = frames->items;
    for (const struct frame *frame = frames->items; frame < last; frame++) {
        if (is_cuda_code(frame))
            chosen = is_kernel_wrapper(frame + 1, frame) ? MIN(frame + 2, last) : frame + 1;
    }
    return chosen < last && looks_like_cuda_api(chosen) ? chosen + 1 : chosen;
}

/* --- Output --- */

static char *short_text(const struct frame *frame, const frame_list *frames)
{
    const char *module = basename(frame->module->path);
    if (frame->function && frame->file)
        return text_format("%s (%s:%d)", frame->function, basename(frame->file), frame->place.line);
    if (frame->function)
        return text_format("%s (%s+0x%" PRIx64 ")", frame->function, module, frame->offset);

    /* A stripped program's first frames may be a static cudart's, which all its sites share: add their callers. */
    char *text = text_format("%s+0x%" PRIx64, module, frame->offset);
    const struct frame *end = frame + MIN(OFFSETS_IN_TEXT, frames->items + frames->count - frame);
    for (const struct frame *caller = frame + 1; caller < end && caller->module == frame->module; caller++) {
        char *longer = text_format("%s < 0x%" PRIx64, text, caller->offset);
        free(text);
        text = longer;
    }
    return text;
}

static json_t *describe_place(const struct frame *frame)
{
    return memory_checked(json_pack("{s:s?, s:s?, s:o}", "function", frame->function, "file", frame->file, "line",
                                    frame->file ? json_integer(frame->place.line) : json_null()));
}

static json_t *describe_frame(const struct frame *frame)
{
    const struct module *module = frame->module;
    json_t *described = memory_checked(json_pack("{s:s, s:s?, s:o, s:b}", "module", module->path, "build_id",
                                                 module->build_id[0] ? module->build_id : NULL, "offset",
                                                 json_count(frame->offset), "inlined", frame->is_inlined));
    json_object_update_new(described, describe_place(frame));
    return described;
}

json_t *site_describe(struct site_resolver *resolver, name_id site)
{
    const struct entry *entry = dictionary_entry(resolver->dictionary, site, ENTRY_SITE);
    size_t count = entry ? MIN(entry->size / sizeof(struct site_frame), SITE_MAX_FRAMES) : 0;
    frame_list frames = {0};
    for (size_t index = 0; index < count; index++)
        add_frames(resolver, ((const struct site_frame *)entry->bytes)[index], &frames);
    if (!frames.count)
        return NULL;

    const struct frame *chosen = users_frame(&frames);
    char *text = short_text(chosen, &frames);
    json_t *described = memory_checked(json_pack("{s:s}", "text", text)), *list = memory_checked(json_array());
    free(text);
    json_object_update_new(described, describe_place(chosen));
    json_object_set_new(described, "frames", list);
    array_each (frame, &frames) {
        json_array_append_new(list, describe_frame(frame));
        free(frame->function);
        free(frame->file);
    }
    array_free(&frames);
    return described;
}
