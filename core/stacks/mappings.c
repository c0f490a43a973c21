#include "core/stacks/mappings.h"

#include "core/clock.h"
#include "core/files.h"
#include "core/sample_ring.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* The first that ends above the address. */
static size_t place_of(const struct mappings *mappings, uint64_t address)
{
    size_t low = 0, high = mappings->list.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (mappings->list.items[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void insert(struct mappings *mappings, size_t place, struct mapping mapping)
{
    mapping.path = text_copy(mapping.path);
    module_hold(mapping.module);
    (void)array_push(&mappings->list);
    struct mapping *slot = &mappings->list.items[place];
    memmove(slot + 1, slot, (mappings->list.count - 1 - place) * sizeof *slot);
    *slot = mapping;
}

static void forget(struct mapping *mapping)
{
    module_release(mapping->module);
    free(mapping->path);
}

void mappings_add(struct mappings *mappings, struct mapping mapping)
{
    size_t place = place_of(mappings, mapping.start);
    while (place < mappings->list.count && mappings->list.items[place].start < mapping.end) {
        struct mapping *slot = &mappings->list.items[place], old = *slot;
        bool is_part_of_old = old.inode == mapping.inode && old.start <= mapping.start && old.end >= mapping.end &&
                              (!old.inode || old.start - old.file_offset == mapping.start - mapping.file_offset) &&
                              strncmp(old.path, mapping.path, strlen(old.path)) == 0;
        if (is_part_of_old && mapping.seen_ns == 0) {
            slot->is_listed = true;
            return;
        }
        memmove(slot, slot + 1, (--mappings->list.count - place) * sizeof *slot);
        struct mapping before = old, after = old;
        before.end = mapping.start;
        after.start = mapping.end;
        after.file_offset += after.start - old.start;
        if (before.start < before.end)
            insert(mappings, place++, before);
        if (after.start < after.end)
            insert(mappings, place, after);
        forget(&old);
    }
    if (!mapping.seen_ns)
        mapping.seen_ns = clock_ns(CLOCK_REALTIME);
    insert(mappings, place, mapping);
    mappings->changes++;
}

void mappings_read(struct mappings *mappings)
{
    char path[40], *line = NULL;
    size_t size = 0;
    snprintf(path, sizeof path, "/proc/%d/maps", mappings->pid);
    FILE *file = fopen(path, "re");
    array_each (mapping, &mappings->list)
        mapping->is_listed = false;
    uint64_t vdso_start = 0; /* gVisor may leave it unnamed, but puts it just after its variables */
    while (file && getline(&line, &size, file) > 0) {
        struct mapping mapping = {.is_listed = true};
        int path_start = 0;
        const char *rights = strchr(line, ' ');
        if (strstr(line, SAMPLE_RING_NAME))
            mappings->signal_ring = strtoull(line, NULL, 16);
        if (text_ends_with(line, " [vvar]\n"))
            vdso_start = strtoull(line + strcspn(line, "-") + 1, NULL, 16);
        if (!rights || strlen(rights) < 4 || rights[3] != 'x')
            continue;
        line[strcspn(line, "\n")] = '\0';
        // NOLINTNEXTLINE(cert-err34-c): the kernel wrote the numbers
        sscanf(line, "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %*s %" SCNu64 " %n", &mapping.start, &mapping.end,
               &mapping.file_offset, &mapping.inode, &path_start);
        mapping.path = mapping.start == vdso_start && !line[path_start] ? "[vdso]" : line + path_start;
        if (path_start)
            mappings_add(mappings, mapping);
    }
    free(line);
    if (file)
        fclose(file);
}

void mappings_drop_unlisted(struct mappings *mappings)
{
    bool is_any_listed = false; /* none is while the process ends, and its last samples still need them */
    array_each (mapping, &mappings->list)
        is_any_listed |= mapping->is_listed;
    mappings->opened = 0;
    if (!is_any_listed)
        return;
    size_t kept = 0;
    array_each (mapping, &mappings->list) {
        if (mapping->is_listed)
            mappings->list.items[kept++] = *mapping;
        else
            forget(mapping);
    }
    mappings->changes += kept < mappings->list.count;
    mappings->list.count = kept;
}

void mappings_clear(struct mappings *mappings)
{
    array_each (mapping, &mappings->list)
        forget(mapping);
    array_free(&mappings->list);
    mappings->signal_ring = 0;
    mappings->changes++;
}

static bool is_between(struct timespec time, int64_t from_ns, int64_t until_ns)
{
    int64_t ns = time.tv_sec * NS_PER_SECOND + time.tv_nsec;
    return ns > from_ns && ns <= until_ns;
}

/* Layered file systems show another inode in a mapping than in the file, so that alone says nothing. */
static bool is_mapped_file(const struct mapping *mapping, const struct stat *status)
{
    int64_t now_ns = clock_ns(CLOCK_REALTIME);
    if (status->st_ino != mapping->inode)
        return !is_between(status->st_ctim, mapping->seen_ns, now_ns);
    return !is_between(status->st_mtim, mapping->seen_ns, now_ns);
}

static struct module *open_file(struct mappings *mappings, const struct mapping *mapping)
{
    bool is_deleted = text_ends_with(mapping->path, DELETED_ENDING);
    char *path =
        text_format("%.*s", (int)(strlen(mapping->path) - (is_deleted ? strlen(DELETED_ENDING) : 0)), mapping->path);
    /* The process may have a root of its own, or have ended. The last two reach a file that has lost its name. */
    char *sources[] = {
        text_format("/proc/%d/root%s", mappings->pid, mapping->path), text_copy(mapping->path),
        text_format("/proc/%d/exe", mappings->pid),
        text_format("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, mappings->pid, mapping->start, mapping->end)};
    struct module *module = NULL;
    for (size_t index = 0; index < COUNT_OF(sources); index++) {
        struct stat status;
        if (!module && stat(sources[index], &status) == 0 && is_mapped_file(mapping, &status) &&
            (index < 2 || status.st_ino == mapping->inode))
            module = modules_open(mappings->modules, path, sources[index], &status);
        free(sources[index]);
    }
    if (!module)
        module = modules_open_loaded(mappings->modules, path, mapping->inode, mappings->pid, mapping->start,
                                     mapping->file_offset);
    free(path);
    return module;
}

void mapping_open(struct mappings *mappings, struct mapping *mapping)
{
    if (mapping->is_open)
        return;
    mapping->is_open = true;
    if (mapping->descriptor)
        mapping->module = modules_open_object(mappings->modules, mappings->pid, mapping->object, mapping->descriptor);
    else if (strcmp(mapping->path, "[vdso]") == 0)
        mapping->module = modules_open_vdso(mappings->modules);
    else if (mapping->inode && mapping->path[0] == '/')
        mapping->module = open_file(mappings, mapping);
    mappings->opened++;
    if (module_hold(mapping->module))
        mapping->bias =
            mapping->start -
            (mapping->descriptor ? mapping->file_offset : module_address_of(mapping->module, mapping->file_offset));
}

static const struct mapping *open_around(struct mappings *mappings, uint64_t address)
{
    size_t place = place_of(mappings, address);
    if (place == mappings->list.count || address < mappings->list.items[place].start)
        return NULL;
    mapping_open(mappings, &mappings->list.items[place]);
    return &mappings->list.items[place];
}

const struct mapping *mappings_find(struct mappings *mappings, uint64_t address)
{
    const struct mapping *mapping = open_around(mappings, address);
    return mapping && !mapping->module && mappings->generated ? open_around(mappings->generated, address) ?: mapping
                                                              : mapping;
}
