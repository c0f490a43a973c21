#include "preload/cuda/calls.h"

#include "core/call_kinds.h"
#include "core/settings.h"
#include "core/write/names.h"
#include "core/write/recorder.h"
#include "core/write/window.h"
#include "preload/cuda/captures.h"
#include "preload/cuda/flusher.h"
#include "preload/cuda/kernel_names.h"
#include "preload/process/mode.h"
#include "preload/sites/capture.h"

static void act_on_entry(struct api_call *call)
{
    if (call->role == ROLE_START_PROFILER && session_mode() & MODE_RECORDS)
        window_request(true);
    else if (call->role == ROLE_DESTROY_CONTEXT && call_state.callback_depth == 1)
        flusher_flush(FLUSH_FINISHED);
    else
        captures_enter(call);
}

static void act_on_exit(const struct api_call *call, int result)
{
    if (call->role == ROLE_STOP_PROFILER && session_mode() & MODE_RECORDS)
        window_request(false);
    else
        captures_leave(call, result);
}

HOT_INLINE name_id name_of_api(struct api *api)
{
    name_id id = __atomic_load_n(&api->id, __ATOMIC_ACQUIRE);
    if (unlikely(!id)) {
        id = name_of_text(api->name);
        __atomic_store_n(&api->id, id, __ATOMIC_RELEASE);
    }
    return id;
}

HOT_INLINE bool wants_site(enum call_kind kind)
{
    static int64_t known = -1; /* settings are constant once there is anything to record */
    int64_t choice = __atomic_load_n(&known, __ATOMIC_RELAXED);
    if (unlikely(choice < 0)) {
        choice = setting_number(SETTING_BACKTRACE);
        __atomic_store_n(&known, choice, __ATOMIC_RELAXED);
    }
    return choice == BACKTRACE_ALL || (choice == BACKTRACE_COPIES && (kind == CALL_COPY || kind == CALL_ALLOCATE));
}

HOT_INLINE void mark_if_captured(struct cuda_call *record)
{
    if (unlikely(captures_are_open()) && call_kind_has(record->kind, CALL_QUEUES_WORK | CALL_ORDERS_WORK) &&
        captures_take_in(record))
        record->flags |= CALL_IS_CAPTURED;
}

HOT_INLINE void complete(struct api *api, struct cuda_call *record)
{
    record->name = name_of_api(api);
    mark_if_captured(record);
    if (wants_site(record->kind) && window_is_open())
        record->site = site_capture();
}

/* A thread that was inside a call when CUPTI shut down is told of no exit. */
COLD static void forget_callbacks(void)
{
    struct call_state *state = &call_state;
    if (state->callback_depth && !state->is_in_hook)
        recorder_call_end(0);
    state->callback_depth = 0;
}

void calls_lose_callbacks(void)
{
    __atomic_store_n(&calls_have_callbacks, false, __ATOMIC_RELAXED);
    forget_callbacks();
}

bool call_enter_hook(struct api *api, struct api_call *call)
{
    struct call_state *state = &call_state;
    if (unlikely(call->role))
        act_on_entry(call);
    if (unlikely(state->callback_depth) && !__atomic_load_n(&calls_have_callbacks, __ATOMIC_RELAXED))
        forget_callbacks();
    if (!(session_mode() & MODE_RECORDS) || unlikely(state->is_in_hook || state->callback_depth))
        return false;
    if (call->function)
        call->record.kernel = kernel_name_find(call->function);
    complete(api, &call->record);
    state->is_in_hook = true;
    state->correlation = 0;
    if (__atomic_load_n(&calls_have_callbacks, __ATOMIC_RELAXED))
        state->unpublished = call;
    else
        recorder_call_begin(&call->record);
    return true;
}

/* CUPTI has shut down, or does not know the function. */
COLD static void publish_late(const struct api_call *call)
{
    recorder_call_begin(&call->record);
}

void call_leave_hook(struct api_call *call, bool is_recorded, int result)
{
    struct call_state *state = &call_state;
    if (is_recorded) {
        if (unlikely(state->unpublished))
            publish_late(call);
        recorder_call_end(result);
        state->unpublished = NULL;
        state->is_in_hook = false;
    }
    if (unlikely(call->role))
        act_on_exit(call, result);
}

static void remember_side(struct call_state *state, uint32_t correlation)
{
    state->correlation = correlation;
    call_remember(correlation, state->side);
}

static void describe(const struct api_callback *callback, struct api_call *call)
{
    api_describe(callback->form.api, callback->form.is_per_thread, callback->arguments, call);
}

static void name_kernel(const struct api_callback *callback, struct cuda_call *record)
{
    if (record->kind == CALL_LAUNCH && !record->kernel && callback->form.api->kind == CALL_LAUNCH &&
        callback->kernel_name)
        record->kernel = name_of_symbol(callback->kernel_name);
}

static void publish(struct call_state *state, const struct api_callback *callback, struct cuda_call *record)
{
    name_kernel(callback, record);
    state->kernel = record->kernel;
    record->correlation = callback->correlation;
    recorder_call_begin(record);
    state->side = window_is_open() ? CALL_WAS_INSIDE : CALL_WAS_OUTSIDE;
    state->lacks_arguments =
        call_kind_has(record->kind, CALL_QUEUES_WORK) && !(record->flags & (CALL_HAS_BYTES | CALL_HAS_STREAM));
    state->is_launch = record->kind == CALL_LAUNCH && !captures_are_open();
    remember_side(state, callback->correlation);
}

static void add_to_open_call(struct call_state *state, const struct api_callback *callback)
{
    const struct api *api = callback->form.api;
    if (!state->correlation) /* a hook began it, and CUDA has started since */
        state->side = window_is_open() ? CALL_WAS_INSIDE : CALL_WAS_OUTSIDE;
    else if (!call_kind_has(api->kind, CALL_QUEUES_WORK | CALL_CHANGES_MEMORY))
        return;
    if (callback->correlation != state->correlation) {
        remember_side(state, callback->correlation);
        if (state->side == CALL_WAS_INSIDE)
            recorder_note(RECORD_CORRELATION, &callback->correlation, sizeof callback->correlation);
    }
    if (state->lacks_arguments && state->side == CALL_WAS_INSIDE && api->read_arguments) {
        struct api_call nested;
        describe(callback, &nested);
        nested.record.kernel = state->kernel;
        name_kernel(callback, &nested.record);
        mark_if_captured(&nested.record);
        recorder_note(RECORD_CALL_ARGUMENTS, &nested.record, sizeof nested.record);
        state->lacks_arguments = false;
    }
}

void call_enter_callback(const struct api_callback *callback)
{
    struct call_state *state = &call_state;
    if (state->is_own)
        return;
    struct api *api = callback->form.api;
    bool is_outermost = state->callback_depth++ == 0 && !state->is_in_hook;
    struct api_call call;
    if (is_outermost || unlikely(api->role))
        describe(callback, &call);
    if (unlikely(api->role)) {
        act_on_entry(&call);
        *callback->scratch = call.began_capture;
    }
    if (is_outermost) {
        complete(api, &call.record);
        publish(state, callback, &call.record);
    } else if (state->unpublished) {
        publish(state, callback, &state->unpublished->record);
        state->unpublished = NULL;
    } else {
        add_to_open_call(state, callback);
    }
}

void call_leave_callback(const struct api_callback *callback, int result)
{
    struct call_state *state = &call_state;
    if (state->is_own || !state->callback_depth) /* the call that starts CUDA may have had no entry */
        return;
    if (--state->callback_depth == 0) {
        if (state->is_launch && !result)
            call_remember(state->correlation, state->side | CALL_OWES_KERNEL);
        state->lacks_arguments = state->is_launch = false;
        if (!state->is_in_hook)
            recorder_call_end(result);
    }
    uint8_t role = callback->form.api->role;
    /* The window closes after the outermost call, so that the call itself is whole. */
    if (unlikely(role) && (role != ROLE_STOP_PROFILER || !(state->callback_depth || state->is_in_hook))) {
        struct api_call call;
        describe(callback, &call);
        call.began_capture = *callback->scratch;
        act_on_exit(&call, result);
    }
}
