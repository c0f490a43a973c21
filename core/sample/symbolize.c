#include "core/sample/symbolize.h"

#include "core/demangle.h"
#include "core/function_flags.h"
#include "core/meanings.h"
#include "core/stacks/instructions.h"
#include "core/stacks/symbols.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define EVALUATOR "_PyEval_EvalFrameDefault"
#define MOST_STALE_FRAMES 3
#define MOST_PLACES 2000000 /* of one module */

/* A run of a module's calls. */
struct place_range {
    uint32_t first, count;
};

static void add_place(struct generated_code *generated, struct module *module, uint64_t address,
                      const struct source_place *place, bool is_system)
{
    const char *file = place->defining_file ?: place->file, *symbol = place->symbol;
    struct function wanted = {NULL, module->name, (char *)file, .line = MAX(place->defining_line, 0)};
    wanted.flags = function_flags_of(symbol, file, module->path, is_system);
    if (name_means(symbol, MEANS_V8_INTERPRETER)) { /* each function that V8 has not compiled has such a frame */
        wanted = (struct function){text_copy(UNNAMED_JAVASCRIPT), .module = GENERATED_CODE};
    } else if (symbol && module->listed_by) {
        generated_describe(generated, module, symbol, &wanted);
        wanted.name = text_copy(wanted.name);
    } else if (symbol && strstr(symbol, "[go.shape.") && strrchr(symbol, ']')) { /* as Go's own tracebacks have it */
        wanted.name = text_format("%.*s[...%s", (int)strcspn(symbol, "["), symbol, strrchr(symbol, ']'));
    } else if (symbol) {
        wanted.name = text_format("%.*s", (int)symbol_plain_length(symbol), symbol);
    } else {
        uint64_t start = module_function_start(module, address);
        wanted.name = start ? text_format("%s+0x%" PRIx64, module->name, start) : text_format("%s+?", module->name);
        wanted.flags |= FUNCTION_IS_UNNAMED;
    }
    bool is_in_its_file = file && place->file && strcmp(file, place->file) == 0;
    uint32_t line = is_in_its_file ? (uint32_t)place->line : module->listed_by ? wanted.line : 0;
    *array_push(&module->calls) = (struct call){function_table_add(&module->functions, wanted), .line = line};
    free(wanted.name);
}

/* System libraries get only their symbols: their debug information is large, and says nothing of the program. */
static struct place_range places_at(struct generated_code *generated, struct module *module, uint64_t address)
{
    const struct place_range *known = map_find(&module->places, address);
    if (known)
        return *known;
    if (!module->has_tried_symbols) {
        errno = 0;
        module->symbols = module_open_symbols(module);
        module->has_tried_symbols = module->symbols || errno != EMFILE;
    }
    bool is_system = module_is_of_system(module->name, module->path);
    source_places found = {0};
    if (module->symbols && !is_system)
        symbols_look_up(module->symbols, address, &found);
    else
        array_push(&found)->symbol = module->symbols ? symbols_function_at(module->symbols, address) : NULL;
    struct place_range range = {module->calls.count, found.count};
    array_each (place, &found)
        add_place(generated, module, address, place, is_system);
    array_free(&found);
    if (range.first < MOST_PLACES)
        *(struct place_range *)map_add(&module->places, address, sizeof range) = range;
    else
        module->calls.count = range.first; /* they are read before the next is added */
    return range;
}

static void add_native(struct generated_code *generated, const struct native_frame *frame,
                       const struct function *kernel, named_stack *stack)
{
    if (frame->module) {
        struct place_range range = places_at(generated, frame->module, frame->address);
        for (uint32_t index = 0; index < range.count; index++)
            *array_push(stack) = frame->module->calls.items[range.first + index];
        return;
    }
    const struct function *function = generated_function_at(generated, frame, kernel);
    *array_push(stack) = (struct call){function, .line = function->line};
}

/* A program that has the interpreter linked in keeps its own functions. */
static bool is_of_interpreter(const struct function *function, const struct module *interpreter)
{
    const char *name = function->name + (function->name[0] == '_');
    return function->module == interpreter->name && (function->flags & FUNCTION_IS_SYSTEM || !strncmp(name, "Py", 2));
}

static bool is_evaluator(const struct function *function)
{
    return function->name[0] == '_' && strcmp(function->name, EVALUATOR) == 0;
}

/* Each call of the evaluation loop runs the Python calls up to the next entry. They are paired from the outside, since
 * the innermost may have changed between the two readings, or lie in a part of the loop that has no name. */
static void weave(const struct raw_sample *raw, named_stack *stack)
{
    const struct call *python = raw_sample_python(raw);
    size_t native_count = stack->count, next = 0, entries = 0, evaluators = 0;
    for (size_t index = 0; index < raw->python_count; index++)
        entries += python[index].is_entry || index + 1 == raw->python_count;
    array_each (call, stack)
        evaluators += is_evaluator(call->function);
    if (raw->sample.flags & SAMPLE_IS_CUT)
        entries = MIN(entries, evaluators);

    for (size_t index = 0; index < native_count; index++) {
        struct call call = stack->items[index];
        if (!is_of_interpreter(call.function, raw->interpreter)) {
            *array_push(stack) = call;
            continue;
        }
        evaluators -= is_evaluator(call.function);
        for (; entries > evaluators; entries--) {
            do
                *array_push(stack) = python[next++];
            while (next < raw->python_count && !python[next - 1].is_entry);
        }
    }
    while (next < raw->python_count)
        *array_push(stack) = python[next++];
    stack->count -= native_count;
    memmove(stack->items, stack->items + native_count, stack->count * sizeof *stack->items);
}

/* Where no Python code runs, as at the start and the end, one function stands for all of the interpreter's. */
static void fold_interpreter(struct module *interpreter, named_stack *stack)
{
    struct function whole = {"(interpreter)", interpreter->name, .flags = FUNCTION_IS_SYSTEM};
    array_each (call, stack) {
        if (name_means(call->function->name, MEANS_PYTHON_START))
            whole.name = "(interpreter starting)";
        else if (name_means(call->function->name, MEANS_PYTHON_EXIT))
            whole.name = PYTHON_EXIT_FUNCTION;
    }
    struct call folded = {.function = function_table_add(&interpreter->functions, whole)};
    size_t kept = 0;
    array_each (call, stack) {
        if (!is_of_interpreter(call->function, interpreter))
            stack->items[kept++] = *call;
        else if (!kept || stack->items[kept - 1].function != folded.function)
            stack->items[kept++] = folded;
    }
    stack->count = kept;
}

/* Symbols tell apart functions that have no unwind rules, and so show that a guess found what an earlier call left. */
static bool calls_another(const struct native_frame *caller, const struct native_frame *callee)
{
    const struct module *module = callee->module;
    uint64_t target = module && module == caller->module && module->symbols
                          ? instruction_call_target(module, caller->address + 1)
                          : 0;
    const char *called = target ? symbols_function_at(module->symbols, target) : NULL;
    return called && called != symbols_function_at(module->symbols, callee->address);
}

/* In a stripped library, what the program called may have jumped on to a function without a name. */
static void add_imported_callee(struct module *module, uint64_t stub, struct module *library, named_stack *stack)
{
    struct function wanted = *stack->items[stack->count - 1].function;
    uint64_t slot;
    if (!library || library == module || !(wanted.flags & FUNCTION_IS_UNNAMED) ||
        !instructions_are_stub(module, stub, &slot) ||
        !(wanted.name = (char *)symbols_import_at(module->symbols, slot)))
        return;
    wanted.flags &= ~FUNCTION_IS_UNNAMED;
    *array_push(stack) = (struct call){.function = function_table_add(&library->functions, wanted)};
}

/* A function that ends by jumping to another leaves no frame, but its caller's instruction still names it. Only the
 * user's own code is read for that, since a large library's would be paged in. */
static void add_vanished_callee(struct generated_code *generated, const struct native_frame *caller,
                                const struct native_frame *callee, named_stack *stack)
{
    struct module *module = caller->module;
    struct place_range range = places_at(generated, module, caller->address);
    if (!module->symbols || module->calls.items[range.first + range.count - 1].function->flags &
                                (FUNCTION_IS_SYSTEM | FUNCTION_IS_INSTALLED))
        return;
    uint64_t target = instruction_call_target(module, caller->address + 1);
    const char *called = target ? symbols_function_at(module->symbols, target) : NULL;
    if (target && !called)
        add_imported_callee(module, target, callee->module, stack);
    if (!called || called == symbols_function_at(module->symbols, target - 1)) /* not a function's start */
        return;
    range = places_at(generated, module, target);
    const struct function *function = module->calls.items[range.first + range.count - 1].function;
    if (strcmp(function->name, stack->items[stack->count - 1].function->name) != 0)
        *array_push(stack) = (struct call){function, .line = function->line};
}

void symbolize_stack(struct generated_code *generated, const struct raw_sample *raw, named_stack *stack)
{
    stack->count = 0;
    const struct native_frame *callee = NULL;
    for (size_t index = 0, doubts = 0; index < raw->native_count; index++) {
        const struct native_frame *frame = &raw->native[index];
        doubts = frame->is_guessed ? MOST_STALE_FRAMES : doubts;
        if (callee && doubts && calls_another(frame, callee)) {
            doubts--;
            continue;
        }
        if (callee && frame->module && !frame->is_guessed)
            add_vanished_callee(generated, frame, callee, stack);
        add_native(generated, frame, raw->kernel, stack);
        callee = frame;
        doubts = 0;
    }
    if (raw->python_count)
        weave(raw, stack);
    else if (raw->interpreter)
        fold_interpreter(raw->interpreter, stack);
}
