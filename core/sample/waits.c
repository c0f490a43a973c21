#include "core/sample/waits.h"

#include "core/cuda_libraries.h"

#include <fnmatch.h>
#include <string.h>

#define NEAR_FRAMES 6
#define PAUSE "\xf3\x90"

/* `patterns` end with a zero each, and the last with two. */
static bool matches(const char *text, const char *patterns)
{
    for (; *patterns; patterns += strlen(patterns) + 1) {
        if (fnmatch(patterns, text, 0) == 0)
            return true;
    }
    return false;
}

static bool has_function(const named_stack *stack, size_t depth, const char *patterns)
{
    for (size_t index = 0; index < MIN(depth, stack->count); index++) {
        if (matches(stack->items[index].function->name, patterns))
            return true;
    }
    return false;
}

static bool is_of_cuda(const struct function *function)
{
    if (!(function->flags & FUNCTION_IS_SYSTEM) || function->flags & FUNCTION_IS_PYTHON)
        return false;
    return function_is_of_static_cudart(function->name, function->file) ||
           (strncmp(function->module, "libcu", strlen("libcu")) == 0 &&
            library_owner_of(function->module) == LIBRARY_CUDA_CORE);
}

/* The outermost of the system's frames at the top of the stack that is CUDA's, or NULL. A name like the runtime's
 * is the runtime's if it calls one of the static cudart's inner functions. */
static const struct function *cuda_entry(const named_stack *stack, bool *has_caller)
{
    const struct function *entry = NULL, *callee = NULL;
    *has_caller = false;
    array_each (call, stack) {
        const struct function *function = call->function;
        if (is_of_cuda(function) || (entry && entry == callee && matches(entry->name, "libcudart_static_*\0") &&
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
    while (depth + 1 < stack->count &&
           (strcmp(stack->items[depth].function->module, "[vdso]") == 0 ||
            matches(stack->items[depth].function->name, "*clock_gettime*\0*gettimeofday*\0")))
        depth++;
    if (!matches(stack->items[depth].function->module, "libcuda.so*\0"))
        return false;
    return depth || (raw->sample.state == STATE_WORKING && matches(entry->name, "cuMemcpy*\0cudaMemcpy*\0") &&
                     !strstr(entry->name, "Async"));
}

/* A timer's interrupt lands just after the slow instruction of a spin loop. */
static bool follows_pause(const struct raw_sample *raw)
{
    const struct native_frame *top = raw->native;
    const uint8_t *code = raw->native_count && top->module ? module_bytes(top->module, top->address - 2, 2) : NULL;
    return code && memcmp(code, PAUSE, 2) == 0;
}

static bool is_spinning(const struct raw_sample *raw, const named_stack *stack)
{
    if (!raw->native_count)
        return false;
    const struct function *top = stack->items[0].function;
    if (top->flags & FUNCTION_IS_SYSTEM &&
        (has_function(stack, 1, "*sched_yield\0pthread_spin_lock\0") ||
         (raw->sample.state == STATE_WORKING && matches(top->module, "libgomp*\0libomp*\0libiomp*\0") &&
          (top->flags & FUNCTION_IS_UNNAMED || matches(top->name, "*wait*\0*barrier*\0*thread_start\0*yield*\0")))))
        return true;
    return raw->sample.state == STATE_WORKING && (follows_pause(raw) || strcmp(top->name, "blas_thread_server") == 0);
}

/* A futex serves both mutexes and conditions. Python's locks all look like conditions, but its ways to wait for work
 * are in a few modules of its standard library. */
static bool waits_for_work(const named_stack *stack)
{
    array_each (call, stack) {
        const struct function *function = call->function;
        if (function->flags & FUNCTION_IS_PYTHON)
            return function->flags & FUNCTION_IS_SYSTEM && !matches(function->module, "socket.py\0ssl.py\0");
        if (!(function->flags & FUNCTION_IS_SYSTEM))
            break;
    }
    return !has_function(stack, NEAR_FRAMES, "*[mM]utex*[lL]ock*\0*[rR][wW][lL]ock*\0*lll_lock_wait*\0") ||
           has_function(stack, NEAR_FRAMES, "*cond*wait*\0");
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

/* Whether one of the innermost calls is to such a function of Python's standard library. */
static bool has_standard_call(const named_stack *stack, size_t depth, const char *names, const char *modules)
{
    const uint32_t flags = FUNCTION_IS_PYTHON | FUNCTION_IS_SYSTEM;
    for (size_t index = 0; index < MIN(depth, stack->count); index++) {
        const struct function *function = stack->items[index].function;
        if ((function->flags & flags) == flags && matches(function->module, modules) && matches(function->name, names))
            return true;
    }
    return false;
}

static bool is_idle(const struct raw_sample *raw, const named_stack *stack)
{
    enum thread_state state = raw->sample.state;
    /* Open MPI's daemon is the child of a program that was started without mpirun. */
    bool is_launcher = !raw->python_count && (raw->has_children || has_function(stack, SIZE_MAX, "orte_daemon\0"));
    if (state == STATE_GIL)
        return false;
    if (is_launcher && state != STATE_LOCK && (raw->awaits_event || has_function(stack, 1, "*read\0")))
        return true;
    if (!raw->is_worker &&
        !has_standard_call(stack, SIZE_MAX, "*main\0", "spawn.py\0forkserver.py\0resource_tracker.py\0"))
        return false;
    /* Helpers that a runtime or a library starts for itself. */
    if (stack->count && !(raw->sample.flags & SAMPLE_IS_CUT) && !has_own_frame(stack, state == STATE_SLEEP))
        return true;
    return has_standard_call(stack, 2 * NEAR_FRAMES, "*get\0", "queue.py\0queues.py\0") ||
           has_standard_call(stack, NEAR_FRAMES, "*\0", "resource_tracker.py\0") ||
           (raw->awaits_event && waits_for_work(stack));
}

void waits_judge(struct raw_sample *raw, const named_stack *stack)
{
    struct sample *sample = &raw->sample;
    bool has_caller;
    const struct function *cuda = cuda_entry(stack, &has_caller);
    if (state_is_on_cpu(sample->state)) {
        if (cuda && (matches(cuda->name, "cu*Synchronize*\0") || driver_is_polling(raw, stack, cuda)))
            sample->state = STATE_SPINNING_FOR_GPU;
        else if (is_spinning(raw, stack))
            sample->state = cuda ? STATE_SPINNING_FOR_GPU : STATE_SPINNING;
    } else if (cuda && has_caller && sample->state != STATE_OTHER) {
        sample->state = STATE_GPU;
    } else if (is_idle(raw, stack)) {
        sample->flags |= SAMPLE_IS_IDLE;
    }
}
