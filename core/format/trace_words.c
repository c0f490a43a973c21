#include "core/format/trace_words.h"

#include <string.h>

static const struct zone_source sources[] = {
    {CATEGORY_OPERATOR, true, "cpu_op"},
    {CATEGORY_PYTHON_CALL, true, "python_function"},
    {CATEGORY_RECORD_FUNCTION, false, "record_function"},
    {CATEGORY_MPI, false, "mpi"},
    {CATEGORY_COLLECTOR, false, "gc"},
    {CATEGORY_KOKKOS, false, "kokkos"},
};

const struct zone_source *zone_source_of(uint32_t category)
{
    for (size_t index = 0; index < COUNT_OF(sources); index++) {
        if (sources[index].category == category)
            return &sources[index];
    }
    return NULL;
}

const struct zone_source *zone_source_named(const char *name)
{
    for (size_t index = 0; index < COUNT_OF(sources); index++) {
        if (strcmp(sources[index].name, name) == 0)
            return &sources[index];
    }
    return NULL;
}

const char *renamed_argument_key(const char *key)
{
    /* HolisticTraceAnalysis takes an event with "stream" or "correlation" for GPU work or its launch, and
     * "step_num" makes a frame in XLA's. */
    static const char keys[][28] = {
        RENAMED_KEY_PREFIX "domain",  RENAMED_KEY_PREFIX "color",       RENAMED_KEY_PREFIX "category",
        RENAMED_KEY_PREFIX "source",  RENAMED_KEY_PREFIX "payload",     RENAMED_KEY_PREFIX "root",
        RENAMED_KEY_PREFIX "clipped", RENAMED_KEY_PREFIX "unfinished",  RENAMED_KEY_PREFIX "crosses on thread",
        RENAMED_KEY_PREFIX "stream",  RENAMED_KEY_PREFIX "correlation", RENAMED_KEY_PREFIX "step_num",
    };
    for (size_t index = 0; index < COUNT_OF(keys); index++) {
        const char *plain = keys[index] + strlen(RENAMED_KEY_PREFIX);
        if (*plain == *key && strcmp(plain, key) == 0)
            return keys[index];
    }
    return NULL;
}
