/* zprof as an NVTX tool: the core modules. */
#include "core/containers.h"
#include "core/write/names.h"
#include "core/write/recorder.h"
#include "preload/cuda/gpu.h"
#include "preload/nvtx/extensions.h"
#include "preload/nvtx/names.h"
#include "preload/nvtx/start.h"
#include "preload/nvtx/text.h"
#include "preload/process/mode.h"

/* Out of line, to keep its buffer off the stack of the common calls. */
__attribute__((noinline)) static name_id name_of_wide(const wchar_t *wide)
{
    struct narrowed buffer;
    return name_of_text(narrow(wide, &buffer));
}

static name_id name_of_message(const nvtxEventAttributes_t *attributes)
{
    switch (attributes->messageType) {
    case NVTX_MESSAGE_TYPE_ASCII:
        return name_of_text(attributes->message.ascii);
    case NVTX_MESSAGE_TYPE_UNICODE:
        return name_of_wide(attributes->message.unicode);
    case NVTX_MESSAGE_TYPE_REGISTERED:
        return string_as_name(attributes->message.registered);
    default:
        return name_of_text("(unnamed)");
    }
}

static struct payload payload_of(const nvtxEventAttributes_t *attributes)
{
    switch (attributes->payloadType) {
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
        return (struct payload){PAYLOAD_UNSIGNED, .as_unsigned = attributes->payload.ullValue};
    case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
        return (struct payload){PAYLOAD_UNSIGNED, .as_unsigned = attributes->payload.uiValue};
    case NVTX_PAYLOAD_TYPE_INT64:
        return (struct payload){PAYLOAD_SIGNED, .as_signed = attributes->payload.llValue};
    case NVTX_PAYLOAD_TYPE_INT32:
        return (struct payload){PAYLOAD_SIGNED, .as_signed = attributes->payload.iValue};
    case NVTX_PAYLOAD_TYPE_DOUBLE:
        return (struct payload){PAYLOAD_REAL, .as_real = attributes->payload.dValue};
    case NVTX_PAYLOAD_TYPE_FLOAT:
        return (struct payload){PAYLOAD_REAL, .as_real = attributes->payload.fValue};
    default:
        return (struct payload){0};
    }
}

HOT_INLINE struct label label_of(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    return (struct label){
        .text = name_of_message(attributes),
        .domain = id_of_handle(domain),
        .color = attributes->colorType == NVTX_COLOR_ARGB ? attributes->color : 0,
        .category = attributes->category,
    };
}

static struct annotation annotation_of(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *attributes)
{
    static const nvtxEventAttributes_t none;
    if (!attributes)
        attributes = &none;
    return (struct annotation){name_of_label(label_of(domain, attributes)), payload_of(attributes)};
}

static struct annotation plain(name_id name)
{
    return (struct annotation){.name = name};
}

static void mark(struct annotation annotation)
{
    recorder_event(RECORD_MARK, &annotation, annotation.payload.type ? sizeof annotation : sizeof annotation.name);
}

HOT_INLINE int push(name_id domain, struct annotation annotation)
{
    if (!annotation.payload.type)
        return recorder_push(annotation.name, domain);
    struct open_zone zone = {.name = annotation.name, .domain = domain, .level = recorder_next_level(domain)};
    return recorder_begin_with(zone, RECORD_ZONE_BEGIN, &annotation, sizeof annotation);
}

HOT_INLINE int pop(name_id domain)
{
    return recorder_end(domain, 0);
}

HOT_INLINE bool has_binary_payloads(const nvtxEventAttributes_t *attributes)
{
    return unlikely(attributes && attributes->payloadType == NVTX_PAYLOAD_TYPE_EXT);
}

#define BINARY_PAYLOADS(attributes) \
    (const nvtxPayloadData_t *)(uintptr_t)(attributes)->payload.ullValue, MAX((attributes)->reserved0, 0)

static void DomainMarkEx(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    if (has_binary_payloads(event))
        extension_mark(label_of(domain, event), BINARY_PAYLOADS(event));
    else
        mark(annotation_of(domain, event));
}

static nvtxRangeId_t DomainRangeStartEx(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    return has_binary_payloads(event) ? extension_start(label_of(domain, event), BINARY_PAYLOADS(event))
                                      : recorder_range_begin(annotation_of(domain, event));
}

static int DomainRangePushEx(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *event)
{
    return has_binary_payloads(event) ? extension_push(label_of(domain, event), BINARY_PAYLOADS(event))
                                      : push(id_of_handle(domain), annotation_of(domain, event));
}

static void *register_wide(const wchar_t *text)
{
    struct narrowed buffer;
    return string_register(narrow(text, &buffer));
}

static void name_category(nvtxDomainHandle_t domain, uint32_t category, const char *name)
{
    fact_set(FACT_CATEGORY_NAME, key_of_pair(id_of_handle(domain), category), name);
}

static void name_category_wide(nvtxDomainHandle_t domain, uint32_t category, const wchar_t *name)
{
    struct narrowed buffer;
    name_category(domain, category, narrow(name, &buffer));
}

static void name_thread_wide(uint32_t tid, const wchar_t *name)
{
    struct narrowed buffer;
    fact_set(FACT_THREAD_NAME, tid, narrow(name, &buffer));
}

// clang-format off
typedef const nvtxEventAttributes_t *attributes;
typedef nvtxDomainHandle_t domain;
static void MarkEx(attributes event) { DomainMarkEx(NULL, event); }
static void MarkA(const char *name) { mark(plain(name_of_text(name))); }
static void MarkW(const wchar_t *name) { mark(plain(name_of_wide(name))); }
static nvtxRangeId_t RangeStartEx(attributes event) { return DomainRangeStartEx(NULL, event); }
static nvtxRangeId_t RangeStartA(const char *name) { return recorder_range_begin(plain(name_of_text(name))); }
static nvtxRangeId_t RangeStartW(const wchar_t *name) { return recorder_range_begin(plain(name_of_wide(name))); }
static void RangeEnd(nvtxRangeId_t range) { recorder_range_end(range); }
static int RangePushEx(attributes event) { return DomainRangePushEx(NULL, event); }
static int RangePushA(const char *name) { return push(0, plain(name_of_text(name))); }
static int RangePushW(const wchar_t *name) { return push(0, plain(name_of_wide(name))); }
static int RangePop(void) { return pop(0); }
static void NameCategoryA(uint32_t category, const char *name) { name_category(NULL, category, name); }
static void NameCategoryW(uint32_t category, const wchar_t *name) { name_category_wide(NULL, category, name); }
static void NameOsThreadA(uint32_t tid, const char *name) { fact_set(FACT_THREAD_NAME, tid, name); }
static void NameOsThreadW(uint32_t tid, const wchar_t *name) { name_thread_wide(tid, name); }

static void DomainRangeEnd(domain in, nvtxRangeId_t range) { (void)in; recorder_range_end(range); }
static int DomainRangePop(domain in) { return pop(id_of_handle(in)); }
static void DomainNameCategoryA(domain in, uint32_t category, const char *name) { name_category(in, category, name); }
static void DomainNameCategoryW(domain in, uint32_t category, const wchar_t *name) { name_category_wide(in, category, name); }
static void *DomainRegisterStringA(domain in, const char *text) { (void)in; return string_register(text); }
static void *DomainRegisterStringW(domain in, const wchar_t *text) { (void)in; return register_wide(text); }
static void *DomainCreateA(const char *name) { return handle_of_id(name_of_text(name)); }
static void *DomainCreateW(const wchar_t *name) { return handle_of_id(name_of_wide(name)); }
static void DomainResourceDestroy(nvtxResourceHandle_t resource) { (void)resource; }
static void DomainDestroy(domain in) { (void)in; }
static void Initialize(const void *reserved) { (void)reserved; }

/* For ZPROF_SYNC=zones, which so costs the others nothing. */
static int SyncedRangePushEx(attributes event) { gpu_sync_at_zone_edge(); return RangePushEx(event); }
static int SyncedRangePushA(const char *name) { gpu_sync_at_zone_edge(); return RangePushA(name); }
static int SyncedRangePushW(const wchar_t *name) { gpu_sync_at_zone_edge(); return RangePushW(name); }
static int SyncedRangePop(void) { gpu_sync_at_zone_edge(); return RangePop(); }
static int SyncedDomainRangePushEx(domain in, attributes event) { gpu_sync_at_zone_edge(); return DomainRangePushEx(in, event); }
static int SyncedDomainRangePop(domain in) { gpu_sync_at_zone_edge(); return DomainRangePop(in); }
// clang-format on

/* Of the resources that a program can name, a trace shows threads, devices and streams. */
static nvtxResourceHandle_t DomainResourceCreate(domain in, nvtxResourceAttributes_t *resource)
{
    (void)in;
    if (resource) {
        nvtxEventAttributes_t message = {.messageType = resource->messageType, .message = resource->message};
        if (resource->identifierType == NVTX_RESOURCE_TYPE_GENERIC_THREAD_NATIVE)
            fact_set_name(FACT_THREAD_NAME, (uint32_t)resource->identifier.ullValue, name_of_message(&message));
        else
            nvtx_names_take_resource(resource, name_of_message(&message));
    }
    return handle_of_id(1);
}

#define CORE(name) [NVTX_CBID_CORE_##name] = (NvtxFunctionPointer)(name)
#define CORE2(name) [NVTX_CBID_CORE2_##name] = (NvtxFunctionPointer)(name)

#define SYNCED(module, name) [NVTX_CBID_##module##_##name] = (NvtxFunctionPointer)Synced##name

static void fill_synced_functions(const NvtxExportTableCallbacks *callbacks)
{
    static const NvtxFunctionPointer core[] = {SYNCED(CORE, RangePushEx), SYNCED(CORE, RangePushA),
                                               SYNCED(CORE, RangePushW), SYNCED(CORE, RangePop)};
    static const NvtxFunctionPointer core2[] = {SYNCED(CORE2, DomainRangePushEx), SYNCED(CORE2, DomainRangePop)};
    nvtx_fill_module(callbacks, NVTX_CB_MODULE_CORE, core, COUNT_OF(core));
    nvtx_fill_module(callbacks, NVTX_CB_MODULE_CORE2, core2, COUNT_OF(core2));
}

/* NVTX makes the slots that are left do nothing. */
EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table)
{
    static const NvtxFunctionPointer core[] = {
        CORE(MarkEx),      CORE(MarkA),         CORE(MarkW),         CORE(RangeStartEx),  CORE(RangeStartA),
        CORE(RangeStartW), CORE(RangeEnd),      CORE(RangePushEx),   CORE(RangePushA),    CORE(RangePushW),
        CORE(RangePop),    CORE(NameCategoryA), CORE(NameCategoryW), CORE(NameOsThreadA), CORE(NameOsThreadW),
    };
    static const NvtxFunctionPointer core2[] = {
        CORE2(DomainMarkEx),          CORE2(DomainRangeStartEx),  CORE2(DomainRangeEnd),
        CORE2(DomainRangePushEx),     CORE2(DomainRangePop),      CORE2(DomainResourceCreate),
        CORE2(DomainNameCategoryA),   CORE2(DomainNameCategoryW), CORE2(DomainRegisterStringA),
        CORE2(DomainRegisterStringW), CORE2(DomainCreateA),       CORE2(DomainCreateW),
        CORE2(DomainResourceDestroy), CORE2(DomainDestroy),       CORE2(Initialize),
    };
    const NvtxExportTableCallbacks *callbacks = get_export_table(NVTX_ETID_CALLBACKS);
    if (!callbacks || !(session_mode() & MODE_RECORDS)) {
        nvtx_start_end();
        return 0;
    }
    nvtx_fill_module(callbacks, NVTX_CB_MODULE_CORE, core, COUNT_OF(core));
    nvtx_fill_module(callbacks, NVTX_CB_MODULE_CORE2, core2, COUNT_OF(core2));
    if (session_mode() & MODE_SYNCS)
        fill_synced_functions(callbacks);
    nvtx_names_fill_modules(callbacks);
    nvtx_start_end();
    return 1;
}
