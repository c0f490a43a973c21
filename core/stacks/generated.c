#include "core/stacks/generated.h"

#include "core/clock.h"
#include "core/meanings.h"
#include "core/samples.h"
#include "core/stacks/interpreter.h"
#include "core/stacks/mappings.h"
#include "core/stacks/numba.h"
#include "core/stacks/v8_names.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READING_INTERVAL_NS (20 * NS_PER_MS)
#define SEARCH_INTERVAL_NS (200 * NS_PER_MS)
#define SEARCH_REST 200 /* times as long as listing the libraries took */
#define LARGEST_FILE (64 * MIB)
#define SAMPLES_BEFORE_ADVICE 50

static int compare_functions(const void *left, const void *right)
{
    const struct generated_function *a = left, *b = right;
    return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->order, b->order);
}

/* Anybody may create the file, so it is believed only if it is our user's or the process's. */
static FILE *open_map(const struct generated_code *code)
{
    char path[40];
    struct stat status, process = {0};
    snprintf(path, sizeof path, "/proc/%d", code->pid);
    stat(path, &process);
    snprintf(path, sizeof path, "/tmp/perf-%d.map", code->pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    bool has_news = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
                    status.st_size > code->bytes_read &&
                    (status.st_uid == geteuid() || status.st_uid == process.st_uid);
    FILE *file = has_news && lseek(fd, code->bytes_read, SEEK_SET) >= 0 ? fdopen(fd, "r") : NULL;
    if (!file && fd >= 0)
        close(fd);
    return file;
}

static void read_new_lines(struct generated_code *code)
{
    FILE *file = open_map(code);
    if (!file)
        return;
    char *line = NULL, *next;
    size_t size = 0;
    for (ssize_t length; code->bytes_read < (off_t)LARGEST_FILE && (length = getline(&line, &size, file)) > 0 &&
                         line[length - 1] == '\n';
         code->bytes_read += length) {
        struct generated_function function = {.start = strtoull(line, &next, 16), .order = code->functions.count};
        function.size = strtoull(next, &next, 16);
        line[length - 1] = '\0';
        if (function.size && *next == ' ') {
            function.name = text_copy(next + 1);
            *array_push(&code->functions) = function;
        }
    }
    free(line);
    fclose(file);
}

static void search_library(struct generated_code *code, struct mappings *mappings, struct mapping *mapping)
{
    const char *name = basename(mapping->path);
    bool is_java = !code->hotspot && name_means(name, MEANS_JAVA);
    code->is_node |= name_means(name, MEANS_NODE);
    if (!is_java)
        return;
    mapping_open(mappings, mapping);
    struct symbols *symbols = mapping->module ? module_open_symbols(mapping->module) : NULL;
    code->hotspot = hotspot_open(code->pid, symbols, mapping->bias);
    symbols_close(symbols);
}

/* These two have mappings of their own, since the process's belong to the sampling thread. */
static void find_python(struct generated_code *code)
{
    struct modules modules = {0};
    struct mappings mappings = {&modules, .pid = code->pid};
    struct interpreter interpreter = {0};
    struct remote *remote = memory_new(sizeof *remote);
    mappings_read(&mappings);
    remote_begin(remote, code->pid, NULL);
    interpreter_find(&interpreter, &mappings, remote);
    if (interpreter.module)
        code->python = interpreter.python;
    code->python.context = NULL; /* each search brings its own */
    code->has_sought_python = true;
    interpreter_free(&interpreter);
    free(remote);
    mappings_clear(&mappings);
    modules_free(&modules);
}

static void search_for_compilers(struct generated_code *code, int64_t now_ns)
{
    struct modules modules = {0};
    struct mappings mappings = {&modules, .pid = code->pid};
    mappings_read(&mappings);
    code->next_search_ns = now_ns + MAX(SEARCH_INTERVAL_NS, SEARCH_REST * (clock_ns(CLOCK_MONOTONIC) - now_ns));
    array_each (mapping, &mappings.list) {
        if (mapping->inode && !map_find(&code->libraries, mapping->inode)) {
            map_add(&code->libraries, mapping->inode, sizeof(bool));
            search_library(code, &mappings, mapping);
        }
    }
    mappings_clear(&mappings);
    modules_free(&modules);
}

static void read_new_functions(struct generated_code *code)
{
    size_t count = code->functions.count;
    read_new_lines(code);
    if (code->functions.count > count)
        array_sort(&code->functions, compare_functions);
    code->read_ns = clock_ns(CLOCK_MONOTONIC);
}

static struct generated_function *listed_at(const struct generated_code *code, uint64_t address)
{
    size_t low = 0, high = code->functions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (code->functions.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    struct generated_function *nearest = low ? &code->functions.items[low - 1] : NULL;
    return nearest && address - nearest->start < nearest->size ? nearest : NULL;
}

static struct function with_source(char *name, const struct function *source)
{
    return (struct function){name, GENERATED_CODE, source->file, source->line,
                             .flags = name_means(source->file, MEANS_PYTHON_LIBRARY) ? FUNCTION_IS_INSTALLED : 0};
}

/* Without debug information, the place of a function is that of the Python function of its name. */
static const struct function *function_of_symbol(struct generated_code *code, const struct module *module,
                                                 const char *symbol)
{
    if (!code->has_sought_python)
        find_python(code);
    char *name = numba_readable_name(code->pid, module, symbol);
    const struct function *source = name_means(name, MEANS_LANGUAGE_LIBRARY)
                                        ? NULL
                                        : numba_find_source(code->python, code->pid, &code->named, name);
    struct function wanted =
        source ? with_source(source->name, source) : (struct function){name, .module = GENERATED_CODE};
    wanted.flags |= source && numba_hides_calls(module, symbol) ? FUNCTION_HIDES_CALLS : 0;
    const struct function *function = function_table_add(&code->named, wanted);
    free(name);
    return function;
}

void generated_describe(struct generated_code *code, const struct module *module, const char *symbol,
                        struct function *function)
{
    const struct function **known = map_add(&code->by_symbol, hash_bytes(symbol, strlen(symbol), 0), sizeof(void *));
    *known = *known ?: function_of_symbol(code, module, symbol);
    bool has_lines = function->file;
    if ((*known)->file || !has_lines)
        *function = **known;
    function->name = (*known)->name;
    function->flags &= ~(has_lines ? FUNCTION_HIDES_CALLS : 0);
}

const struct function *generated_function_at(struct generated_code *code, const struct native_frame *frame,
                                             const struct function *kernel)
{
    uint64_t address = frame->address;
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (!code->hotspot && now_ns >= code->next_search_ns && !listed_at(code, address))
        search_for_compilers(code, now_ns);
    if (now_ns - code->read_ns > READING_INTERVAL_NS)
        read_new_functions(code);
    const struct function *method =
        code->hotspot ? hotspot_function_at(code->hotspot, &code->named, address, frame->method, now_ns) : NULL;
    if (method)
        return method;
    struct generated_function *listed = listed_at(code, address);
    struct function wanted = {listed ? listed->name : NULL, .module = GENERATED_CODE};
    const struct function *script = wanted.name ? v8_function_named(&code->named, wanted.name) : NULL;
    if (script)
        return script;
    if (kernel && !listed)
        wanted = with_source(kernel->name, kernel);
    else if (!wanted.name && code->is_node) /* which is the user's own, unlike the runtime's calls around it */
        wanted.name = UNNAMED_JAVASCRIPT;
    else if (!wanted.name)
        wanted = (struct function){GENERATED_CODE, GENERATED_CODE, .flags = FUNCTION_IS_UNNAMED};
    return function_table_add(&code->named, wanted);
}

bool generated_needs_advice(struct generated_code *code, const struct function *innermost)
{
    return code->is_node && strcmp(innermost->name, UNNAMED_JAVASCRIPT) == 0 &&
           ++code->poor_samples == SAMPLES_BEFORE_ADVICE;
}

void generated_free(struct generated_code *code)
{
    hotspot_close(code->hotspot);
    map_free(&code->libraries);
    map_free(&code->by_symbol);
    array_each (function, &code->functions)
        free(function->name);
    array_free(&code->functions);
    function_table_free(&code->named);
}
