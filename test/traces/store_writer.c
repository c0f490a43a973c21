/* Writes COUNT recordings at once through core/format/store.h, each with ZONES zones in a second on each of two
 * threads, prints the first segment wanted, and closes them when its input ends. Usage: store_writer COUNT ZONES
 * MAX_BYTES */
#include "core/format/store.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    static struct store *stores[1000];
    if (argc != 4)
        return 2;
    long count = strtol(argv[1], NULL, 10), zones = strtol(argv[2], NULL, 10);
    clock_init();
    clock_sleep(5 * NS_PER_MS);
    int64_t begin_ns = clock_ns(CLOCK_MONOTONIC) - 2 * NS_PER_SECOND, step_ns = NS_PER_SECOND / zones;
    for (long index = 0; index < count; index++) {
        char path[32];
        int error;
        snprintf(path, sizeof path, "%ld.zprof", index);
        struct store_options options = {index + 1, 0, begin_ns, strtoull(argv[3], NULL, 10)};
        struct store *store = stores[index] = store_create(path, &options, &error);
        if (!store || store_create(path, &options, &error))
            return 1;
        for (long zone = 0; zone < 2 * zones; zone++) {
            struct store_stream *stream = store_stream(store, 1 + zone % 2);
            int64_t ns = begin_ns + 1000 + zone / 2 * step_ns;
            store_begin_zone(stream, store_tick(store, ns), name_table_text(store_names(store), "work"));
            store_end_zone(stream, store_tick(store, ns + step_ns / 2));
        }
        if (store_flush(store))
            return 1;
    }
    printf("%u\n", store_first_wanted(stores[0]));
    fflush(stdout);
    getchar();
    for (long index = 0; index < count; index++)
        store_close(stores[index], clock_ns(CLOCK_MONOTONIC));
    return 0;
}
