#include "core/sample/batch.h"

#include <string.h>

static void for_each_module(const struct raw_sample *raw, bool holds)
{
    const struct module *previous = NULL;
    for (size_t index = 0; index <= raw->native_count; index++) {
        struct module *module = index < raw->native_count ? raw->native[index].module : raw->interpreter;
        if (module != previous && holds)
            module_hold(module);
        else if (module != previous)
            module_release(module);
        previous = module;
    }
}

struct raw_sample *raw_sample_hold(struct raw_sample *raw)
{
    for_each_module(raw, true);
    return raw;
}

void raw_sample_release(const struct raw_sample *raw)
{
    for_each_module(raw, false);
}

struct raw_sample *raw_sample_copy(const struct raw_sample *raw)
{
    size_t size = raw_sample_size(raw->native_count, raw->python_count);
    return raw_sample_hold(memcpy(memory_checked(malloc(size)), raw, size));
}

struct raw_sample *raw_sample_strip(struct raw_sample *raw)
{
    raw_sample_release(raw);
    raw->interpreter = NULL;
    raw->native_count = raw->python_count = 0;
    raw->sample.flags |= SAMPLE_IS_LOST;
    return memory_checked(realloc(raw, raw_sample_size(0, 0)));
}

void raw_sample_free(struct raw_sample *raw)
{
    if (raw)
        raw_sample_release(raw);
    free(raw);
}
