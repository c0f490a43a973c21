#include "core/read/late_facts.h"

#include "core/files.h"
#include "core/format/encode.h"
#include "core/read/recording.h"

#include <fcntl.h>
#include <unistd.h>

/* A pid has several after an exec. */
static char *last_companion(const char *folder, uint32_t pid)
{
    char *last = NULL;
    for (unsigned number = 0;; number++) {
        char *path = text_format("%s/" COMPANION_NAME, folder, pid, number);
        bool exists = recording_exists(path);
        free(exists ? last : path);
        if (!exists)
            return last;
        last = path;
    }
}

static bool write_entry(int fd, name_id id, enum entry_kind kind, const void *bytes, size_t size)
{
    struct entry *entry = memory_new(entry_stride(size));
    encode_entry(entry, id, kind, bytes, size);
    bool is_written = id < NAME_TABLE_FULL && file_write(fd, entry, entry_stride(size)) == 0;
    free(entry);
    return is_written;
}

void late_facts_add(const char *folder, uint32_t pid, const struct late_fact *facts, size_t count)
{
    char *path = last_companion(folder, pid), *names = text_format("%s/" NAMES_FILE, path ?: "");
    struct recording *companion = path ? recording_open_alone(path) : NULL;
    const struct dictionary *dictionary = companion ? &companion->dictionary : NULL;
    int fd = dictionary && dictionary->offsets.count ? open(names, O_WRONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (fd >= 0) {
        /* After the last whole entry, since a kill may have cut the next. */
        name_id id = dictionary->offsets.count;
        size_t last = dictionary->offsets.items[id - 1] - 1;
        off_t end = (off_t)(last + entry_stride(((const struct entry *)(dictionary->bytes.items + last))->size));
        bool goes_on = ftruncate(fd, end) == 0 && lseek(fd, end, SEEK_SET) == end;
        for (const struct late_fact *fact = facts; goes_on && fact < facts + count; fact++, id += 2) {
            goes_on = !fact->text || (write_entry(fd, id, ENTRY_TEXT, fact->text, strlen(fact->text)) &&
                                      write_entry(fd, id + 1, ENTRY_FACT, &(struct fact){fact->key, FACT_SAMPLING, id},
                                                  sizeof(struct fact)));
        }
        close(fd);
    }
    if (companion)
        recording_close(companion);
    free(names);
    free(path);
}
