#include "core/stacks/warp.h"

#include "core/meanings.h"

#define MOST_KERNELS 100000
#define CTYPES_STACK_BYTES (2 * KIB)

void warp_note_kernel(struct map *kernels, const struct python_reader *reader, const struct python_stack *stack)
{
    enum { KERNEL, HOOKS }; /* the caller's arguments */
    struct python_objects *objects = reader->objects;
    const struct python *python = objects->python;
    const struct function *caller = stack->count ? stack->calls[0].function : NULL;
    if (!caller || !name_means(caller->name, MEANS_WARP_LAUNCH) || !name_means(caller->file, MEANS_WARP))
        return;
    uint64_t kernel = python_frame_local(python, stack->frames[0].address, KERNEL);
    uint64_t hooks = python_frame_local(python, stack->frames[0].address, HOOKS);
    struct python_frame frame = {python_function_code(python, python_attribute(objects, kernel, "func")), .offset = -1};
    struct call call;
    if (!frame.code || kernels->count >= MOST_KERNELS ||
        !python_names_describe(reader->names, python, reader->functions, &frame, CODE_HAS_MOVED, reader->now_ns, &call))
        return;
    const uint64_t entries[] = {python_attribute(objects, hooks, "forward"),
                                python_attribute(objects, hooks, "backward")};
    for (size_t index = 0; index < COUNT_OF(entries); index++) {
        if (entries[index])
            *(const struct function **)map_add(kernels, entries[index], sizeof(void *)) = call.function;
    }
}

const struct function *warp_find_kernel(const struct map *kernels, const struct native_stack *native,
                                        const struct stack_memory *copy)
{
    size_t outermost = native->count;
    while (kernels->count && outermost && native->frames[outermost - 1].module)
        outermost--;
    if (!kernels->count || !outermost || outermost == native->count || !copy)
        return NULL;
    uint64_t start = native->registers[outermost].sp, word;
    for (uint64_t at = start; at < start + CTYPES_STACK_BYTES && stack_read(copy, at, &word); at += sizeof word) {
        const struct function **kernel = map_find(kernels, word);
        if (kernel)
            return *kernel;
    }
    return NULL;
}
