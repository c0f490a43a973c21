#include "core/home.h"

#include "core/command_line.h"
#include "core/containers.h"

#include <stdio.h>
#include <string.h>

#define PATH_ENDS " \"'(),:;<>"
#define SHALLOW_LEVELS 3 /* scratch folders are named after their user near the top, as in /lustre/scratch/NAME */

/* NULL for the root, and for what is no absolute path. */
static char *plain_folder(const char *folder)
{
    size_t length = folder && *folder == '/' ? strlen(folder) : 0;
    while (length && folder[length - 1] == '/')
        length--;
    return length ? text_format("%.*s", (int)length, folder) : NULL;
}

struct homes homes_find(const char *recorded)
{
    struct homes homes = {.are_hidden = !command_line_shows_all()};
    const char *given[] = {recorded, secure_getenv("HOME")};
    for (size_t index = 0; index < COUNT_OF(given) && homes.are_hidden; index++) {
        char *folder = plain_folder(given[index]), *real = folder ? realpath(folder, NULL) : NULL;
        homes.folders[2 * index] = folder;
        homes.folders[2 * index + 1] = plain_folder(real);
        free(real);
    }
    return homes;
}

void homes_free(struct homes *homes)
{
    for (size_t index = 0; index < COUNT_OF(homes->folders); index++)
        free(homes->folders[index]);
    *homes = (struct homes){0};
}

static bool is_of_name(char byte)
{
    return byte & 0x80 || (byte >= '0' && byte <= '9') || ((byte | 0x20) >= 'a' && (byte | 0x20) <= 'z') ||
           (byte && strchr("_-~.", byte));
}

/* The length of the known home at `slash`, or 0. One such as /app counts only at the start of a path. */
static size_t known_home_at(const struct homes *homes, const char *slash, bool starts_path)
{
    size_t longest = 0;
    for (size_t index = 0; index < COUNT_OF(homes->folders); index++) {
        const char *folder = homes->folders[index];
        size_t length = folder ? strlen(folder) : 0;
        if (folder && strncmp(slash, folder, length) == 0 && (starts_path || strchr(folder + 1, '/')) &&
            !is_of_name(slash[length + (slash[length] == '.')]))
            longest = MAX(longest, length);
    }
    return longest;
}

static size_t conventional_home_at(const char *path)
{
    size_t parent = strcspn(path + 1, "/") + 1;
    if (strncmp(path, "/home/", parent + 1) != 0 && strncmp(path, "/Users/", parent + 1) != 0)
        return 0;
    size_t length = parent + 1 + strcspn(path + parent + 1, "/" PATH_ENDS);
    return path[length] == '/' ? length : 0;
}

/* The length of a home's own name at the end of a folder's, as in /scratch/NAME/ and /tmp/torchinductor_NAME/. */
static size_t user_ending(const struct homes *homes, const char *folder, size_t length)
{
    for (size_t index = 0; index < COUNT_OF(homes->folders) && folder[length] == '/'; index++) {
        const char *home = homes->folders[index], *user = home ? strrchr(home + 1, '/') : NULL;
        size_t size = user ? strlen(++user) : 0;
        if (size && size <= length && memcmp(folder + length - size, user, size) == 0 &&
            (size == length || strchr("_-", folder[length - size - 1])))
            return size;
    }
    return 0;
}

static bool ends_in_extension(const char *path)
{
    size_t length = strcspn(path, PATH_ENDS);
    const char *name = memrchr(path, '/', length);
    return memchr(name, '.', path + length - name);
}

char *homes_hide(const struct homes *homes, const char *text, bool is_path)
{
    if (!homes->are_hidden || !strchr(text, '/'))
        return NULL;
    char *hidden = memory_new(strlen(text) + 1), *next = hidden;
    int levels_left = 0;
    for (const char *at = text; *at;) {
        if (*at != '/') {
            *next++ = *at++;
            continue;
        }
        bool starts_path = at == text || !is_of_name(at[-1]);
        if (starts_path)
            levels_left = (is_path || ends_in_extension(at)) && strncmp(at, "/usr/", 5) != 0 ? SHALLOW_LEVELS : 0;
        size_t home = known_home_at(homes, at, starts_path), length = strcspn(at + 1, "/" PATH_ENDS);
        home = home || !starts_path || !levels_left ? home : conventional_home_at(at);
        size_t user = !home && levels_left-- > 0 ? user_ending(homes, at + 1, length) : 0;
        next = mempcpy(next, at, home ? !starts_path : 1 + length - user);
        at += home ? home : 1 + length;
        if (home || user) {
            *next++ = '~';
            levels_left = 0;
        }
    }
    if (strcmp(hidden, text) != 0)
        return hidden;
    free(hidden);
    return NULL;
}

char *home_hidden(char *path)
{
    struct homes homes = homes_find(NULL);
    char *hidden = homes_hide(&homes, path, true);
    homes_free(&homes);
    if (hidden)
        free(path);
    return hidden ? hidden : path;
}
