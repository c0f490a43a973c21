#include "core/stacks/numba.h"

#include "core/clock.h"
#include "core/demangle.h"
#include "core/meanings.h"
#include "core/stacks/jit_objects.h"
#include "core/stacks/python_stack.h"
#include "core/stacks/remote.h"

#include <string.h>

#define MOST_THREADS 16
#define MOST_FRAMES 64
#define MOST_MODULES 65536
#define ENVIRONMENT "_ZN08NumbaEnv"
#define MADE_UP_MODULE "_3cdynamic_3e" /* as it spells <dynamic> */
#define LOOP_BODY "__numba_parfor_gufunc_"

static void remove_parts(char *name, const char *start, const char *end)
{
    for (char *part, *rest; (part = strstr(name, start)) && (rest = strstr(part, end));) {
        rest += strlen(end);
        memmove(part, rest, strlen(rest) + 1);
    }
}

/* Numba's tags hold a counter and the compiler's flags, which say nothing to a reader and differ between runs. */
static char *without_tags(const char *symbol)
{
    char *name = symbol_demangle(symbol, false) ?: text_copy(symbol);
    remove_parts(name, "[abi:", "]");
    remove_parts(name, "_3clocals_3e", "::"); /* as it spells <locals> */
    return name;
}

static bool is_users_function(const char *symbol)
{
    char *name = without_tags(symbol);
    bool is_users = !strstr(name, MADE_UP_MODULE) && !name_means(name, MEANS_LANGUAGE_LIBRARY);
    free(name);
    return is_users;
}

enum definition { ABSENT, COPY, OWN };

static enum definition definition_of(const struct module *module, const char *symbol)
{
    Elf *elf = dw.elf_memory((char *)module->image, module->size);
    enum definition found = ABSENT;
    for (struct symbol_walk walk = {elf, .table_type = SHT_SYMTAB}; !found && libdw_next_symbol(&walk);) {
        if (strcmp(walk.name, symbol) == 0)
            found = GELF_ST_BIND(walk.symbol.st_info) == STB_GLOBAL ? OWN : COPY;
    }
    dw.elf_end(elf);
    return found;
}

/* An object has a variable for each function that went into it, even where no code is left under that name. This gives
 * the symbol of the first of the user's, on the heap; or NULL. */
static char *find_part(const struct module *module, bool must_be_inlined)
{
    Elf *elf = dw.elf_memory((char *)module->image, module->size);
    char *part = NULL;
    for (struct symbol_walk walk = {elf, .table_type = SHT_SYMTAB}; !part && libdw_next_symbol(&walk);) {
        if (strncmp(walk.name, ENVIRONMENT, strlen(ENVIRONMENT)) != 0)
            continue;
        part = text_format("_ZN%s", walk.name + strlen(ENVIRONMENT));
        if (!is_users_function(part) || (must_be_inlined && definition_of(module, part))) {
            free(part);
            part = NULL;
        }
    }
    dw.elf_end(elf);
    return part;
}

bool numba_hides_calls(const struct module *module, const char *symbol)
{
    char *part = definition_of(module, symbol) == OWN || strstr(symbol, LOOP_BODY) ? find_part(module, true) : NULL;
    bool is_found = part;
    free(part);
    return is_found;
}

/* Numba makes up a function for the body of each parallel loop, and one to call each method of a class. */
char *numba_readable_name(pid_t pid, const struct module *module, const char *symbol)
{
    symbol = strstr(symbol, "._ZN") ? strstr(symbol, "._ZN") + 1 : symbol; /* a wrapper's has a prefix */
    char *owner = NULL;
    if (strstr(symbol, LOOP_BODY))
        owner = jit_objects_find_caller(pid, module->listed_by, symbol, is_users_function);
    else if (strstr(symbol, "_ZN13" MADE_UP_MODULE))
        owner = find_part(module, false);
    char *name = without_tags(owner ?: symbol);
    free(owner);
    return name;
}

struct wanted {
    char module[256]; /* with dots */
    const char *function;
};

static bool split_name(const char *name, struct wanted *wanted)
{
    size_t length = 0;
    for (const char *end; (end = strstr(name, "::")) && length + (end - name) + 1 < sizeof wanted->module;
         name = end + 2) {
        length = (char *)mempcpy(wanted->module + length, name, end - name) - wanted->module;
        wanted->module[length++] = '.';
    }
    wanted->module[length ? length - 1 : 0] = '\0';
    wanted->function = name;
    return length;
}

static uint64_t code_of(struct python_objects *objects, uint64_t globals, const struct wanted *wanted)
{
    uint64_t module = python_find_module(objects, globals, wanted->module);
    uint64_t function = python_attribute(objects, python_attribute(objects, module, wanted->function), "py_func");
    return strcmp(python_function_name(objects->python, function).text, wanted->function) == 0
               ? python_function_code(objects->python, function)
               : 0;
}

const struct function *numba_find_source(struct python python, pid_t pid, struct function_table *functions,
                                         const char *name)
{
    struct wanted wanted;
    if (!python.runtime || !split_name(name, &wanted))
        return NULL;
    remote_begin(python.context = memory_new(sizeof(struct remote)), pid, NULL);
    struct python_objects objects = {&python, .most_keys = MOST_MODULES};
    struct python_frame frames[MOST_FRAMES], found = {.offset = -1};
    uint64_t owner = 0, thread = 0;
    for (int left = MOST_THREADS; !found.code && left && (thread = python_next_thread(&python, &owner, thread));
         left--) {
        bool is_whole;
        size_t count = python_walk(&python, thread, frames, MOST_FRAMES, &is_whole);
        if (count) /* the outermost is the least likely to have ended */
            found.code = code_of(&objects, python_frame_globals(&python, frames[count - 1].address), &wanted);
    }
    struct python_names names = {0};
    struct call call;
    bool is_found = found.code && python_names_describe(&names, &python, functions, &found, CODE_HAS_MOVED,
                                                        clock_ns(CLOCK_MONOTONIC), &call);
    python_names_free(&names);
    map_free(&objects.hints);
    free(python.context);
    return is_found ? call.function : NULL;
}
