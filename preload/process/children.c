#include "preload/process/children.h"

#include "core/host_guard.h"
#include "core/log.h"
#include "core/program_file.h"
#include "preload/process/environment.h"
#include "preload/process/jobs.h"
#include "preload/process/spare_stack.h"

#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="

static bool is_preload(const char *entry)
{
    return strncmp(entry, PRELOAD, strlen(PRELOAD)) == 0;
}

static const char *library_name(void)
{
    return basename(environment_library_path());
}

static size_t room_for_copy(char *const *environment)
{
    size_t size = sizeof *environment;
    bool has_library = false;
    for (char *const *entry = environment; entry && *entry; entry++) {
        size += sizeof *entry + (is_preload(*entry) ? strlen(*entry) + 1 : 0);
        has_library |= is_preload(*entry) && (strstr(*entry, "libzprof") || strstr(*entry, library_name()));
    }
    return has_library && *library_name() ? size : 0;
}

struct child {
    int fd; /* or negative, for the name to be opened */
    const char *name;
    bool searches, can_load;
};

static void inspect(void *context)
{
    GUARD_HOST_INTERRUPTIBLE();
    struct child *child = context;
    char loader[LOADER_PATH_MAX];
    int fd = child->fd < 0 ? program_file_open(child->name, child->searches) : child->fd;
    child->can_load = !program_file_has_other_loader(fd, loader) || jobs_can_be_loaded_by(loader);
    if (fd >= 0 && child->fd < 0)
        close(fd);
    if (!child->can_load)
        log_warn("%s runs without zprof, since its loader, %s, cannot load the library", child->name, loader);
}

static size_t check(struct child child, char *const *environment)
{
    size_t size = room_for_copy(environment);
    return size && with_spare_stack(inspect, &child) && !child.can_load ? size : 0;
}

size_t children_check_program(int fd, const char *name, char *const *environment)
{
    return fd < 0 ? 0 : check((struct child){.fd = fd, .name = name}, environment);
}

size_t children_check_path(const char *name, bool searches, char *const *environment)
{
    return check((struct child){.fd = -1, .name = name, .searches = searches}, environment);
}

static char *copy_other_libraries(char *out, const char *list)
{
    const char *start = out;
    for (size_t size; *(list += strspn(list, ": ")); list += size) {
        size = strcspn(list, ": ");
        if (memmem(list, size, "libzprof", strlen("libzprof")) ||
            memmem(list, size, library_name(), strlen(library_name())))
            continue;
        if (out != start)
            *out++ = ':';
        out = mempcpy(out, list, size);
    }
    *out = '\0';
    return out + 1;
}

char *const *children_drop_preload(char *const *environment, void *room)
{
    size_t count = 0;
    while (environment[count])
        count++;
    char **copy = memcpy(room, environment, (count + 1) * sizeof *copy), *text = (char *)(copy + count + 1);
    for (char **entry = copy; *entry; entry++) {
        if (!is_preload(*entry))
            continue;
        const char *list = *entry + strlen(PRELOAD);
        *entry = text;
        text = copy_other_libraries(stpcpy(text, PRELOAD), list);
    }
    return copy;
}
