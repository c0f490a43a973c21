/* The lives of contexts and streams. */
#include "test/double/driver/driver.h"

#include <unistd.h>

#define FIRST_CREATED_STREAM_ID 13

pthread_mutex_t model_lock = PTHREAD_MUTEX_INITIALIZER;
static CUcontext contexts, primary_contexts[FAKE_MAX_DEVICES];
static _Thread_local CUcontext current_context;

static void report(CUpti_CallbackIdResource event, CUcontext context, CUstream stream)
{
    if (tool_attached())
        tool_attached()->resource(event, context, stream);
}

CUresult device_check(CUdevice device)
{
    return device >= 0 && device < fake_settings()->devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

static CUresult context_check_locked(CUcontext context)
{
    for (CUcontext known = contexts; known; known = known->next)
        if (known == context)
            return context->is_live ? CUDA_SUCCESS : CUDA_ERROR_CONTEXT_IS_DESTROYED;
    return CUDA_ERROR_INVALID_CONTEXT;
}

static CUstream stream_add_locked(CUcontext context, uint32_t id, bool is_blocking)
{
    CUstream stream = fake_allocate(sizeof *stream);
    *stream = (struct CUstream_st){
        .next = context->streams, .context = context, .place = context->place, .is_blocking = is_blocking};
    stream->place.stream = id;
    context->streams = stream;
    return stream;
}

static CUcontext context_add_locked(CUdevice device)
{
    CUcontext context = fake_allocate(sizeof *context);
    context->next = contexts;
    context->place.device = device;
    contexts = context;
    return context;
}

/* Every context numbers its streams alike, so a stream's id alone does not identify it. */
static void context_start_locked(CUcontext context)
{
    static uint32_t last_id;
    context->place.context = ++last_id;
    context->is_live = true;
    context->streams = NULL;
    context->legacy_stream = stream_add_locked(context, FAKE_LEGACY_STREAM_ID, true);
    context->next_stream_id = FIRST_CREATED_STREAM_ID;
}

CUresult context_create(CUcontext *context, CUdevice device)
{
    if (device_check(device))
        return CUDA_ERROR_INVALID_DEVICE;
    pthread_mutex_lock(&model_lock);
    *context = current_context = context_add_locked(device);
    context_start_locked(*context);
    pthread_mutex_unlock(&model_lock);
    report(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, *context, NULL);
    return CUDA_SUCCESS;
}

static CUresult context_stop(CUcontext context)
{
    CUresult result = context_wait(context);
    if (result)
        return result;
    report(CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, context, NULL);
    pthread_mutex_lock(&model_lock);
    context->is_live = false;
    memory_forget_context_locked(context->place.context);
    pthread_mutex_unlock(&model_lock);
    return CUDA_SUCCESS;
}

CUresult context_destroy(CUcontext context)
{
    CUresult result = context_stop(context);
    if (context == current_context)
        current_context = NULL;
    return result;
}

/* A primary context keeps its handle across a reset, but gets a new id. */
CUresult context_retain_primary(CUcontext *context, CUdevice device)
{
    if (device_check(device))
        return CUDA_ERROR_INVALID_DEVICE;
    pthread_mutex_lock(&model_lock);
    if (!primary_contexts[device])
        primary_contexts[device] = context_add_locked(device);
    CUcontext primary = primary_contexts[device];
    bool is_new = !primary->is_live;
    if (is_new)
        context_start_locked(primary);
    primary->retains++;
    pthread_mutex_unlock(&model_lock);
    if (is_new)
        report(CUPTI_CBID_RESOURCE_CONTEXT_CREATED, primary, NULL);
    *context = primary;
    return CUDA_SUCCESS;
}

CUresult context_release_primary(CUdevice device)
{
    if (device_check(device))
        return CUDA_ERROR_INVALID_DEVICE;
    pthread_mutex_lock(&model_lock);
    CUcontext primary = primary_contexts[device];
    int retains = primary && primary->retains ? --primary->retains : -1;
    pthread_mutex_unlock(&model_lock);
    if (retains < 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    return retains ? CUDA_SUCCESS : context_reset_primary(device);
}

CUresult context_reset_primary(CUdevice device)
{
    if (device_check(device))
        return CUDA_ERROR_INVALID_DEVICE;
    return context_primary_is_live(device) ? context_stop(primary_contexts[device]) : CUDA_SUCCESS;
}

bool context_primary_is_live(CUdevice device)
{
    pthread_mutex_lock(&model_lock);
    bool is_live = primary_contexts[device] && primary_contexts[device]->is_live;
    pthread_mutex_unlock(&model_lock);
    return is_live;
}

CUresult context_place(CUcontext context, struct fake_place *place)
{
    pthread_mutex_lock(&model_lock);
    CUresult result = context_check_locked(context);
    if (!result)
        *place = context->place;
    pthread_mutex_unlock(&model_lock);
    return result;
}

CUresult context_set_current(CUcontext context)
{
    struct fake_place place;
    if (context && context_place(context, &place) == CUDA_ERROR_INVALID_CONTEXT)
        return CUDA_ERROR_INVALID_CONTEXT;
    current_context = context;
    return CUDA_SUCCESS;
}

CUcontext context_current(void)
{
    return current_context;
}

CUcontext context_live(void)
{
    struct fake_place place;
    return context_place(current_context, &place) ? NULL : current_context;
}

CUresult stream_create(CUstream *stream, unsigned flags)
{
    CUcontext context = current_context;
    pthread_mutex_lock(&model_lock);
    CUresult result = context_check_locked(context);
    if (!result)
        *stream = stream_add_locked(context, context->next_stream_id++, !(flags & CU_STREAM_NON_BLOCKING));
    pthread_mutex_unlock(&model_lock);
    if (!result)
        report(CUPTI_CBID_RESOURCE_STREAM_CREATED, context, *stream);
    return result;
}

static bool is_default_stream(CUstream handle)
{
    return !handle || handle == CU_STREAM_LEGACY || handle == CU_STREAM_PER_THREAD;
}

/* The stream stays in its context's list, since its work still counts, but loses the link that makes it usable. */
CUresult stream_destroy(CUstream stream)
{
    struct fake_place place;
    if (is_default_stream(stream) || stream_place(NULL, stream, &place))
        return CUDA_ERROR_INVALID_HANDLE;
    report(CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, stream->context, stream);
    pthread_mutex_lock(&model_lock);
    stream->context = NULL;
    pthread_mutex_unlock(&model_lock);
    return CUDA_SUCCESS;
}

static CUstream per_thread_stream_locked(CUcontext context)
{
    pid_t thread = gettid();
    for (CUstream stream = context->streams; stream; stream = stream->next)
        if (stream->owner == thread)
            return stream;
    CUstream stream = stream_add_locked(context, context->next_stream_id++, true);
    stream->owner = thread;
    return stream;
}

static CUresult find_in_context_locked(CUcontext context, CUstream handle, CUstream *found)
{
    if (is_default_stream(handle)) {
        CUresult result = context_check_locked(context);
        if (!result)
            *found = handle == CU_STREAM_PER_THREAD ? per_thread_stream_locked(context) : context->legacy_stream;
        return result;
    }
    for (CUcontext owner = contexts; owner; owner = owner->next) {
        for (CUstream stream = owner->streams; owner->is_live && stream; stream = stream->next) {
            if (stream == handle && stream->context) {
                *found = stream;
                return CUDA_SUCCESS;
            }
        }
    }
    return CUDA_ERROR_INVALID_HANDLE;
}

CUresult stream_find_locked(CUstream handle, CUstream *stream)
{
    return find_in_context_locked(current_context, handle, stream);
}

CUresult stream_context(CUstream handle, CUcontext *context)
{
    CUstream stream;
    pthread_mutex_lock(&model_lock);
    CUresult result = stream_find_locked(handle, &stream);
    if (!result)
        *context = stream->context;
    pthread_mutex_unlock(&model_lock);
    return result;
}

CUresult stream_place(CUcontext context, CUstream handle, struct fake_place *place)
{
    CUstream stream;
    pthread_mutex_lock(&model_lock);
    CUresult result = find_in_context_locked(context ? context : current_context, handle, &stream);
    if (!result && context && stream->context != context)
        result = CUDA_ERROR_INVALID_HANDLE;
    if (!result)
        *place = stream->place;
    pthread_mutex_unlock(&model_lock);
    return result;
}
