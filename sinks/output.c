#include "sinks/output.h"

#include "core/clock.h"
#include "core/containers.h"
#include "core/files.h"
#include "core/host_guard.h"
#include "core/job_guard.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define BUFFER_BYTES (2 * OUTPUT_RESERVE_MAX)

char *output_partial_path(const char *path)
{
    return text_format("%s.%d.partial", path, getpid());
}

#define DESCRIPTOR_PATH "/proc/thread-self/fd/%d"

/* A file with no name goes by itself when its writer is killed. It takes /proc to give it one later. */
static int open_nameless(const char *beside)
{
    const char *slash = strrchr(beside, '/');
    char *folder = text_format("%.*s.", slash ? (int)(slash + 1 - beside) : 0, beside), path[48];
    int fd = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    free(folder);
    snprintf(path, sizeof path, DESCRIPTOR_PATH, fd);
    if (fd < 0 || faccessat(AT_FDCWD, path, W_OK, AT_EACCESS) == 0)
        return fd;
    close(fd);
    return -1;
}

static bool give_partial_name(const struct output *output)
{
    char path[48];
    snprintf(path, sizeof path, DESCRIPTOR_PATH, output->fd);
    return !output->is_nameless || linkat(AT_FDCWD, path, AT_FDCWD, output->partial_path, AT_SYMLINK_FOLLOW) == 0;
}

int output_open(struct output *output, const char *path)
{
    int error = output_check_target(path);
    if (error)
        return error;
    char *partial_path = output_partial_path(path);
    unlink(partial_path);
    int nameless = open_nameless(path);
    int fd = nameless >= 0 ? nameless : open(partial_path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0) {
        error = -errno;
        free(partial_path);
        return error;
    }
    job_guard_descriptor(fd);
    char *buffer = memory_checked(malloc(BUFFER_BYTES));
    *output = (struct output){buffer, buffer + BUFFER_BYTES, buffer, text_copy(path), partial_path, fd, NULL, 0,
                              0,      nameless >= 0,         -1};
    /* Traces repeat themselves so much that the fastest level does nearly as well as the others. */
    if (text_ends_with(path, ".gz")) {
        output->gzip_fd = job_guard_descriptor(fcntl(fd, F_DUPFD_CLOEXEC, 0));
        output->gzip = memory_checked(gzdopen(output->gzip_fd, "wb1"));
    }
    return 0;
}

static void note_failure(struct output *output)
{
    int error = errno ? errno : EIO;
    host_guard_discard_signal_of(error);
    if (!output->error)
        output->error = -error;
}

void output_flush(struct output *output)
{
    size_t size = output->next - output->buffer;
    output->next = output->buffer;
    output->size += size;
    if (output->error || !size)
        return;
    if (!output->gzip)
        output->error = file_write(output->fd, output->buffer, size);
    else if (gzwrite(output->gzip, output->buffer, size) == 0)
        note_failure(output);
}

void output_write(struct output *output, const void *bytes, size_t size)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        piece = MIN(size - done, OUTPUT_RESERVE_MAX);
        output->next = mempcpy(output_reserve(output, piece), (const char *)bytes + done, piece);
    }
}

int output_close(struct output *output)
{
    output_flush(output);
    job_release_descriptor(output->gzip_fd);
    if (output->gzip && gzclose(output->gzip) != Z_OK)
        note_failure(output);
    /* Processes tell their own run's files from an earlier run's by this time, and the kernel's own is coarse. */
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}};
    clock_gettime(CLOCK_REALTIME, &times[1]);
    futimens(output->fd, times);
    if (!output->error && !give_partial_name(output))
        note_failure(output);
    if (close(job_release_descriptor(output->fd)) != 0)
        note_failure(output);
    if (!output->error && rename(output->partial_path, output->path) != 0)
        note_failure(output);
    if (output->error)
        unlink(output->partial_path);
    free(output->buffer);
    free(output->path);
    free(output->partial_path);
    return output->error;
}

static int write_json_piece(const char *bytes, size_t size, void *output)
{
    output_write(output, bytes, size);
    return 0;
}

int output_json_file(const char *path, const json_t *document)
{
    struct output output;
    int error = output_open(&output, path);
    if (error)
        return error;
    if (json_dump_callback(document, write_json_piece, &output, JSON_INDENT(1) | JSON_REAL_PRECISION(15)) != 0)
        output.error = -ENOMEM;
    output_write(&output, "\n", 1);
    return output_close(&output);
}
