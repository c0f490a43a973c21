#include "core/job_guard.h"

#include "core/containers.h"

#include <jansson.h>
#include <sys/file.h>
#include <unistd.h>

#define MOST_DESCRIPTORS 16

struct guarded_descriptor {
    bool is_open;
    int fd;
};

static THREAD_LOCAL struct guarded_descriptor *guarded; /* NULL outside a job */

static void *allocate_for_json(size_t size)
{
    return guarded ? memory_checked(malloc(size)) : malloc(size);
}

int job_guarded(int (*work)(void *), void *context)
{
    struct guarded_descriptor descriptors[MOST_DESCRIPTORS] = {0}, *outer = guarded;
    json_set_alloc_funcs(allocate_for_json, free);
    guarded = descriptors;
    int result = memory_guarded(work, context);
    guarded = outer;
    for (size_t index = 0; index < MOST_DESCRIPTORS; index++) {
        if (descriptors[index].is_open) {
            flock(descriptors[index].fd, LOCK_UN); /* a child forked meanwhile would keep the lock */
            close(descriptors[index].fd);
        }
    }
    return result;
}

int job_guard_descriptor(int fd)
{
    for (size_t index = 0; guarded && fd >= 0 && index < MOST_DESCRIPTORS; index++) {
        if (!guarded[index].is_open) {
            guarded[index] = (struct guarded_descriptor){true, fd};
            break;
        }
    }
    return fd;
}

int job_release_descriptor(int fd)
{
    for (size_t index = 0; guarded && index < MOST_DESCRIPTORS; index++)
        guarded[index].is_open &= guarded[index].fd != fd;
    return fd;
}
