/* Captures and describes call sites with no recording in between. It is built as a libcuda.so.1, so that the real
 * cudart, which opens the driver in its first call, runs it too. */
#include "core/write/names.h"
#include "preload/sites/capture.h"
#include "sinks/labels/site_names.h"
#include "sinks/tables/rows_json.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static char entries[MIB];
static size_t entries_size;
static struct dictionary dictionary = {.bytes.items = entries};
static name_id sites[64];
static size_t site_count;
static __thread bool is_held;
static _Atomic bool is_holding, is_released;

name_id name_of_bytes(enum entry_kind kind, const void *bytes, size_t size)
{
    while (is_held && kind == ENTRY_SITE && !is_released) {
        is_holding = true;
        usleep(1000);
    }
    for (name_id id = 1; id < dictionary.offsets.count; id++) {
        const struct entry *known = dictionary_entry(&dictionary, id, kind);
        if (known && known->size == size && memcmp(known->bytes, bytes, size) == 0)
            return id;
    }
    struct entry *entry = (struct entry *)(entries + entries_size);
    *entry = (struct entry){.id = MAX(dictionary.offsets.count, 1), .size = size, .kind = kind};
    memcpy(entry->bytes, bytes, size);
    *array_at(&dictionary.offsets, entry->id) = entries_size + 1;
    entries_size += entry_stride(size);
    return entry->id;
}

EXPORT name_id probe_capture(void)
{
    errno = EINTR;
    name_id site = site_capture();
    if (errno != EINTR)
        abort();
    return site;
}

/* A capture that does not end until probe_release(). */
EXPORT void probe_capture_held(void)
{
    is_held = true;
    probe_capture();
}

EXPORT bool probe_is_holding(void)
{
    return is_holding;
}

EXPORT void probe_release(void)
{
    is_released = true;
}

EXPORT void probe_keep(void)
{
    sites[site_count++] = probe_capture();
}

/* The real cudart asks this once, in its first call. It unloads a driver so old, but the probe is nodelete. */
EXPORT int cuDriverGetVersion(int *version)
{
    probe_keep();
    *version = 0;
    return 0;
}

/* One line of JSON for each site that was kept. */
__attribute__((destructor)) static void print_sites(void)
{
    struct site_resolver *resolver = site_resolver_new(&dictionary);
    struct arena *arena = arena_new();
    for (size_t index = 0; index < site_count; index++) {
        struct map described = {0};
        const struct report_site *row = site_describe(resolver, sites[index], arena, &described);
        json_t *site = row ? row_to_json(report_site_type(), row) : NULL;
        map_free(&described);
        json_dumpf(site ? site : json_null(), stdout, JSON_ENCODE_ANY);
        putchar('\n');
        json_decref(site);
    }
    site_resolver_free(resolver);
    arena_free(arena);
}
