#include "core/import/xla_folder.h"

#include "core/containers.h"
#include "core/log.h"

#include <fnmatch.h>
#include <sys/stat.h>

#define JSON_TWIN "*[._]trace.json*"
#define XPLANE_TWIN "*.xplane.pb*"
/* An event takes over 8 bytes there. */
#define XPLANE_OF_FEW_EVENTS (8 * MIB)

char *xla_newest_run(const char *folder)
{
    static const char *const layouts[] = {"plugins/profile", "train/plugins/profile", "profile", "."};
    char *newest = NULL;
    for (size_t layout = 0; layout < COUNT_OF(layouts) && !newest; layout++) {
        char *runs = text_format("%s/%s", folder, layouts[layout]);
        struct dirent **entries = NULL;
        int count = scandir(runs, &entries, NULL, versionsort), found = 0;
        while (count-- > 0) {
            const char *name = entries[count]->d_name;
            if (fnmatch("[0-9][0-9][0-9][0-9]_[0-9][0-9]_[0-9][0-9]_[0-9]*", name, 0) == 0 && !found++)
                newest = text_format("%s/%s", runs, name);
            free(entries[count]);
        }
        if (found > 1)
            log_info("%s holds %d runs; reading the newest, %s", folder, found, newest);
        free(entries);
        free(runs);
    }
    return newest;
}

/* The JSON takes less memory, but stops at a million events. */
static bool prefers_xplanes(const char *folder, struct dirent *const *entries, int count)
{
    bool has_json = false, has_large_xplane = false;
    for (int index = 0; index < count; index++) {
        const char *name = entries[index]->d_name;
        char *path = text_format("%s/%s", folder, name);
        struct stat status;
        has_json |= fnmatch(JSON_TWIN, name, 0) == 0;
        has_large_xplane |= fnmatch(XPLANE_TWIN, name, 0) == 0 && stat(path, &status) == 0 &&
                            (size_t)status.st_size > XPLANE_OF_FEW_EVENTS;
        free(path);
    }
    return has_large_xplane || !has_json;
}

int xla_drop_twins(const char *folder, struct dirent **entries, int count)
{
    const char *dropped = prefers_xplanes(folder, entries, count) ? JSON_TWIN : XPLANE_TWIN;
    int kept = 0;
    for (int index = 0; index < count; index++) {
        if (fnmatch(dropped, entries[index]->d_name, 0) == 0)
            free(entries[index]);
        else
            entries[kept++] = entries[index];
    }
    return kept;
}
