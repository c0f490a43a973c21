/* zprof's C ABI, for C99 and C++11.
 *
 * A program that includes this header needs no -lzprof: it finds the library if that was preloaded, and without it
 * every call does nothing. Any thread may call any function. Names are copied, so they may change after a call.
 * With ZPROF_DISABLE defined, ZPROF_ZONE leaves no code and the functions never look for the library. */
#ifndef ZPROF_H
#define ZPROF_H

#include <stddef.h>
#include <stdint.h>

#define ZPROF_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

#ifdef ZPROF_BUILDING_LIBRARY
#define ZPROF_FUNCTION __attribute__((visibility("default")))
#else
#define ZPROF_FUNCTION static inline __attribute__((unused))
#endif

typedef struct zprof_instance zprof_instance;

/* Instances are optional. The first binds the backend for the life of the process, as the first event otherwise
 * does. Destroying the last writes the outputs. NULL without the library, which zprof_instance_destroy accepts. */
ZPROF_FUNCTION zprof_instance *zprof_instance_create(void);
ZPROF_FUNCTION void zprof_instance_destroy(zprof_instance *instance);

/* A key is a variable's name in lower case without its prefix, such as "backend". The environment overrides what is
 * set here. Returns 0 or a negative errno: EINVAL for a bad key or value, EBUSY once the backend is bound, and ENOSYS
 * without the library. */
ZPROF_FUNCTION int zprof_set_config(const char *key, const char *value);
/* The value in effect, with paths resolved; NULL for an unknown key or without the library. */
ZPROF_FUNCTION const char *zprof_get_config(const char *key);

/* Zones nest on their thread. A call waits only when the thread's ring is full. An unmatched end is counted and
 * ignored. A root is a zone that is also a frame; inside another root it adds nothing to the report's paths. */
ZPROF_FUNCTION void zprof_zone_begin(const char *name);
ZPROF_FUNCTION void zprof_zone_begin_color(const char *name, uint32_t argb);
ZPROF_FUNCTION void zprof_root_begin(const char *name);
ZPROF_FUNCTION void zprof_zone_end(void);

/* Ranges need not nest, and may end on another thread. */
ZPROF_FUNCTION uint64_t zprof_range_begin(const char *name);
ZPROF_FUNCTION void zprof_range_end(uint64_t range);

ZPROF_FUNCTION void zprof_mark(const char *name);
ZPROF_FUNCTION void zprof_mark_color(const char *name, uint32_t argb);
ZPROF_FUNCTION void zprof_counter(const char *name, double value);
ZPROF_FUNCTION void zprof_thread_name(const char *name);
/* Labels the run, at any time: "description", "model_path", ... */
ZPROF_FUNCTION void zprof_set_metadata(const char *key, const char *value);

/* Open and close the capture window when ZPROF_CAPTURE is "api". */
ZPROF_FUNCTION void zprof_start(void);
ZPROF_FUNCTION void zprof_stop(void);
/* Writes the outputs as they stand. Returns 0 or a negative errno. */
ZPROF_FUNCTION int zprof_flush(void);

/* A range for another NVTX tool, such as Nsight Systems, whatever the backend. With the nvtx backend, which sends
 * every zone there, these do nothing. */
ZPROF_FUNCTION void zprof_nvtx_push(const char *name);
ZPROF_FUNCTION void zprof_nvtx_pop(void);

/* Synchronises a cudaStream_t when ZPROF_SYNC is "pretty", so that the zone around it covers its GPU work. */
ZPROF_FUNCTION void zprof_stream_sync_pretty(void *stream);
/* Waits for a device's work, or if `device` is negative for the current context's, whatever ZPROF_SYNC is. Like the
 * above, it does nothing before CUDA has started or while a stream is being captured. */
ZPROF_FUNCTION void zprof_device_sync(int device);

/* These return text that zprof_free releases, or NULL if it cannot be had. */
ZPROF_FUNCTION char *zprof_report_json(void);   /* the report so far */
ZPROF_FUNCTION char *zprof_report_table(void);  /* the same as a table */
ZPROF_FUNCTION char *zprof_devices_json(void);  /* the devices and their memory; it never starts CUDA */
ZPROF_FUNCTION char *zprof_counters_json(void); /* the keys that ZPROF_COUNTERS takes */
ZPROF_FUNCTION void zprof_free(char *text);
/* Starts the report's statistics afresh. The trace keeps everything. */
ZPROF_FUNCTION void zprof_reset_statistics(void);

/* ZPROF_ZONE("literal"); opens a zone to the end of the scope. It is the fastest form. */
#if defined(ZPROF_DISABLE) || defined(__CUDA_ARCH__)
#define ZPROF_ZONE(literal) ZPROF_CAST(void, sizeof("" literal))
#else
#define ZPROF_ZONE(literal) ZPROF_ZONE_NUMBERED(literal, __COUNTER__)
#endif

/* ---- The rest is how the above reaches the library. ---- */

struct zprof_site {
    const char *name;
    uint32_t id; /* the library's */
};

/* Fields are only ever added, at the end. */
struct zprof_api {
    uint32_t size;
    int enabled; /* whether events go anywhere */
    void (*site_begin)(struct zprof_site *);
    void (*zone_end)(void);
    zprof_instance *(*instance_create)(void);
    void (*instance_destroy)(zprof_instance *);
    int (*set_config)(const char *, const char *);
    const char *(*get_config)(const char *);
    void (*zone_begin)(const char *);
    void (*zone_begin_color)(const char *, uint32_t);
    void (*root_begin)(const char *);
    uint64_t (*range_begin)(const char *);
    void (*range_end)(uint64_t);
    void (*mark)(const char *);
    void (*mark_color)(const char *, uint32_t);
    void (*counter)(const char *, double);
    void (*thread_name)(const char *);
    void (*set_metadata)(const char *, const char *);
    void (*start)(void);
    void (*stop)(void);
    int (*flush)(void);
    void (*stream_sync_pretty)(void *);
    char *(*report_json)(void);
    char *(*report_table)(void);
    char *(*devices_json)(void);
    void (*free_text)(char *);
    void (*reset_statistics)(void);
    void (*device_sync)(int);
    void (*nvtx_push)(const char *);
    void (*nvtx_pop)(void);
    char *(*counters_json)(void);
};

#ifdef __cplusplus
}
#endif

#ifndef ZPROF_BUILDING_LIBRARY
#include <dlfcn.h>
#include <errno.h>

#ifdef __cplusplus
#define ZPROF_NULL nullptr
#define ZPROF_CAST(type, value) static_cast<type>(value)
extern "C" {
#else
#define ZPROF_NULL NULL
#define ZPROF_CAST(type, value) ((type)(value))
#endif

#ifdef ZPROF_DISABLE
ZPROF_FUNCTION const struct zprof_api *zprof_api_find(void)
{
    static struct zprof_api absent;
    return &absent;
}
#define zprof_api_get zprof_api_find
#else
/* One for each executable or shared library. A weak function would not do: it stays unbound in a non-PIE program. */
extern const struct zprof_api *zprof_api_in_use;
__attribute__((weak, visibility("hidden"))) const struct zprof_api *zprof_api_in_use;
extern struct zprof_api zprof_api_absent;
__attribute__((weak, visibility("hidden"))) struct zprof_api zprof_api_absent;

static __attribute__((cold, noinline, unused)) const struct zprof_api *zprof_api_find(void)
{
    int saved_errno = errno;
    const struct zprof_api *api = ZPROF_CAST(const struct zprof_api *, dlsym(ZPROF_NULL, "zprof_api_table"));
    if (!api) {
        dlerror(); /* the program must not find our failure there */
        api = &zprof_api_absent;
    }
    __atomic_store_n(&zprof_api_in_use, api, __ATOMIC_RELAXED);
    errno = saved_errno;
    return api;
}

ZPROF_FUNCTION const struct zprof_api *zprof_api_get(void)
{
    const struct zprof_api *api = __atomic_load_n(&zprof_api_in_use, __ATOMIC_RELAXED);
    return __builtin_expect(api != ZPROF_NULL, 1) ? api : zprof_api_find();
}

/* Before main, so that a first zone in a signal handler does not call dlsym. */
static __attribute__((constructor)) void zprof_api_find_early(void)
{
    zprof_api_get();
}
#endif

#define ZPROF_ENABLED(api) __atomic_load_n(&(api)->enabled, __ATOMIC_RELAXED)

/* These two look again, since the program may have loaded the library itself by now (with RTLD_GLOBAL). */
ZPROF_FUNCTION zprof_instance *zprof_instance_create(void)
{
    const struct zprof_api *api = zprof_api_find();
    return api->size ? api->instance_create() : ZPROF_NULL;
}

ZPROF_FUNCTION int zprof_set_config(const char *key, const char *value)
{
    const struct zprof_api *api = zprof_api_find();
    return api->size ? api->set_config(key, value) : -ENOSYS;
}

/* Calls the library if `condition` holds for it, and otherwise gives `absent`. */
#define ZPROF_CALL(condition, function, arguments, absent)                                         \
    __extension__({                                                                                \
        const struct zprof_api *api = zprof_api_get();                                             \
        (condition) ? api->function arguments : (absent); /* NOLINT(bugprone-macro-parentheses) */ \
    })
#define ZPROF_IF_LOADED(function, arguments, absent) ZPROF_CALL(api->size, function, arguments, absent)
#define ZPROF_IF_ENABLED(function, arguments, absent) ZPROF_CALL(ZPROF_ENABLED(api), function, arguments, absent)
#define ZPROF_NOTHING ZPROF_CAST(void, 0)

// clang-format off
ZPROF_FUNCTION void zprof_instance_destroy(zprof_instance *instance)
    { ZPROF_IF_LOADED(instance_destroy, (instance), ZPROF_NOTHING); }
ZPROF_FUNCTION const char *zprof_get_config(const char *key) { return ZPROF_IF_LOADED(get_config, (key), ZPROF_NULL); }
ZPROF_FUNCTION void zprof_zone_begin(const char *name) { ZPROF_IF_ENABLED(zone_begin, (name), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_zone_begin_color(const char *name, uint32_t argb)
    { ZPROF_IF_ENABLED(zone_begin_color, (name, argb), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_root_begin(const char *name) { ZPROF_IF_ENABLED(root_begin, (name), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_zone_end(void) { ZPROF_IF_ENABLED(zone_end, (), ZPROF_NOTHING); }
ZPROF_FUNCTION uint64_t zprof_range_begin(const char *name) { return ZPROF_IF_ENABLED(range_begin, (name), 0); }
ZPROF_FUNCTION void zprof_range_end(uint64_t range) { ZPROF_IF_ENABLED(range_end, (range), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_mark(const char *name) { ZPROF_IF_ENABLED(mark, (name), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_mark_color(const char *name, uint32_t argb)
    { ZPROF_IF_ENABLED(mark_color, (name, argb), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_counter(const char *name, double value)
    { ZPROF_IF_ENABLED(counter, (name, value), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_thread_name(const char *name) { ZPROF_IF_LOADED(thread_name, (name), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_set_metadata(const char *key, const char *value)
    { ZPROF_IF_LOADED(set_metadata, (key, value), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_start(void) { ZPROF_IF_ENABLED(start, (), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_stop(void) { ZPROF_IF_ENABLED(stop, (), ZPROF_NOTHING); }
ZPROF_FUNCTION int zprof_flush(void) { return ZPROF_IF_LOADED(flush, (), 0); }
ZPROF_FUNCTION void zprof_stream_sync_pretty(void *stream)
    { ZPROF_IF_ENABLED(stream_sync_pretty, (stream), ZPROF_NOTHING); }
ZPROF_FUNCTION char *zprof_report_json(void) { return ZPROF_IF_LOADED(report_json, (), ZPROF_NULL); }
ZPROF_FUNCTION char *zprof_report_table(void) { return ZPROF_IF_LOADED(report_table, (), ZPROF_NULL); }
ZPROF_FUNCTION char *zprof_devices_json(void) { return ZPROF_IF_LOADED(devices_json, (), ZPROF_NULL); }
ZPROF_FUNCTION char *zprof_counters_json(void) /* an older library's table ends before it */
    { return ZPROF_CALL(api->size > offsetof(struct zprof_api, counters_json), counters_json, (), ZPROF_NULL); }
ZPROF_FUNCTION void zprof_free(char *text) { ZPROF_IF_LOADED(free_text, (text), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_reset_statistics(void) { ZPROF_IF_ENABLED(reset_statistics, (), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_device_sync(int device) { ZPROF_IF_LOADED(device_sync, (device), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_nvtx_push(const char *name) { ZPROF_IF_LOADED(nvtx_push, (name), ZPROF_NOTHING); }
ZPROF_FUNCTION void zprof_nvtx_pop(void) { ZPROF_IF_LOADED(nvtx_pop, (), ZPROF_NOTHING); }
// clang-format on

/* A scope ends its zone only if it began one, whatever was configured in between. */
ZPROF_FUNCTION const struct zprof_api *zprof_scope_begin(struct zprof_site *site)
{
    const struct zprof_api *api = zprof_api_get();
    if (!ZPROF_ENABLED(api))
        return ZPROF_NULL;
    api->site_begin(site);
    return api;
}

ZPROF_FUNCTION void zprof_scope_end(const struct zprof_api *const *scope)
{
    if (*scope)
        (*scope)->zone_end();
}

#define ZPROF_ZONE_NUMBERED(literal, number) ZPROF_ZONE_DECLARE(literal, number)
#define ZPROF_ZONE_DECLARE(literal, number)                                                                \
    static struct zprof_site zprof_site_##number = {"" literal, 0};                                        \
    const struct zprof_api *const zprof_scope_##number __attribute__((cleanup(zprof_scope_end), unused)) = \
        zprof_scope_begin(&zprof_site_##number)

#ifdef __cplusplus
}
#endif
#endif

#endif
