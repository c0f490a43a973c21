/* Start-up and injection, the rules on who may call CUDA, correlation ids, and the counters that tests read. */
#include "test/double/driver/driver.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct fake_tool *_Atomic tool;
static atomic_bool has_started, is_forked_child;
static atomic_uint_least64_t counters[COUNTER_COUNT];
static _Thread_local struct fake_call *innermost_call;
static _Thread_local enum fake_scope thread_scope;

const struct fake_tool *tool_attached(void)
{
    return tool;
}

const struct fake_call *call_current(void)
{
    return innermost_call;
}

void counter_add(enum fake_counter counter)
{
    counters[counter]++;
}

static enum fake_scope scope_current(void)
{
    return thread_scope;
}

static enum fake_scope scope_swap(enum fake_scope scope)
{
    enum fake_scope previous = thread_scope;
    thread_scope = scope;
    return previous;
}

static void inject(void)
{
    const char *path = getenv("CUDA_INJECTION64_PATH");
    void *library = path && *path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
    int (*initialize)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (!initialize)
        return;
    counter_add(COUNT_INJECTIONS);
    enum fake_scope previous = scope_swap(SCOPE_INJECTION);
    if (initialize() != 1)
        fake_abort("InitializeInjection must return 1");
    scope_swap(previous);
}

static void mark_forked_child(void)
{
    is_forked_child = true;
}

/* Returns whether this call was the one that started CUDA. */
static bool start_cuda(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (has_started)
        return false;
    pthread_mutex_lock(&lock);
    bool is_first = !has_started;
    if (is_first) {
        pthread_atfork(NULL, NULL, mark_forked_child);
        inject();
        if (tool)
            tool->resource(CUPTI_CBID_RESOURCE_CU_INIT_FINISHED, NULL, NULL);
        has_started = true;
    }
    pthread_mutex_unlock(&lock);
    return is_first;
}

static void check_scope(const struct fake_call *call)
{
    static const char *const places[] = {
        [SCOPE_INJECTION] = "InitializeInjection",
        [SCOPE_API_CALLBACK] = "an API callback",
        [SCOPE_RESOURCE_CALLBACK] = "a resource callback",
        [SCOPE_BUFFER_CALLBACK] = "a buffer callback",
    };
    if (thread_scope == SCOPE_PROGRAM)
        return;
    bool is_allowed_sync = strstr(call->name, "Synchronize") && !strstr(call->name, "Event");
    if (thread_scope != SCOPE_API_CALLBACK || !is_allowed_sync)
        fake_abort("%s was called inside %s", call->name, places[thread_scope]);
}

static uint32_t next_correlation(void)
{
    static atomic_uint_least32_t issued;
    uint32_t id = 0;
    while (id == 0)
        id = (uint32_t)fake_settings()->first_correlation + issued++;
    return id;
}

static void report_call(struct fake_call *call, CUpti_ApiCallbackSite site)
{
    if (tool && thread_scope == SCOPE_PROGRAM && !is_forked_child)
        tool->call(call, site);
}

CUresult call_begin(struct fake_call *call)
{
    const struct fake_settings *settings = fake_settings();
    check_scope(call);
    call->outer = innermost_call;
    innermost_call = call;
    if (is_forked_child)
        return CUDA_ERROR_NOT_INITIALIZED;

    bool started_cuda = call->starts_cuda && start_cuda();
    call->correlation = call->outer && !settings->distinct_ids ? call->outer->correlation : next_correlation();
    call->start = fake_now();
    memset(&call->tool_data, FAKE_POISON, sizeof call->tool_data);
    memset(&call->result, FAKE_POISON, sizeof call->result);
    if (!started_cuda || !settings->omit_first_enter)
        report_call(call, CUPTI_API_ENTER);

    if (call->starts_cuda)
        return settings->devices ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
    bool needs_init =
        call->domain == CUPTI_CB_DOMAIN_DRIVER_API && call->cbid != CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion;
    return has_started || !needs_init ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

void call_end(struct fake_call *call, int result)
{
    call->result = result;
    report_call(call, CUPTI_API_EXIT);
    innermost_call = call->outer;
}

__attribute__((destructor)) static void write_counters(void)
{
    static const char *const names[COUNTER_COUNT] = {
        [COUNT_INJECTIONS] = "injections",
        [COUNT_KERNELS] = "kernels",
        [COUNT_COPIES] = "copies",
        [COUNT_MEMSETS] = "memsets",
        [COUNT_CONTEXT_SYNCS] = "context_syncs",
        [COUNT_STREAM_SYNCS] = "stream_syncs",
        [COUNT_EVENT_SYNCS] = "event_syncs",
        [COUNT_RUINED_CAPTURES] = "ruined_captures",
        [COUNT_FLUSHES] = "flushes",
        [COUNT_FORCED_FLUSHES] = "forced_flushes",
        [COUNT_PROFILER_STARTS] = "profiler_starts",
        [COUNT_PROFILER_STOPS] = "profiler_stops",
    };
    const char *path = fake_settings()->stats;
    if (!path || !has_started || is_forked_child)
        return;
    FILE *file = fopen(path, "w");
    if (!file)
        fake_abort("cannot write %s", path);
    for (int i = 0; i < COUNTER_COUNT; i++)
        fprintf(file, "%s\"%s\": %llu", i ? ", " : "{", names[i], (unsigned long long)counters[i]);
    fputs("}\n", file);
    fclose(file);
}

static void tool_attach(const struct fake_tool *new_tool)
{
    if (tool && tool != new_tool)
        fake_abort("a second copy of CUPTI was initialised");
    tool = new_tool;
}

static bool cuda_has_started(void)
{
    return has_started;
}

const struct fake_bridge fake_cuda_bridge = {
    .call_begin = call_begin,
    .call_end = call_end,
    .attach = tool_attach,
    .scope = scope_current,
    .swap_scope = scope_swap,
    .count = counter_add,
    .has_started = cuda_has_started,
    .live_context = context_live,
    .context_place = context_place,
    .stream_place = stream_place,
};
