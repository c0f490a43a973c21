#include "core/stacks/generated.h"

#include "core/clock.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define READING_INTERVAL_NS (20 * NS_PER_MS)
#define LARGEST_FILE (64 * MIB)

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
    array_sort(&code->functions, compare_functions);
}

const char *generated_name_at(struct generated_code *code, uint64_t address)
{
    int64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    if (now_ns - code->read_ns > READING_INTERVAL_NS) {
        read_new_lines(code);
        code->read_ns = clock_ns(CLOCK_MONOTONIC);
    }
    size_t low = 0, high = code->functions.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (code->functions.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct generated_function *nearest = low ? &code->functions.items[low - 1] : NULL;
    return nearest && address - nearest->start < nearest->size ? nearest->name : NULL;
}

void generated_free(struct generated_code *code)
{
    array_each (function, &code->functions)
        free(function->name);
    array_free(&code->functions);
    function_table_free(&code->named);
}
