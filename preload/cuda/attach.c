/* Becomes CUPTI's client: when the driver starts and loads zprof, or later if the backend is bound from code. */
#include "core/host_guard.h"
#include "core/log.h"
#include "core/settings.h"
#include "core/write/names.h"
#include "core/write/recorder.h"
#include "preload/cuda/activity.h"
#include "preload/cuda/calls.h"
#include "preload/cuda/captures.h"
#include "preload/cuda/cupti_functions.h"
#include "preload/cuda/driver.h"
#include "preload/cuda/flusher.h"
#include "preload/cuda/gpu.h"
#include "preload/cuda/guest.h"
#include "preload/cuda/kernel_names.h"
#include "preload/cuda/pm_sampling.h"
#include "preload/cuda/used_gpus.h"
#include "preload/process/environment.h"
#include "preload/process/mode.h"

#include <stdio.h>
#include <stdlib.h>

#define CALLBACK_ID_LIMIT 2048

static struct api_form runtime_forms[CALLBACK_ID_LIMIT], driver_forms[CALLBACK_ID_LIMIT];
static bool is_decided; /* whether to use CUPTI */

/* CUPTI has shut itself down, and tells nobody else. */
COLD static void on_fatal_error(const CUpti_StateData *state)
{
    GUARD_HOST();
    char cause[512];
    const char *message = state->notification.message ? state->notification.message : "no reason given";
    snprintf(cause, sizeof cause, "CUPTI shut down on a fatal error (%d, %.*s)", state->notification.result,
             (int)strcspn(message, "\n"), message);
    cupti_report_failure(cause, cupti_remedy_for(state->notification.result));
    activity_close();
    calls_lose_callbacks();
}

/* It comes on the thread that captures or instantiates, inside that call. */
static void note_graph_node(const CUpti_GraphData *graph, bool is_clone)
{
    uint64_t id, original = 0;
    if (!graph || !(session_mode() & MODE_RECORDS) || cupti.GetGraphNodeId(graph->node, &id) != CUPTI_SUCCESS ||
        (is_clone && cupti.GetGraphNodeId(graph->originalNode, &original) != CUPTI_SUCCESS))
        return;
    const struct argument arguments[] = {
        {name_of_text(GRAPH_NODE_ID), {PAYLOAD_UNSIGNED, .as_unsigned = id}},
        {name_of_text(GRAPH_NODE_ORIGINAL), {PAYLOAD_UNSIGNED, .as_unsigned = original}}};
    recorder_mark_with((struct annotation){.name = name_of_text(GRAPH_NODE_MARK)}, arguments, is_clone ? 2 : 1);
}

COLD static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *resource)
{
    uint32_t device;
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING)
        activity_end_context(resource->context);
    else if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED || id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED)
        note_graph_node(resource->resourceDescriptor, id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED);
    else if (cupti.GetDeviceId(resource->context, &device) == CUPTI_SUCCESS && used_gpus_add(device))
        flusher_hurry();
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    (void)unused;
    if (unlikely(domain == CUPTI_CB_DOMAIN_STATE)) {
        on_fatal_error(data);
        return;
    }
    if (unlikely(!__atomic_load_n(&calls_have_callbacks, __ATOMIC_ACQUIRE)))
        return;
    if (unlikely(domain == CUPTI_CB_DOMAIN_RESOURCE)) {
        on_resource(id, data);
        return;
    }
    const struct api_form *forms = domain == CUPTI_CB_DOMAIN_DRIVER_API ? driver_forms : runtime_forms;
    if (unlikely(id >= CALLBACK_ID_LIMIT || !forms[id].api))
        return;
    const CUpti_CallbackData *call = data;
    struct api_callback callback = {forms[id], call->functionParams, call->symbolName, call->correlationId,
                                    call->correlationData};
    if (call->callbackSite == CUPTI_API_ENTER) {
        flusher_keep_awake();
        call_enter_callback(&callback);
    } else {
        call_leave_callback(&callback, call->functionReturnValue ? *(const int *)call->functionReturnValue : 0);
    }
}

/* One by one, so that the calls that are left out cost nothing. */
static bool enable_callbacks(CUpti_SubscriberHandle subscriber, CUpti_CallbackDomain domain, struct api_form *forms)
{
    CUptiResult last_error = CUPTI_ERROR_UNKNOWN;
    bool any_is_enabled = false;
    for (CUpti_CallbackId id = 1; id < CALLBACK_ID_LIMIT; id++) {
        const char *name = NULL;
        if (cupti.GetCallbackName(domain, id, &name) != CUPTI_SUCCESS || !name || (*name != 'c' && *name != '_'))
            continue;
        forms[id] = api_of_callback(name, domain == CUPTI_CB_DOMAIN_DRIVER_API);
        if (forms[id].api) {
            last_error = cupti.EnableCallback(true, subscriber, domain, id);
            any_is_enabled |= last_error == CUPTI_SUCCESS;
        }
    }
    return any_is_enabled || cupti_check("cuptiEnableCallback", last_error);
}

static void flush_at_exit(void)
{
    flusher_flush(FLUSH_LAST);
}

static void attach(bool cuda_has_started)
{
    GUARD_HOST(); /* CUPTI's threads inherit the blocked signals */
    CUpti_SubscriberHandle subscriber;
    if (__atomic_exchange_n(&is_decided, true, __ATOMIC_ACQ_REL) || !cupti_load() || !calls_prepare_notes() ||
        !cupti_check("cuptiSubscribe", cupti.Subscribe(&subscriber, on_callback, NULL)))
        return;
    if (!enable_callbacks(subscriber, CUPTI_CB_DOMAIN_RUNTIME_API, runtime_forms) ||
        !enable_callbacks(subscriber, CUPTI_CB_DOMAIN_DRIVER_API, driver_forms)) {
        cupti.Unsubscribe(subscriber);
        return;
    }
    static const uint8_t resources[] = {CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                                        CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
                                        CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED};
    for (size_t index = 0; index < COUNT_OF(resources); index++)
        cupti.EnableCallback(true, subscriber, CUPTI_CB_DOMAIN_RESOURCE, resources[index]);

    fact_set(FACT_RUN, RUN_GPU, GPU_OK);
    cupti.EnableCallback(true, subscriber, CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
    used_gpus_begin();
    if (!guest_share_activities(cuda_has_started)) {
        cupti.Unsubscribe(subscriber);
        return;
    }
    flusher_enable();
    atexit(flush_at_exit); /* after CUPTI's own handler was added, so that it runs before */
    __atomic_store_n(&calls_have_callbacks, true, __ATOMIC_RELEASE);
    log_debug("attached to %s, version %u", cupti_library.path, cupti_library.version);
}

/* Returns whether the settings and the environment allow CUPTI; if not, the outputs will say why. */
static bool cupti_is_allowed(void)
{
    const char *rival = environment_other_tool(CUDA_INJECTION_VARIABLE);
    const char *reason = NULL;
    if (setting_number(SETTING_CUPTI) == CUPTI_CHOICE_OFF)
        reason = "ZPROF_CUPTI is off";
    else if (setting_number(SETTING_BACKEND) & BACKEND_NVTX)
        reason = "the nvtx backend leaves CUPTI to another tool";
    if (reason) {
        fact_set(FACT_RUN, RUN_GPU, reason);
    } else if (rival) {
        char cause[512];
        snprintf(cause, sizeof cause, CUDA_INJECTION_VARIABLE " names another tool (%s)", rival);
        cupti_report_failure(cause, "unset it, or " CUPTI_TURN_OFF);
    }
    return !reason && !rival;
}

/* The driver calls this from inside cuInit, where no CUDA call may be made. */
EXPORT int InitializeInjection(void)
{
    bool is_outside_calls = calls_begin_own(); /* so that binding the backend now asks the driver nothing */
    if (session_mode() & MODE_RECORDS && cupti_is_allowed())
        attach(false);
    if (is_outside_calls)
        calls_end_own();
    return 1;
}

/* The driver will then call zprof itself. Looking for it takes the loader's lock, which a fork may leave held. */
static bool was_injected_at_fork;

void gpu_session_begin(void)
{
    if (session_bound_mode & MODE_RECORDS && !__atomic_load_n(&is_decided, __ATOMIC_ACQUIRE) && cupti_is_allowed() &&
        !was_injected_at_fork && driver_has_started())
        attach(true);
}

void gpu_session_end(void)
{
    flusher_flush(FLUSH_LAST);
    /* The program may have named a tool of its own since the backend was bound. */
    if (session_bound_mode & MODE_RECORDS && !__atomic_load_n(&is_decided, __ATOMIC_ACQUIRE))
        cupti_is_allowed();
}

/* CUDA is of no use to the child of a process that had started it, and a flush there hangs. */
void gpu_after_fork(void)
{
    if (is_decided)
        fact_set(FACT_RUN, RUN_GPU, GPU_NOT_USED);
    if (pm_sampling_has_started())
        fact_set(FACT_RUN, RUN_PM_SAMPLING, "");
    calls_have_callbacks = false;
    was_injected_at_fork = environment_injection().cuda;
    flusher_after_fork();
    guest_after_fork();
    captures_after_fork();
    kernel_names_after_fork();
}
