/* A CUPTI client that turns on one facility and discards what it gets: the floor under any profiler's cost.
 * PROBE_CUPTI names the library, and PROBE_ACTION holds callbacks, api-activity or kernel-activity. */
#include <cupti.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUFFER_BYTES (1 << 20)
#define CUPTI(function, ...) check(((__typeof__(function) *)dlsym(cupti, #function))(__VA_ARGS__), #function)

static void check(CUptiResult result, const char *function)
{
    if (result == CUPTI_SUCCESS)
        return;
    fprintf(stderr, "%s gave %d\n", function, result);
    abort();
}

static void on_callback(void *user_data, CUpti_CallbackDomain domain, CUpti_CallbackId cbid, const void *data)
{
    (void)user_data, (void)domain, (void)cbid, (void)data;
}

static void on_request(uint8_t **buffer, size_t *size, size_t *max_records)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = BUFFER_BYTES;
    *max_records = 0;
}

static void on_complete(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t valid_bytes)
{
    (void)context, (void)stream, (void)size, (void)valid_bytes;
    free(buffer);
}

int InitializeInjection(void)
{
    const char *facility = getenv("PROBE_ACTION");
    void *cupti = dlopen(getenv("PROBE_CUPTI"), RTLD_NOW);
    if (!cupti || !facility)
        abort();
    CUpti_SubscriberHandle subscriber;
    CUPTI(cuptiSubscribe, &subscriber, on_callback, NULL);
    CUPTI(cuptiActivityRegisterCallbacks, on_request, on_complete);
    if (strstr(facility, "callbacks")) {
        CUPTI(cuptiEnableDomain, 1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
        CUPTI(cuptiEnableDomain, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API);
    }
    if (strstr(facility, "api-activity")) {
        CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_RUNTIME);
        CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_DRIVER);
    }
    if (strstr(facility, "kernel-activity"))
        CUPTI(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    return 1;
}
