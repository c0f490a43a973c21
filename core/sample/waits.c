#include "core/sample/waits.h"

#include "core/meanings.h"
#include "core/stacks/instructions.h"

#include <string.h>

#define NEAR_FRAMES 6

static bool has_function(const named_stack *stack, size_t depth, enum name_meaning meaning)
{
    for (size_t index = 0; index < MIN(depth, stack->count); index++) {
        if (name_means(stack->items[index].function->name, meaning))
            return true;
    }
    return false;
}

static bool is_of_cuda(const struct function *function)
{
    if (!(function->flags & FUNCTION_IS_SYSTEM) || function->flags & FUNCTION_IS_PYTHON)
        return false;
    return function_is_of_static_cudart(function->name, function->file) ||
           name_means(function->module, MEANS_CUDA_CORE);
}

/* The outermost of the system's frames at the top of the stack that is CUDA's, or NULL. A name like the runtime's
 * is the runtime's if it calls one of the static cudart's inner functions. */
static const struct function *cuda_entry(const named_stack *stack, bool *has_caller)
{
    const struct function *entry = NULL, *callee = NULL;
    *has_caller = false;
    array_each (call, stack) {
        const struct function *function = call->function;
        if (is_of_cuda(function) || (entry && entry == callee && name_means(entry->name, MEANS_STATIC_CUDART) &&
                                     function_is_of_static_cudart(function->name, false)))
            entry = function;
        else if ((*has_caller = !(function->flags & FUNCTION_IS_SYSTEM)))
            break;
        callee = function;
    }
    return entry;
}

/* By default the driver waits in a loop that polls the clock, under whichever call has to wait. In a blocking copy,
 * the loop's own code counts too, but not the C library's copying of pageable memory. */
static bool driver_is_polling(const struct raw_sample *raw, const named_stack *stack, const struct function *entry)
{
    size_t depth = 0;
    while (depth + 1 < stack->count && (name_means(stack->items[depth].function->module, MEANS_CLOCK) ||
                                        name_means(stack->items[depth].function->name, MEANS_CLOCK)))
        depth++;
    return name_means(stack->items[depth].function->module, MEANS_CUDA_DRIVER) &&
           (depth || (raw->sample.state == STATE_WORKING && name_means(entry->name, MEANS_BLOCKING_COPY)));
}

/* A timer's interrupt lands just after the slow instruction of a spin loop. */
static bool follows_pause(const struct raw_sample *raw)
{
    const struct native_frame *top = raw->native;
    return raw->native_count && top->module && instruction_is_pause(top->module, top->address);
}

static bool is_spinning(const struct raw_sample *raw, const named_stack *stack)
{
    if (!raw->native_count)
        return false;
    const struct function *top = stack->items[0].function;
    if (name_means(top->name, MEANS_SPIN) || (top->flags & FUNCTION_IS_SYSTEM && name_means(top->name, MEANS_YIELD)))
        return true;
    if (raw->sample.state != STATE_WORKING)
        return false;
    if (name_means(top->name, MEANS_OPENBLAS_WAIT) && name_means(top->module, MEANS_OPENBLAS))
        return true;
    return follows_pause(raw) || (name_means(top->module, MEANS_OPENMP) &&
                                  (top->flags & FUNCTION_IS_UNNAMED || name_means(top->name, MEANS_WAIT) ||
                                   name_means(top->name, MEANS_OPENMP_IDLE)));
}

/* A futex serves both mutexes and conditions. Python's locks all look like conditions, but its ways to wait for work
 * are in a few modules of its standard library. */
static bool waits_for_work(const named_stack *stack)
{
    array_each (call, stack) {
        const struct function *function = call->function;
        if (function->flags & FUNCTION_IS_PYTHON)
            return function->flags & FUNCTION_IS_SYSTEM && !name_means(function->module, MEANS_NETWORK);
        if (name_means(function->name, MEANS_SIMPLE_QUEUE) || name_means(function->module, MEANS_SIMPLE_QUEUE))
            return true;
        if (!(function->flags & FUNCTION_IS_SYSTEM))
            break;
    }
    if (has_function(stack, 2 * NEAR_FRAMES, MEANS_JAVA_LOCK))
        return false;
    return !has_function(stack, NEAR_FRAMES, MEANS_MUTEX) || has_function(stack, NEAR_FRAMES, MEANS_CONDITION);
}

/* With `is_in_program`, a shared library's do not count. */
static bool has_own_frame(const named_stack *stack, bool is_in_program)
{
    array_each (call, stack) {
        const struct function *function = call->function;
        if (!(function->flags & FUNCTION_IS_SYSTEM) && !(is_in_program && strstr(function->module, ".so")))
            return true;
    }
    return false;
}

/* Whether one of the innermost calls is to such a function of Python's standard library. Any of the tracker's is. */
static bool has_standard_call(const named_stack *stack, size_t depth, enum name_meaning meaning)
{
    const uint32_t flags = FUNCTION_IS_PYTHON | FUNCTION_IS_SYSTEM;
    for (size_t index = 0; index < MIN(depth, stack->count); index++) {
        const struct function *function = stack->items[index].function;
        if ((function->flags & flags) == flags && name_means(function->module, meaning) &&
            (meaning == MEANS_RESOURCE_TRACKER || name_means(function->name, meaning)))
            return true;
    }
    return false;
}

static enum awaited awaited_in(const struct raw_sample *raw)
{
    return raw->python_count ? raw_sample_python(raw)->awaited : AWAITED_NOTHING;
}

static bool is_idle(const struct raw_sample *raw, const named_stack *stack)
{
    enum thread_state state = raw->sample.state;
    /* Open MPI's daemon is the child of a program that was started without mpirun. */
    bool is_launcher = !raw->python_count && (raw->has_children || has_function(stack, SIZE_MAX, MEANS_MPI_DAEMON));
    if (state == STATE_GIL)
        return false;
    if (awaited_in(raw))
        return awaited_in(raw) == AWAITED_CLIENT || (awaited_in(raw) == AWAITED_TASK && raw->is_worker);
    if (is_launcher && state != STATE_LOCK && (raw->awaits_event || has_function(stack, 1, MEANS_READ)))
        return true;
    if (!raw->is_worker && !has_standard_call(stack, SIZE_MAX, MEANS_WORKER_MAIN))
        return false;
    /* Helpers that a runtime or a library starts for itself. */
    if (stack->count && !(raw->sample.flags & SAMPLE_IS_CUT) && !has_own_frame(stack, state == STATE_SLEEP))
        return true;
    return has_standard_call(stack, 2 * NEAR_FRAMES, MEANS_QUEUE_GET) ||
           has_standard_call(stack, NEAR_FRAMES, MEANS_RESOURCE_TRACKER) ||
           (raw->awaits_event && waits_for_work(stack));
}

/* Java sleeps on a futex and an event loop in its poller, so that they can be interrupted. */
static bool is_sleep_in_disguise(const struct raw_sample *raw, const named_stack *stack)
{
    if (raw->sample.state == STATE_LOCK)
        return has_function(stack, NEAR_FRAMES, MEANS_JAVA_SLEEP);
    return raw->sample.state == STATE_IO && awaited_in(raw) == AWAITED_TIMER;
}

bool waits_is_own_work(const named_stack *stack)
{
    return !has_function(stack, SIZE_MAX, MEANS_COMMUNICATION) && !has_function(stack, SIZE_MAX, MEANS_DISTRIBUTED) &&
           !has_function(stack, SIZE_MAX, MEANS_MPI_FINALIZE);
}

void waits_judge(struct raw_sample *raw, const named_stack *stack)
{
    struct sample *sample = &raw->sample;
    bool has_caller;
    const struct function *cuda = cuda_entry(stack, &has_caller);
    /* Python's locks serve for news too, but those that processes share are mostly semaphores. */
    if (sample->turn && sample->state == STATE_LOCK && !(sample->turn_flags & TURN_IS_SHARED && raw->python_count) &&
        !waits_for_work(stack))
        sample->turn_flags |= TURN_IS_LOCK;
    if (sample->wait && !(sample->wait & WAIT_IS_JOIN) && sample->state == STATE_LOCK && !waits_for_work(stack))
        sample->wait |= WAIT_IS_FOR_LOCK;
    /* It listens, but a request is under way. */
    if ((awaited_in(raw) && awaited_in(raw) != AWAITED_CLIENT) || sample->state == STATE_SLEEP)
        sample->turn_flags &= ~TURN_IS_SERVING;
    if (state_is_on_cpu(sample->state)) {
        if (cuda && (name_means(cuda->name, MEANS_CUDA_SYNC) || driver_is_polling(raw, stack, cuda)))
            sample->state = STATE_SPINNING_FOR_GPU;
        else if (is_spinning(raw, stack))
            sample->state = cuda ? STATE_SPINNING_FOR_GPU : STATE_SPINNING;
    } else if (cuda && has_caller && sample->state != STATE_OTHER) {
        sample->state = STATE_GPU;
    } else if (is_sleep_in_disguise(raw, stack)) {
        /* Unlike an event loop's, Java's sleep is no wait for news. */
        sample->turn_flags &= sample->state == STATE_LOCK ? ~(TURN_HAS_WAKER | TURN_IS_LOCK) : ~0;
        sample->state = STATE_SLEEP;
    } else if (is_idle(raw, stack)) {
        sample->flags |= SAMPLE_IS_IDLE;
    }
}
