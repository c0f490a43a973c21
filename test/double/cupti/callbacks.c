/* The one subscriber and its callbacks. */
#include "test/double/cupti/profiler.h"

#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

#define INVALID_POINTER ((const char *)0xa5a5a5a5a5a5a5a5)

struct CUpti_Subscriber_st {
    atomic_bool is_taken;
    _Atomic(CUpti_CallbackFunc) callback;
    void *user_data;
    /* The last entry of a domain stands for the ids that this version cannot name. */
    atomic_bool enabled[CUPTI_CB_DOMAIN_SIZE][CBID_LIMIT + 1];
};

static struct CUpti_Subscriber_st subscriber;

/* What a callback is shown. It is poisoned on return, so that a kept pointer yields nonsense. */
static _Thread_local struct {
    CUpti_CallbackData call;
    CUpti_ResourceData resource;
    int result;
    uint64_t params[16];
    char symbol[2048];
} lent;

uint32_t callback_count(CUpti_CallbackDomain domain)
{
    switch (domain) {
    case CUPTI_CB_DOMAIN_DRIVER_API:
        return FAKE_MAJOR >= 13 ? CUPTI_DRIVER_TRACE_CBID_SIZE : 784;
    case CUPTI_CB_DOMAIN_RUNTIME_API:
        return FAKE_MAJOR >= 13 ? CUPTI_RUNTIME_TRACE_CBID_SIZE : 487;
    case CUPTI_CB_DOMAIN_RESOURCE:
        return CUPTI_CBID_RESOURCE_SIZE;
    case CUPTI_CB_DOMAIN_SYNCHRONIZE:
        return CUPTI_CBID_SYNCHRONIZE_SIZE;
    case CUPTI_CB_DOMAIN_NVTX:
        return CUPTI_CBID_NVTX_SIZE;
    case CUPTI_CB_DOMAIN_STATE:
        return CUPTI_CBID_STATE_SIZE;
    default:
        return 0;
    }
}

static CUptiResult subscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user_data,
                             const void *caller)
{
    CUPTI_RETURN_IF(library_enter("cuptiSubscribe", NULL));
    if (!handle)
        return CUPTI_ERROR_INVALID_PARAMETER;
    if (fake_settings()->rival || atomic_exchange(&subscriber.is_taken, true)) {
        library_refuse(caller);
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    }
    library_note_subscriber((const void *)callback);
    subscriber.user_data = user_data;
    subscriber.callback = callback;
    *handle = &subscriber;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user_data)
{
    return subscribe(handle, callback, user_data, __builtin_return_address(0));
}

#if FAKE_MAJOR >= 13
CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback, void *user_data,
                              CUpti_SubscriberParams *params)
{
    CUptiResult result = subscribe(handle, callback, user_data, __builtin_return_address(0));
    if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED && params && params->oldSubscriberName)
        snprintf(params->oldSubscriberName, params->oldSubscriberSize, "rival profiler");
    return result;
}
#endif

static bool is_subscribed(CUpti_SubscriberHandle handle)
{
    return handle == &subscriber && subscriber.is_taken;
}

static void enable_domain(CUpti_CallbackDomain domain, bool enable)
{
    for (uint32_t cbid = 0; cbid <= CBID_LIMIT; cbid++)
        subscriber.enabled[domain][cbid] = enable;
}

static void enable_all_domains(bool enable)
{
    for (CUpti_CallbackDomain domain = 0; domain < CUPTI_CB_DOMAIN_SIZE; domain++)
        enable_domain(domain, enable);
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle)
{
    CUPTI_CONFIGURE();
    if (!is_subscribed(handle))
        return CUPTI_ERROR_INVALID_PARAMETER;
    enable_all_domains(false);
    subscriber.callback = NULL;
    subscriber.is_taken = false;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain,
                                CUpti_CallbackId cbid)
{
    CUPTI_CONFIGURE();
    if (!is_subscribed(handle) || cbid == 0 || cbid >= callback_count(domain))
        return CUPTI_ERROR_INVALID_PARAMETER;
    subscriber.enabled[domain][cbid] = enable;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableDomain(uint32_t enable, CUpti_SubscriberHandle handle, CUpti_CallbackDomain domain)
{
    CUPTI_CONFIGURE();
    if (!is_subscribed(handle) || !callback_count(domain))
        return CUPTI_ERROR_INVALID_PARAMETER;
    enable_domain(domain, enable);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiEnableAllDomains(uint32_t enable, CUpti_SubscriberHandle handle)
{
    CUPTI_CONFIGURE();
    if (!is_subscribed(handle))
        return CUPTI_ERROR_INVALID_PARAMETER;
    enable_all_domains(enable);
    return CUPTI_SUCCESS;
}

static bool is_enabled(CUpti_CallbackDomain domain, uint32_t cbid)
{
    return subscriber.enabled[domain][cbid < CBID_LIMIT ? cbid : CBID_LIMIT] && !library_is_torn_down();
}

static void invoke(enum fake_scope scope, CUpti_CallbackDomain domain, uint32_t cbid, const void *data)
{
    CUpti_CallbackFunc callback = subscriber.callback;
    enum fake_scope previous = bridge->swap_scope(scope);
    uint64_t start = stopwatch_start(PART_CALLBACKS);
    if (callback)
        callback(subscriber.user_data, domain, cbid, data);
    stopwatch_stop(PART_CALLBACKS, start);
    bridge->swap_scope(previous);
    memset(&lent, FAKE_POISON, sizeof lent - 1); /* the symbol keeps its terminator */
}

void callbacks_call(struct fake_call *call, CUpti_ApiCallbackSite site)
{
    if (!is_enabled(call->domain, call->cbid))
        return;
    CUcontext context = bridge->live_context();
    struct fake_place place = {0};
    bridge->context_place(context, &place);
    if (call->symbol)
        snprintf(lent.symbol, sizeof lent.symbol, "%s", call->symbol);
    lent.result = call->result;
    lent.call = (CUpti_CallbackData){
        .callbackSite = site,
        .functionName = call->name,
        .functionParams = call->params ? memcpy(lent.params, call->params, call->params_size) : NULL,
        .functionReturnValue = &lent.result,
        .symbolName = call->symbol                   ? lent.symbol
                      : strstr(call->name, "Launch") ? NULL
                                                     : INVALID_POINTER,
        .context = context,
        .contextUid = place.context,
        .correlationData = &call->tool_data,
        .correlationId = call->correlation,
    };
    invoke(SCOPE_API_CALLBACK, call->domain, call->cbid, &lent.call);
}

void callbacks_resource(CUpti_CallbackIdResource event, CUcontext context, CUstream stream)
{
    if (!is_enabled(CUPTI_CB_DOMAIN_RESOURCE, event))
        return;
    lent.resource = (CUpti_ResourceData){.context = context, .resourceHandle.stream = stream};
    invoke(SCOPE_RESOURCE_CALLBACK, CUPTI_CB_DOMAIN_RESOURCE, event, &lent.resource);
}

void callbacks_node(CUpti_CallbackIdResource event, uint64_t id, uint64_t original)
{
    CUpti_GraphData graph = {.node = (CUgraphNode)id, .originalNode = (CUgraphNode)original};
    if (is_enabled(CUPTI_CB_DOMAIN_RESOURCE, event))
        invoke(SCOPE_RESOURCE_CALLBACK, CUPTI_CB_DOMAIN_RESOURCE, event,
               &(CUpti_ResourceData){.resourceDescriptor = &graph});
}

void callbacks_fatal_error(CUptiResult result, const char *message)
{
    CUpti_StateData state = {.notification = {result, message}};
    if (is_enabled(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR))
        invoke(SCOPE_RESOURCE_CALLBACK, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &state);
}
