#include "sinks/labels/site_names.h"

#include "core/meanings.h"
#include "core/read/describe.h"
#include "core/site_format.h"
#include "core/text.h"
#include "sinks/labels/site_places.h"

#include <inttypes.h>
#include <libiberty/demangle.h>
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
    char *plain = text_format("%.*s", (int)strcspn(symbol, ".@"), symbol);
    char *demangled = cplus_demangle_v3(plain, DMGL_ANSI);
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

static json_t *describe_place(const struct frame *frame)
{
    return memory_checked(json_pack("{s:s?, s:s?, s:o}", "function", frame->function, "file", frame->place.file, "line",
                                    frame->place.file ? json_integer(frame->place.line) : json_null()));
}

static json_t *describe_frame(const struct frame *frame)
{
    const struct recorded_module *module = frame->module;
    json_t *described = memory_checked(json_pack("{s:s, s:s?, s:o, s:b}", "module", module->path, "build_id",
                                                 module->build_id[0] ? module->build_id : NULL, "offset",
                                                 json_count(frame->offset), "inlined", frame->is_inlined));
    json_object_update_new(described, describe_place(frame));
    return described;
}

static json_t *describe_python_frame(struct dictionary *dictionary, struct site_frame frame)
{
    uint32_t line = (uint32_t)frame.offset;
    return memory_checked(json_pack("{s:s, s:s, s:o}", "function", dictionary_text(dictionary, frame.offset >> 32),
                                    "file", dictionary_text(dictionary, frame.module), "line",
                                    line ? json_integer(line) : json_null()));
}

static json_t *users_python_frame(const json_t *frames)
{
    size_t index;
    json_t *frame;
    json_array_foreach (frames, index, frame) {
        if (!name_means(json_string_value(json_object_get(frame, "file")), MEANS_PYTHON_LIBRARY))
            return frame;
    }
    return json_array_get(frames, 0);
}

/* A line of the user's own extension says more than the Python that called it. One of the framework's says less. */
static bool says_more_than_python(const struct frame *frame)
{
    const char *module = frame->module->path;
    return frame->place.file && !name_means(module, MEANS_PYTHON_LIBRARY) &&
           !name_means(basename(module), MEANS_FRAMEWORK);
}

static json_t *describe_chosen(const frame_list *frames, const json_t *python_frames)
{
    const struct frame *native = frames->count ? users_frame(frames) : NULL;
    json_t *place = users_python_frame(python_frames);
    char *text;
    if (native && (!place || says_more_than_python(native))) {
        text = short_text(native, frames);
        place = describe_place(native);
    } else {
        text = text_format("%s (%s:%lld)", json_string_value(json_object_get(place, "function")),
                           basename(json_string_value(json_object_get(place, "file"))),
                           json_integer_value(json_object_get(place, "line")));
        json_incref(place);
    }
    json_t *described = memory_checked(json_pack("{s:s}", "text", text));
    json_object_update_new(described, place);
    free(text);
    return described;
}

json_t *site_describe(struct site_resolver *resolver, name_id site)
{
    const struct entry *entry = dictionary_entry(resolver->dictionary, site, ENTRY_SITE);
    size_t count = entry ? MIN(entry->size / sizeof(struct site_frame), SITE_MAX_FRAMES + SITE_MAX_PYTHON_FRAMES) : 0;
    if (!count)
        return NULL;
    frame_list frames = {0};
    json_t *python_frames = memory_checked(json_array());
    for (size_t index = 0; index < count; index++) {
        struct site_frame recorded = ((const struct site_frame *)entry->bytes)[index];
        if (dictionary_entry(resolver->dictionary, recorded.module, ENTRY_TEXT))
            json_array_append_new(python_frames, describe_python_frame(resolver->dictionary, recorded));
        else
            add_frames(resolver, recorded, &frames);
    }

    json_t *described = describe_chosen(&frames, python_frames), *list = memory_checked(json_array());
    json_object_set_new(described, "frames", list);
    json_object_set_new(described, "python_frames", python_frames);
    array_each (frame, &frames) {
        json_array_append_new(list, describe_frame(frame));
        free(frame->function);
    }
    array_free(&frames);
    return described;
}
