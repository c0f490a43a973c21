#include "core/sample/cgroups.h"

#include "core/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Version 1 lists the controllers of each line, with commas. */
static const char *line_with(const char *cgroups, const char *controller)
{
    for (const char *at = cgroups; (at = strstr(at, controller)); at++) {
        char next = at[strlen(controller)];
        if (at > cgroups && strchr(":,", at[-1]) && (next == ':' || next == ','))
            return at;
    }
    return NULL;
}

struct cgroup_walk cgroup_walk(const char *root, const char *cgroups, const char *controller)
{
    const char *own = line_with(cgroups, controller), *line = own ?: strstr(cgroups, "::/");
    const char *path = line ? strchr(line, '/') : NULL;
    struct cgroup_walk walk = {.top = strlen(root) + (own ? 1 + strlen(controller) : 0)};
    if (path)
        snprintf(walk.folder, sizeof walk.folder, "%s%s%s%.*s/", root, own ? "/" : "", own ? controller : "",
                 (int)strcspn(path, "\n"), path);
    return walk;
}

bool cgroup_next(struct cgroup_walk *walk)
{
    for (char *slash; (slash = strrchr(walk->folder, '/')) && slash >= walk->folder + walk->top;) {
        *slash = '\0';
        if (slash[-1] != '/')
            return true;
    }
    return false;
}

int64_t cgroup_number(const char *folder, const char *file, const char *key)
{
    char path[CGROUP_FOLDER_MAX + 64], text[8 * KIB];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    const char *found = file_read_text(path, text, sizeof text) ? strstr(text, key) : NULL;
    return found ? strtoll(found + strlen(key), NULL, 10) : 0;
}
