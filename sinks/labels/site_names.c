#include "sinks/labels/site_names.h"

#include "core/demangle.h"
#include "core/site_format.h"
#include "core/text.h"
#include "sinks/labels/site_places.h"
#include "sinks/labels/stacks.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define LAUNCH_STUB "__device_stub_" /* nvcc's, followed by the kernel's symbol */
#define OFFSETS_IN_TEXT 3

struct site_resolver {
    struct dictionary *dictionary;
    struct site_places *places;
};

struct frame {
    const struct recorded_module *module;
    uint64_t offset;
    struct source_place place;
    char *function; /* demangled, or NULL */
    bool is_inlined;
};

typedef ARRAY(struct frame) frame_list;
typedef ARRAY(struct report_source_place) python_frame_list;

struct site_resolver *site_resolver_new(struct dictionary *dictionary)
{
    struct site_resolver *resolver = memory_new(sizeof *resolver);
    *resolver = (struct site_resolver){dictionary, site_places_new(dictionary)};
    return resolver;
}

void site_resolver_free(struct site_resolver *resolver)
{
    if (!resolver)
        return;
    site_places_free(resolver->places);
    free(resolver);
}

/* --- From recorded frames to places in the source --- */

/* Without parameters, and without the suffix of a compiler's clone, as in "solve.constprop.0". */
static char *function_name(const char *symbol)
{
    char *plain = text_format("%.*s", (int)symbol_plain_length(symbol), symbol);
    char *demangled = symbol_demangle(plain, false);
    char *name = text_copy_valid(demangled ? demangled : plain);
    free(demangled);
    free(plain);
    return name;
}

static void add_frames(struct site_resolver *resolver, struct site_frame recorded, frame_list *frames)
{
    source_places places = site_places_of(resolver->places, recorded);
    array_each (place, &places) {
        *array_push(frames) = (struct frame){
            .module = site_places_module(resolver->places, recorded.module),
            .offset = recorded.offset,
            .place = *place,
            .function = place->symbol ? function_name(place->symbol) : NULL,
            .is_inlined = place + 1 < places.items + places.count,
        };
    }
}

/* --- Telling CUDA's code from the user's --- */

static bool is_cuda_code(const struct frame *frame)
{
    const char *module = basename(frame->module->path);
    return name_means(module, MEANS_CUDA_CORE) || name_means(module, MEANS_CUDA_TOOLKIT) ||
           name_means(frame->function, MEANS_CUDA_FUNCTION) || name_means(frame->place.file, MEANS_CUDA_HEADER);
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
    return chosen < last && function_is_of_static_cudart(chosen->function, chosen->place.file) ? chosen + 1 : chosen;
}

/* --- Output --- */

static char *short_text(const struct frame *frame, const frame_list *frames)
{
    const char *module = basename(frame->module->path);
    if (frame->function && frame->place.file)
        return text_format("%s (%s:%d)", frame->function, basename(frame->place.file), frame->place.line);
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

static struct report_source_place place_of(const struct frame *frame)
{
    return (struct report_source_place){true, frame->function, frame->place.file,
                                        measured(frame->place.file, frame->place.line)};
}

static struct report_source_place python_place_of(struct dictionary *dictionary, struct site_frame frame)
{
    uint32_t line = (uint32_t)frame.offset;
    return (struct report_source_place){true, dictionary_text(dictionary, frame.offset >> 32),
                                        dictionary_text(dictionary, frame.module), measured(line, line)};
}

static struct report_source_place kept_place(struct arena *arena, struct report_source_place place)
{
    return (struct report_source_place){true, arena_text(arena, place.function), arena_text(arena, place.file),
                                        place.line};
}

/* A site has its line, so the program's top level says as much as its functions do. NULL if there are none. */
static const struct report_source_place *users_python_frame(const python_frame_list *frames)
{
    array_each (frame, frames) {
        enum function_rank rank = function_rank(frame->function, frame->file, FUNCTION_IS_PYTHON);
        if (rank == RANK_OWN || rank == RANK_LINE)
            return frame;
    }
    return frames->items;
}

/* A line of the user's own extension says more than the Python that called it. One of the framework's says less. */
static bool says_more_than_python(const struct frame *frame)
{
    const char *module = frame->module->path;
    return frame->place.file && !name_means(module, MEANS_PYTHON_LIBRARY) &&
           !name_means(basename(module), MEANS_FRAMEWORK);
}

/* Returns the site's text, on the heap. */
static char *choose_place(const frame_list *frames, const python_frame_list *python_frames,
                          struct report_source_place *place)
{
    const struct frame *native = frames->count ? users_frame(frames) : NULL;
    const struct report_source_place *python = users_python_frame(python_frames);
    if (native && (!python || says_more_than_python(native))) {
        *place = place_of(native);
        return short_text(native, frames);
    }
    *place = *python;
    return text_format("%s (%s:%.0f)", python->function, basename(python->file), amount(python->line));
}

static void describe_frames(struct arena *arena, struct report_site *site, const frame_list *frames,
                            const python_frame_list *python_frames)
{
    array_each (frame, frames) {
        struct report_native_frame *row = list_add_new(arena, &site->frames, report_native_frame);
        row->module = arena_text(arena, frame->module->path);
        row->build_id = arena_text(arena, frame->module->build_id[0] ? frame->module->build_id : NULL);
        row->offset = (double)frame->offset;
        row->inlined = frame->is_inlined;
        row->place = kept_place(arena, place_of(frame));
    }
    array_each (frame, python_frames)
        *list_add_new(arena, &site->python_frames, report_source_place) = kept_place(arena, *frame);
}

struct report_site *site_describe(struct site_resolver *resolver, name_id site, struct arena *arena,
                                  struct map *described)
{
    const struct entry *entry = dictionary_entry(resolver->dictionary, site, ENTRY_SITE);
    size_t count = entry ? MIN(entry->size / sizeof(struct site_frame), SITE_MAX_FRAMES + SITE_MAX_PYTHON_FRAMES) : 0;
    if (!count)
        return NULL;
    frame_list frames = {0};
    python_frame_list python_frames = {0};
    for (size_t index = 0; index < count; index++) {
        struct site_frame recorded = ((const struct site_frame *)entry->bytes)[index];
        if (dictionary_entry(resolver->dictionary, recorded.module, ENTRY_TEXT))
            *array_push(&python_frames) = python_place_of(resolver->dictionary, recorded);
        else
            add_frames(resolver, recorded, &frames);
    }

    struct report_source_place place;
    char *text = choose_place(&frames, &python_frames, &place);
    struct report_site **row = map_add(described, hash_text(text, hash_text(place.file ?: "", 0)), sizeof(void *));
    if (!*row) {
        *row = row_new(arena, report_site);
        (*row)->text = arena_text(arena, text);
        (*row)->place = kept_place(arena, place);
        describe_frames(arena, *row, &frames, &python_frames);
    }
    free(text);
    array_each (frame, &frames)
        free(frame->function);
    array_free(&frames);
    array_free(&python_frames);
    return *row;
}
