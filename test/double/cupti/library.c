/* Attaching to the driver, injected faults, teardown, and the functions that only answer questions. */
#include "test/double/cupti/profiler.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const struct fake_bridge *bridge;
static pid_t owner;
static atomic_bool is_torn_down;
static const void *_Atomic refused_object, *_Atomic subscribed_object;

static void on_call(struct fake_call *call, CUpti_ApiCallbackSite site)
{
    callbacks_call(call, site);
    if (site == CUPTI_API_EXIT)
        records_call(call);
}

static void on_resource(CUpti_CallbackIdResource event, CUcontext context, CUstream stream)
{
    if (event == CUPTI_CBID_RESOURCE_CU_INIT_FINISHED && !fake_settings()->late_injection)
        records_devices();
    if (event == CUPTI_CBID_RESOURCE_CONTEXT_CREATED)
        records_context(context);
    callbacks_resource(event, context, stream);
}

static void on_work(const struct fake_work *work, size_t count)
{
    sampling_note_work(work, count);
    records_work(work, count);
}

static void tear_down(void)
{
    is_torn_down = true;
}

static void attach(void)
{
    static const struct fake_tool tool = {on_call, on_resource, on_work, records_memory, records_sync, callbacks_node};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    bridge = driver ? dlsym(driver, FAKE_BRIDGE_SYMBOL) : NULL;
    if (!bridge)
        return;
    owner = getpid();
    atexit(tear_down);
    bridge->attach(&tool);
}

bool library_is_forked(void)
{
    return owner != getpid();
}

bool library_is_torn_down(void)
{
    return is_torn_down;
}

static const void *object_of(const void *address)
{
    Dl_info info;
    return dladdr(address, &info) ? info.dli_fbase : NULL;
}

void library_note_subscriber(const void *callback)
{
    subscribed_object = object_of(callback);
}

bool library_is_guest(const void *address)
{
    return object_of(address) != subscribed_object;
}

/* As CUPTI finalises itself. */
void library_fail_fatally(void)
{
    callbacks_fatal_error(CUPTI_ERROR_OUT_OF_MEMORY, "the test double was asked to fail");
    tear_down();
}

void library_refuse(const void *caller)
{
    refused_object = object_of(caller);
}

/* FAKE_CUDA_FAIL is a list such as "cuptiSubscribe:15,cuptiActivityFlushAll:hang". */
static CUptiResult injected_fault(const char *function, bool needs_driver)
{
    for (const char *entry = fake_settings()->fail; entry && *entry;) {
        size_t length = strcspn(entry, ":,");
        if (entry[length] != ':')
            fake_abort("FAKE_CUDA_FAIL needs FUNCTION:CODE");
        const char *outcome = entry + length + 1;
        if ((*entry == '*' && needs_driver) || (strlen(function) == length && strncmp(entry, function, length) == 0)) {
            if (strncmp(outcome, "hang", strlen("hang")) == 0)
                fake_wait_until(INT64_MAX);
            if (strncmp(outcome, "crash", strlen("crash")) == 0)
                raise(SIGSEGV);
            return (CUptiResult)strtol(outcome, NULL, 10);
        }
        entry = outcome + strcspn(outcome, ",");
        entry += *entry == ',';
    }
    return CUPTI_SUCCESS;
}

CUptiResult library_enter(const char *function, const void *caller)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, attach);
    if (!bridge)
        return CUPTI_ERROR_UNKNOWN;
    if (caller && refused_object && object_of(caller) == refused_object)
        fake_abort("%s was called by a client whose subscription was refused", function);
    return injected_fault(function, true);
}

CUptiResult cuptiFinalize(void)
{
    fake_abort("cuptiFinalize races other threads and must not be called");
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
    CUPTI_RETURN_IF(injected_fault(__func__, false));
    *version = fake_settings()->cupti_version ?: FAKE_MAJOR >= 13 ? CUPTI_API_VERSION : 28;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char **text)
{
    static const char *const names[CUPTI_ERROR_UNKNOWN + 1] = {
#define RESULT(name) [name] = #name,
#include "result_names.h"
    };
    *text = (unsigned)result <= CUPTI_ERROR_UNKNOWN ? names[result] : NULL;
    return *text ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetErrorMessage(CUptiResult result, const char **text)
{
    return cuptiGetResultString(result, text);
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
    static const char *const names[CUPTI_CB_DOMAIN_SIZE][CBID_LIMIT] = {
#define CALLBACK(api, name) [CUPTI_CB_DOMAIN_##api##_API][CUPTI_##api##_TRACE_CBID_##name] = #name,
#include "callback_names.h"
    };
    *name = cbid < callback_count(domain) ? names[domain][cbid] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
    *timestamp = activity_timestamp(fake_now());
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *id)
{
    struct fake_place place;
    CUPTI_ENTER();
    if (bridge->context_place(context, &place))
        return CUPTI_ERROR_INVALID_CONTEXT;
    *id = place.context;
    return CUPTI_SUCCESS;
}

/* A node's handle is its id. */
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t *id)
{
    CUPTI_ENTER();
    *id = (uintptr_t)node;
    return node ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetDeviceId(CUcontext context, uint32_t *id)
{
    struct fake_place place;
    CUPTI_ENTER();
    if (bridge->context_place(context ? context : bridge->live_context(), &place))
        return CUPTI_ERROR_INVALID_DEVICE;
    *id = place.device;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamIdEx(CUcontext context, CUstream stream, uint8_t is_per_thread, uint32_t *id)
{
    struct fake_place place;
    CUPTI_ENTER();
    if (bridge->stream_place(context, !stream && is_per_thread ? CU_STREAM_PER_THREAD : stream, &place))
        return CUPTI_ERROR_INVALID_STREAM;
    *id = place.stream;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiGetStreamId(CUcontext context, CUstream stream, uint32_t *id)
{
    return cuptiGetStreamIdEx(context, stream, 0, id);
}
