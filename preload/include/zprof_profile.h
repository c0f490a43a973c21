/* The PROFILE_* macros that users of VMD's ProfileHooks.h know, over zprof's C ABI. For C99, C++11 and CUDA.
 *
 * Like zprof.h, this needs no library to link and no CUDA header. With ZPROF_DISABLE defined, and in device code, the
 * macros leave no code and evaluate no argument. */
#ifndef ZPROF_PROFILE_H
#define ZPROF_PROFILE_H

#include "zprof.h"

/* A `cid` is one of these, or any other integer: the palette repeats. */
#define PROFILE_GREEN 0
#define PROFILE_ORANGE 1
#define PROFILE_BLUE 2
#define PROFILE_YELLOW 3
#define PROFILE_PURPLE 4
#define PROFILE_TEAL 5
#define PROFILE_RED 6
#define PROFILE_GRAY 7
#define PROFILE_WHITE 8

#if defined(ZPROF_DISABLE) || defined(__CUDA_ARCH__)

/* The arguments are still compiled, so that a variable kept only for profiling does not become unused. */
#define PROFILE_INITIALIZE() ZPROF_NOTHING
#define PROFILE_START() ZPROF_NOTHING
#define PROFILE_STOP() ZPROF_NOTHING
#define PROFILE_MAIN_THREAD() ZPROF_NOTHING
#define PROFILE_NAME_THREAD(name) ZPROF_UNEVALUATED(name)
#define PROFILE_MARK(name, cid) (ZPROF_UNEVALUATED(name), ZPROF_UNEVALUATED(cid))
#define PROFILE_PUSH_RANGE(name, cid) PROFILE_MARK(name, cid)
#define PROFILE_POP_RANGE() ZPROF_NOTHING
#define PROFILE_RANGE(name, cid) PROFILE_MARK(name, cid)
#define PROFILE_STREAM_SYNC_PRETTY(stream) ZPROF_UNEVALUATED(stream)

#define ZPROF_UNEVALUATED(argument) ZPROF_CAST(void, 0 && (argument))

#else

/* Optional. Looks for the library again, in case the program has loaded it itself (with RTLD_GLOBAL). */
#define PROFILE_INITIALIZE() ZPROF_CAST(void, zprof_api_find())
/* The capture window: zprof's with ZPROF_CAPTURE=api, and with the nvtx backend Nsight's too. */
#define PROFILE_START() zprof_profile_start()
#define PROFILE_STOP() zprof_profile_stop()
#define PROFILE_MAIN_THREAD() zprof_thread_name("Main thread")
#define PROFILE_NAME_THREAD(name) zprof_thread_name(name)
#define PROFILE_MARK(name, cid) zprof_mark_color(name, ZPROF_COLOR(cid))
#define PROFILE_PUSH_RANGE(name, cid) zprof_zone_begin_color(name, ZPROF_COLOR(cid))
#define PROFILE_POP_RANGE() zprof_zone_end()
/* A range to the end of the scope. */
#define PROFILE_RANGE(name, cid) ZPROF_RANGE_NUMBERED(name, cid, __COUNTER__)
/* Synchronises the stream only when ZPROF_SYNC is "pretty". */
#define PROFILE_STREAM_SYNC_PRETTY(stream) zprof_stream_sync_pretty(stream)

/* ---- The rest is how the above is done. ---- */

#define ZPROF_COLOR(cid) zprof_profile_color(ZPROF_CAST(unsigned, cid))
#define ZPROF_RANGE_NUMBERED(name, cid, number) ZPROF_RANGE_DECLARE(name, cid, number)
#define ZPROF_RANGE_DECLARE(name, cid, number)                                                             \
    const struct zprof_api *const zprof_scope_##number __attribute__((cleanup(zprof_scope_end), unused)) = \
        zprof_profile_scope_begin(name, ZPROF_COLOR(cid))

#ifdef __cplusplus
extern "C" {
#endif

ZPROF_FUNCTION uint32_t zprof_profile_color(unsigned cid)
{
    static const uint32_t palette[] = {0xff43a047, 0xfffb8c00, 0xff1e88e5, 0xfffdd835, 0xff8e24aa,
                                       0xff00897b, 0xffe53935, 0xff9e9e9e, 0xffffffff};
    return palette[cid % (sizeof palette / sizeof palette[0])];
}

ZPROF_FUNCTION const struct zprof_api *zprof_profile_scope_begin(const char *name, uint32_t argb)
{
    const struct zprof_api *api = zprof_api_get();
    if (!ZPROF_ENABLED(api))
        return ZPROF_NULL;
    api->zone_begin_color(name, argb);
    return api;
}

/* The program's own cudart; null without one. The library tells the driver too, but only once CUDA has started, and
 * PROFILE_START() often comes first. CUDA ignores the repeat. */
static int zprof_cuda_profiler_start(void) __attribute__((weakref("cudaProfilerStart")));
static int zprof_cuda_profiler_stop(void) __attribute__((weakref("cudaProfilerStop")));

ZPROF_FUNCTION int zprof_profile_should_call(int (*cuda_function)(void))
{
    const char *backend = cuda_function ? zprof_get_config("backend") : ZPROF_NULL;
    return backend && __builtin_strstr(backend, "nvtx");
}

ZPROF_FUNCTION void zprof_profile_start(void)
{
    if (zprof_profile_should_call(zprof_cuda_profiler_start))
        zprof_cuda_profiler_start();
    zprof_start();
}

ZPROF_FUNCTION void zprof_profile_stop(void)
{
    if (zprof_profile_should_call(zprof_cuda_profiler_stop)) {
        zprof_device_sync(-1); /* or Nsight would miss the work that is still queued */
        zprof_cuda_profiler_stop();
    }
    zprof_stop();
}

#ifdef __cplusplus
}
#endif
#endif

#endif
