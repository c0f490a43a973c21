#include "scripts/cli/sample/news.h"

static void for_each_module(const struct sighting *sighting, bool holds)
{
    const struct module *previous = NULL;
    for (size_t index = 0; index <= sighting->native_count; index++) {
        struct module *module = index < sighting->native_count ? sighting->native[index].module : sighting->interpreter;
        if (module != previous && holds)
            module_hold(module);
        else if (module != previous)
            module_release(module);
        previous = module;
    }
}

struct sighting *sighting_hold(struct sighting *sighting)
{
    for_each_module(sighting, true);
    return sighting;
}

struct sighting *sighting_strip(struct sighting *sighting)
{
    for_each_module(sighting, false);
    sighting->interpreter = NULL;
    sighting->native_count = sighting->python_count = 0;
    sighting->sample.flags |= SAMPLE_IS_LOST;
    return memory_checked(realloc(sighting, sighting_size(0, 0)));
}

void sighting_free(struct sighting *sighting)
{
    if (sighting)
        for_each_module(sighting, false);
    free(sighting);
}
