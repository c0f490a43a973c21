/* An output file that appears whole or not at all: buffered, compressed if its name ends in .gz, and renamed into
 * place. Writes do not report errors; output_close() gives the first. Errors are negative errno values. */
#pragma once

#include "core/base.h"
#include "core/output_path.h"

#include <jansson.h>

/* The most that one output_reserve() may ask for. */
#define OUTPUT_RESERVE_MAX (128 * KIB)

struct output {
    char *next, *limit;
    char *buffer;
    char *path, *partial_path;
    int fd;
    struct gzFile_s *gzip;
    uint64_t size; /* before compression */
    int error;
    bool is_nameless; /* so far */
    int gzip_fd;
};

/* The name that the file has just before its own, or all along where it cannot do without one. On the heap. */
char *output_partial_path(const char *path);
int output_open(struct output *output, const char *path);
void output_flush(struct output *output);
void output_write(struct output *output, const void *bytes, size_t size);
int output_close(struct output *output);
int output_json_file(const char *path, const json_t *document);

/* Returns room for `size` bytes. Set `next` to the end of what was written there. */
static inline char *output_reserve(struct output *output, size_t size)
{
    if (unlikely(size > (size_t)(output->limit - output->next)))
        output_flush(output);
    return output->next;
}
