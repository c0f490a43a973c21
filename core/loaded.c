#include "core/loaded.h"

#include <fnmatch.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>

struct search {
    const char *pattern;
    unsigned to_skip;
    char *path;
};

static int match_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size;
    struct search *search = context;
    if (fnmatch(search->pattern, object->dlpi_name, 0) != 0 || search->to_skip--)
        return false;
    snprintf(search->path, PATH_MAX, "%s", object->dlpi_name);
    return true;
}

bool loaded_object_find(const char *pattern, unsigned skipped, char path[PATH_MAX])
{
    return dl_iterate_phdr(match_object, &(struct search){pattern, skipped, path});
}

const char *loader_path(void)
{
    const ElfW(Phdr) *first = (const ElfW(Phdr) *)getauxval(AT_PHDR); // NOLINT(performance-no-int-to-ptr)
    const ElfW(Phdr) *table = NULL, *interpreter = NULL;
    for (const ElfW(Phdr) *segment = first; segment < first + getauxval(AT_PHNUM); segment++) {
        table = segment->p_type == PT_PHDR ? segment : table;
        interpreter = segment->p_type == PT_INTERP ? segment : interpreter;
    }
    return table && interpreter ? (const char *)first + (ptrdiff_t)(interpreter->p_vaddr - table->p_vaddr) : NULL;
}

static int read_counts(struct dl_phdr_info *object, size_t size, void *counts)
{
    (void)size;
    *(struct loader_counts *)counts = (struct loader_counts){object->dlpi_adds, object->dlpi_subs};
    return true;
}

struct loader_counts loader_count(void)
{
    struct loader_counts counts = {0};
    dl_iterate_phdr(read_counts, &counts);
    return counts;
}
