/* Uses NVTX's payload and counter extensions, and registers strings. */
#include "test/double/programs/support.h"

#include <nvtx3/nvToolsExtCounters.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/wait.h>
#include <uchar.h>
#include <unistd.h>

#define TYPE(name) NVTX_PAYLOAD_ENTRY_TYPE_##name
#define FLAG(name) NVTX_PAYLOAD_ENTRY_FLAG_##name
#define ATTRIBUTE(name) NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_##name
#define FIELD(kind, label, ...)                      \
    {                                                \
        .type = (kind), .name = (label), __VA_ARGS__ \
    }
#define DATA(schema, value) &(nvtxPayloadData_t){schema, sizeof(value), &(value)}, 1

/* A size of 0 makes it dynamic. */
static uint64_t define(nvtxDomainHandle_t domain, uint64_t id, size_t size, size_t packing,
                       const nvtxPayloadSchemaEntry_t *fields)
{
    nvtxPayloadSchemaAttr_t schema = {
        .fieldMask = ATTRIBUTE(TYPE) | ATTRIBUTE(ENTRIES) | ATTRIBUTE(STATIC_SIZE) | ATTRIBUTE(ALIGNMENT) |
                     (id ? ATTRIBUTE(SCHEMA_ID) : 0),
        .type = size ? NVTX_PAYLOAD_SCHEMA_TYPE_STATIC : NVTX_PAYLOAD_SCHEMA_TYPE_DYNAMIC,
        .entries = fields,
        .numEntries = 999, /* not in the mask */
        .payloadStaticSize = size,
        .packAlign = packing,
        .schemaId = id,
    };
    return nvtxPayloadSchemaRegister(domain, &schema);
}

#define DEFINE(domain, id, size, packing, ...) \
    define(domain, id, size, packing, (nvtxPayloadSchemaEntry_t[]){__VA_ARGS__, {0}})
#define MESSAGE FIELD(TYPE(CSTRING), "name", .flags = FLAG(EVENT_MESSAGE))

static nvtxEventAttributes_t named(const char *name, const nvtxPayloadData_t *payloads, int count)
{
    return (nvtxEventAttributes_t){
        NVTX_VERSION,         NVTX_EVENT_ATTRIB_STRUCT_SIZE,           .payloadType = NVTX_PAYLOAD_TYPE_EXT,
        .reserved0 = count,   .payload.ullValue = (uintptr_t)payloads, .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = name};
}

static void mark(nvtxDomainHandle_t domain, const char *name, const nvtxPayloadData_t *payloads, int count)
{
    nvtxEventAttributes_t event = named(name, payloads, count);
    nvtxDomainMarkEx(domain, &event);
}

static void layouts(const char *unused)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    const nvtxPayloadEnum_t members[] = {{"sum", 0, 0}, {"max", -1, 0}};
    uint64_t operation = nvtxPayloadEnumRegister(
        domain,
        &(nvtxPayloadEnumAttr_t){NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
                                     NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE,
                                 .entries = members, .numEntries = 2, .sizeOfEnum = sizeof(int)});
    struct point {
        char tag;
        double x;
    };
    uint64_t point = DEFINE(domain, 0, sizeof(struct point), 0, FIELD(TYPE(INT8), "tag"), FIELD(TYPE(DOUBLE), "x"));
    struct {
        int8_t small;
        uint64_t large;
        uint16_t half;
        float real;
        int operation, hidden;
        char fixed[3];
        struct point points[2];
        const char16_t *wide;
        nvtxStringHandle_t handle;
    } all = {-3,
             UINT64_MAX,
             0xc100,
             0.5f,
             -1,
             7,
             {'a', 'b', 'c'},
             {{1, 1.5}, {2, 2.5}},
             u"é🚀",
             nvtxDomainRegisterStringA(domain, "registered")};
    uint64_t natural =
        DEFINE(domain, 0, sizeof all, 0, FIELD(TYPE(INT8), "small"), FIELD(TYPE(UINT64), "large"),
               FIELD(TYPE(FLOAT16), "half"), FIELD(TYPE(FLOAT), "real"), FIELD(operation, "operation"),
               FIELD(TYPE(INT), "hidden", .flags = FLAG(HIDE)), FIELD(TYPE(CSTRING), "fixed", .arrayOrUnionDetail = 3),
               FIELD(point, "points", .flags = FLAG(ARRAY_FIXED_SIZE), .arrayOrUnionDetail = 2),
               FIELD(TYPE(CSTRING_UTF16), "wide"), FIELD(TYPE(NVTX_REGISTERED_STRING_HANDLE), "handle"));
    mark(domain, "natural", DATA(natural, all));
    mark(domain, "short", &(nvtxPayloadData_t){natural, 12, &all}, 1);
    mark(NULL, "other domain", DATA(natural, all));

    struct __attribute__((packed)) {
        uint8_t count;
        int32_t values[2];
        char text[3];
        int16_t last;
    } packed = {2, {10, 20}, "hi", -9};
    uint64_t dynamic = DEFINE(
        domain, 0, 0, 1, FIELD(TYPE(UINT8), "count"), FIELD(TYPE(INT32), "values", .flags = FLAG(ARRAY_LENGTH_INDEX)),
        FIELD(TYPE(CSTRING), "text", .flags = FLAG(ARRAY_ZERO_TERMINATED)), FIELD(TYPE(INT16), NULL));
    mark(domain, "dynamic", DATA(dynamic, packed));

    int numbers[] = {1, 2, 3};
    uint64_t gapped = DEFINE(domain, NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, sizeof numbers, 0, FIELD(TYPE(INT), "first"),
                             FIELD(999, "unknown", .offset = 4), FIELD(TYPE(INT), "last", .offset = 8));
    nvtxPayloadData_t two[] = {{gapped, SIZE_MAX, numbers}, {TYPE(CSTRING), 5, "plain"}};
    mark(domain, "two", two, 2);
}

static void events(const char *unused)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    struct step {
        const char *name;
        int size;
    } outer = {"outer", 1}, range = {"range", 2}, instant = {"instant", 3};
    uint64_t schema = DEFINE(domain, 0, sizeof outer, 0, MESSAGE, FIELD(TYPE(INT), "size"));
    int code = 4;
    CHECK(!nvtxDomainIsEnabled(domain));
    CHECK(nvtxRangePushPayload(domain, DATA(schema, outer)));
    nvtxEventAttributes_t inner = named("inner", &(nvtxPayloadData_t){TYPE(INT), sizeof code, &code}, 1);
    CHECK(nvtxDomainRangePushEx(domain, &inner) != 1);
    nvtxRangeId_t id = nvtxRangeStartPayload(domain, DATA(schema, range));
    nvtxMarkPayload(domain, DATA(schema, instant));
    CHECK(nvtxRangePopPayload(domain, DATA(TYPE(INT), code)) != 1);
    CHECK(nvtxDomainRangePop(domain));
    nvtxRangeEndPayload(domain, id, NULL, 0);
    RANGE("after")
        continue;
}

static void counters(const char *unused)
{
    nvtxDomainHandle_t domain = nvtxDomainCreateA("solver");
    struct load {
        uint32_t jobs;
        float heat;
    } loads[] = {{1, 0.5f}, {2, 1.5f}, {3, 2.5f}};
    uint64_t schema = DEFINE(domain, 0, sizeof *loads, 0, FIELD(TYPE(UINT32), "jobs"), FIELD(TYPE(FLOAT), "heat"));
    uint64_t depth = nvtxCounterRegister(domain, &(nvtxCounterAttr_t){sizeof(nvtxCounterAttr_t), TYPE(INT64), "depth"});
    uint64_t load = nvtxCounterRegister(domain, &(nvtxCounterAttr_t){sizeof(nvtxCounterAttr_t), schema, "load",
                                                                     .counterId = NVTX_COUNTER_ID_STATIC_START});
    nvtxCounterSampleInt64(domain, depth, -7);
    nvtxCounterSampleFloat64(domain, depth, 2.5);
    nvtxCounterSample(domain, depth, &(int64_t){9}, sizeof(int64_t));
    nvtxCounterSampleNoValue(domain, depth, NVTX_COUNTER_SAMPLE_UNAVAILABLE);
    nvtxCounterSampleNoValue(domain, depth, NVTX_COUNTER_SAMPLE_ZERO);
    nvtxCounterSampleInt64(domain, depth + 99, 1);
    nvtxCounterSample(domain, load, loads, sizeof *loads);
    nvtxCounterBatchSubmit(domain, &(nvtxCounterBatch_t){load, loads + 1, 2 * sizeof *loads});
    nvtxCounterSampleNoValue(domain, load, NVTX_COUNTER_SAMPLE_ZERO);
}

static nvtxStringHandle_t register_long(const char *start, int number)
{
    char text[4096];
    snprintf(text, sizeof text, "%s %d %*s", start, number, 4000, "end");
    return nvtxDomainRegisterStringA(NULL, text);
}

static void mark_registered(nvtxStringHandle_t handle)
{
    nvtxMarkEx(&(nvtxEventAttributes_t){NVTX_VERSION, NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                        .messageType = NVTX_MESSAGE_TYPE_REGISTERED, .message.registered = handle});
}

/* 80 MB of strings that are never used, and four that are. */
static void strings(const char *unused)
{
    nvtxStringHandle_t first = register_long("first", 0), middle = NULL;
    for (int number = 0; number < 20000; number++) {
        register_long("unused", number);
        middle = number == 10000 ? register_long("middle", 0) : middle;
    }
    CHECK(register_long("first", 0) != first);
    mark_registered(first);
    mark_registered(middle);
    mark_registered(register_long("last", 0));
    mark_registered(nvtxDomainRegisterStringW(NULL, L"short é"));
    CHECK(system("grep VmHWM /proc/$PPID/status"));
}

static _Atomic int is_starting;

/* Makes NVTX's start outlast a fork, by standing in for the function with which it opens its tool. */
void *dlopen(const char *path, int flags)
{
    void *(*next)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    if (is_starting == 1) {
        for (is_starting = 2; is_starting == 2;)
            usleep(100);
    }
    return next(path, flags);
}

static void *use_nvtx(void *unused)
{
    nvtxMarkA("thread");
    return NULL;
}

static void fork_at_start(const char *unused)
{
    pthread_t thread;
    int status;
    is_starting = 1;
    pthread_create(&thread, NULL, use_nvtx, NULL);
    while (is_starting != 2)
        usleep(100);
    if (fork() == 0) {
        alarm(10);
        nvtxMarkA("child");
        _exit(0);
    }
    is_starting = 3;
    wait(&status);
    pthread_join(thread, NULL);
    CHECK(status);
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"layouts", layouts}, {"events", events},      {"counters", counters},
                                                {"strings", strings}, {"fork", fork_at_start}, {0}};
    return run_named_scenario(scenarios, argc, argv);
}
