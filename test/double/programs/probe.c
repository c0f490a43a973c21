/* A small CUPTI client, injected by tests, that prints what it is told as lines of JSON.
 *   PROBE_CUPTI   the library to use
 *   PROBE_JUDGE   a second CUPTI, whose cuptiActivityGetNextRecord also walks each buffer
 *   PROBE_ACTION  one thing to do differently, usually wrongly */
#include <cupti.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BUFFER_BYTES (1 << 20)
#define CALL(library, function, ...) ((__typeof__(function) *)dlsym(library, #function))(__VA_ARGS__)
#define CUPTI(function, ...) CALL(cupti, function, __VA_ARGS__)
#define SHOW(function, ...) \
    printf("{\"is\": \"result\", \"of\": \"" #function "\", \"code\": %d}\n", CUPTI(function, __VA_ARGS__))

static void *cupti, *judge, *driver;
static pid_t owner;
static const CUpti_CallbackData *kept_data;
static const char *kept_symbol;

static bool action_is(const char *name)
{
    const char *action = getenv("PROBE_ACTION");
    return action && strcmp(action, name) == 0;
}

static uint64_t real_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static void query_driver(void)
{
    CUcontext context;
    CALL(driver, cuCtxGetCurrent, &context);
}

static void *synchronize_context(void *context)
{
    if (context)
        CALL(driver, cuCtxSetCurrent, context);
    CALL(driver, cuCtxSynchronize);
    return NULL;
}

static const char *symbol_of(const CUpti_CallbackData *data)
{
    return strstr(data->functionName, "LaunchKernel") && data->symbolName ? data->symbolName : "";
}

static void misbehave_in_call(const CUpti_CallbackData *data)
{
    bool is_launch = *symbol_of(data) && data->callbackSite == CUPTI_API_EXIT;
    if (action_is("query-in-callback"))
        query_driver();
    if (is_launch && action_is("sync-in-callback"))
        synchronize_context(NULL);
    if (is_launch && action_is("sync-on-other-thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, synchronize_context, data->context);
        pthread_join(thread, NULL);
    }
    if (is_launch && action_is("keep-data")) {
        kept_data = data;
        kept_symbol = data->symbolName;
    }
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId cbid, const void *argument)
{
    if (domain == CUPTI_CB_DOMAIN_RESOURCE && action_is("flush-in-resource"))
        CUPTI(cuptiActivityFlushAll, 0);
    if (domain != CUPTI_CB_DOMAIN_RUNTIME_API && domain != CUPTI_CB_DOMAIN_DRIVER_API)
        return;
    const CUpti_CallbackData *data = argument;
    const char *id_name = NULL;
    CUPTI(cuptiGetCallbackName, domain, cbid, &id_name);
    bool is_exit = data->callbackSite == CUPTI_API_EXIT;
    printf("{\"is\": \"%s\", \"name\": \"%s\", \"cbid\": %u, \"id_name\": \"%s\", \"id\": %u, \"symbol\": \"%s\", "
           "\"result\": %d, \"time\": %" PRIu64 "}\n",
           is_exit ? "exit" : "enter", data->functionName, cbid, id_name ?: "", data->correlationId, symbol_of(data),
           data->functionReturnValue ? *(int *)data->functionReturnValue : 0, real_time());
    misbehave_in_call(data);
}

static void on_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
    static _Alignas(8) uint8_t only_buffer[BUFFER_BYTES];
    if (action_is("same-buffer"))
        *buffer = only_buffer;
    else if (action_is("misaligned"))
        *buffer = only_buffer + 4;
    else if (action_is("dirty-buffer"))
        *buffer = memset(only_buffer, 1, BUFFER_BYTES);
    else if (!action_is("no-buffer"))
        *buffer = action_is("decline") ? NULL : malloc(BUFFER_BYTES);
    if (!action_is("no-size"))
        *size = BUFFER_BYTES;
    if (!action_is("no-limit"))
        *max_records = 0;
    printf("{\"is\": \"request\", \"thread\": %d}\n", gettid());
}

#define PRINT_WORK(label, work, format, ...)                                                                        \
    printf("{\"is\": \"" label "\", \"start\": %" PRIu64 ", \"end\": %" PRIu64 ", \"id\": %u, \"graph\": %u, "      \
           "\"place\": [%u, %u, %u], " format "}\n",                                                                \
           (work)->start, (work)->end, (work)->correlationId, (work)->graphId, (work)->deviceId, (work)->contextId, \
           (work)->streamId, __VA_ARGS__)
#define PRINT_COPY(label, copy)                                                                                 \
    PRINT_WORK(label, copy, "\"bytes\": %" PRIu64 ", \"kinds\": [%d, %d, %d]", (copy)->bytes, (copy)->copyKind, \
               (copy)->srcKind, (copy)->dstKind)

static void print_record(const void *record)
{
    const CUpti_ActivityKernel9 *kernel = record;
    const CUpti_ActivityMemset4 *set = record;
    const CUpti_ActivityMemory4 *memory = record;
    const CUpti_ActivityDevice5 *device = record;
    switch (((const CUpti_Activity *)record)->kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
        PRINT_WORK("kernel", kernel, "\"name\": \"%s\", \"name_address\": \"%p\", \"number\": %" PRId64,
                   kernel->name ?: "", (const void *)kernel->name, kernel->gridId);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY:
        PRINT_COPY("copy", (const CUpti_ActivityMemcpy6 *)record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
        PRINT_COPY("peer", (const CUpti_ActivityMemcpyPtoP4 *)record);
        break;
    case CUPTI_ACTIVITY_KIND_MEMSET:
        PRINT_WORK("memset", set, "\"bytes\": %" PRIu64, set->bytes);
        break;
    case CUPTI_ACTIVITY_KIND_MEMORY2:
        printf("{\"is\": \"memory\", \"time\": %" PRIu64 ", \"change\": %s%" PRIu64 ", \"kind\": %d, \"device\": %u}\n",
               memory->timestamp,
               memory->memoryOperationType == CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_RELEASE ? "-" : "", memory->bytes,
               memory->memoryKind, memory->deviceId);
        break;
    case CUPTI_ACTIVITY_KIND_DEVICE:
        printf("{\"is\": \"device\", \"id\": %u, \"name\": \"%s\"}\n", device->id, device->name);
        free((void *)device->name);
        break;
    default:
        printf("{\"is\": \"other\", \"kind\": %d}\n", ((const CUpti_Activity *)record)->kind);
    }
}

static void walk(void *library, const char *label, uint8_t *buffer, size_t valid_bytes)
{
    CUpti_Activity *record = NULL;
    CUptiResult result;
    flockfile(stdout);
    printf("{\"is\": \"%s\", \"on_main\": %d, \"records\": [", label, gettid() == owner);
    for (int count = 0; !(result = CALL(library, cuptiActivityGetNextRecord, buffer, valid_bytes, &record)); count++)
        printf("%s[%d, %td]", count ? ", " : "", record->kind, (uint8_t *)record - buffer);
    printf("], \"end\": %d}\n", result);
    funlockfile(stdout);
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_bytes)
{
    if (action_is("flush-in-completion"))
        CUPTI(cuptiActivityFlushAll, 0);
    if (action_is("query-in-completion"))
        query_driver();
    walk(cupti, "buffer", buffer, valid_bytes);
    if (judge)
        walk(judge, "judged", buffer, valid_bytes);
    for (CUpti_Activity *record = NULL; !CUPTI(cuptiActivityGetNextRecord, buffer, valid_bytes, &record);)
        print_record(record);
    free(buffer);
}

static void flush_late(void)
{
    CUPTI(cuptiActivityFlushAll, 0);
}

static void finish(void)
{
    if (getpid() != owner && !action_is("flush-in-child"))
        return;
    if (action_is("period"))
        usleep(300000);
    puts("{\"is\": \"flush\", \"forced\": 0}");
    CUPTI(cuptiActivityFlushAll, 0);
    puts("{\"is\": \"flush\", \"forced\": 1}");
    CUPTI(cuptiActivityFlushAll, CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    for (int i = 0; i < 2; i++) {
        size_t dropped = 0;
        CUPTI(cuptiActivityGetNumDroppedRecords, NULL, 0, &dropped);
        printf("{\"is\": \"dropped\", \"count\": %zu}\n", dropped);
    }
    if (kept_data)
        printf("{\"is\": \"kept\", \"id\": %u, \"symbol\": %u}\n", kept_data->correlationId, (uint8_t)*kept_symbol);
}

static void set_flag(CUpti_ActivityAttribute attribute)
{
    uint8_t value = 1;
    size_t size = sizeof value;
    SHOW(cuptiActivitySetAttribute, attribute, &size, &value);
}

static void enable_activities(void)
{
    static const CUpti_ActivityKind kinds[] = {
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
        CUPTI_ACTIVITY_KIND_MEMCPY2,           CUPTI_ACTIVITY_KIND_MEMSET,
        CUPTI_ACTIVITY_KIND_MEMORY2,           CUPTI_ACTIVITY_KIND_DEVICE,
    };
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        SHOW(cuptiActivityEnable, kinds[i]);
    if (action_is("more-kinds")) {
        SHOW(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_RUNTIME);
        SHOW(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_DRIVER);
        SHOW(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONTEXT);
        SHOW(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION);
        SHOW(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
    }
}

static void misbehave_after_enabling(void)
{
    if (action_is("query-in-injection"))
        query_driver();
    if (action_is("serial-kernels"))
        SHOW(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_KERNEL);
    if (action_is("timestamp-callback"))
        SHOW(cuptiActivityRegisterTimestampCallback, real_time);
    if (action_is("finalize"))
        SHOW(cuptiFinalize);
    if (action_is("late-attribute"))
        set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
    if (action_is("late-thread-id"))
        SHOW(cuptiSetThreadIdType, CUPTI_ACTIVITY_THREAD_ID_TYPE_SYSTEM);
    if (action_is("late-callbacks"))
        SHOW(cuptiActivityRegisterCallbacks, on_request, on_complete);
}

int InitializeInjection(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    owner = getpid();
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    cupti = dlopen(getenv("PROBE_CUPTI"), RTLD_NOW);
    judge = getenv("PROBE_JUDGE") ? dlopen(getenv("PROBE_JUDGE"), RTLD_NOW) : NULL;
    if (action_is("flush-after-teardown"))
        atexit(flush_late);

    uint32_t version = 0;
    CUPTI(cuptiGetVersion, &version);
    printf("{\"is\": \"version\", \"number\": %u}\n", version);
    CUpti_SubscriberHandle subscriber = NULL, second;
    SHOW(cuptiSubscribe, &subscriber, on_callback, NULL);
    if (action_is("subscribe-twice"))
        SHOW(cuptiSubscribe, &second, on_callback, NULL);
    if (!subscriber && !action_is("ignore-refusal"))
        return 1;
    SHOW(cuptiActivityFlushAll, 0);
    if (action_is("dirty-buffer"))
        set_flag(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER);
    SHOW(cuptiActivityRegisterCallbacks, on_request, on_complete);
    if (action_is("period"))
        SHOW(cuptiActivityFlushPeriod, 10);
    enable_activities();
    SHOW(cuptiEnableAllDomains, 1, subscriber);
    misbehave_after_enabling();
    atexit(finish);
    return action_is("return-zero") ? 0 : 1;
}
