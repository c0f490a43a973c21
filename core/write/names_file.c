#include "core/write/names_file.h"

#include "core/files.h"
#include "core/write/storage.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define MOST_ANCESTORS 8

/* Which pieces a recording keeps where. A fork's child needs all of its parent's names, so it links the parent's files,
 * of which the finished pieces never change, and starts its own file after those. */
struct layout {
    size_t linked_count;
    size_t first_pieces[MOST_ANCESTORS + 1]; /* of each linked file, and last of the recording's own */
    size_t current_piece;
};

static struct layout own;
static char *window; /* onto the current piece in the file; NULL while there is no file */
/* The nearest ancestor that had a recording. */
static struct layout ancestor;
static char ancestor_path[PATH_MAX];

static bool map_piece(size_t piece, int *error)
{
    uint64_t offset = (piece - own.first_pieces[own.linked_count]) * NAMES_PIECE_BYTES;
    char *previous = window, *next = storage_map_end(NAMES_FILE, offset, NAMES_PIECE_BYTES, error);
    if (!next)
        return false;
    /* In this order, so that a fork in between never finds a window that is gone. */
    __atomic_store_n(&window, next, __ATOMIC_SEQ_CST);
    own.current_piece = piece;
    if (previous)
        munmap(previous, NAMES_PIECE_BYTES);
    return true;
}

static void name_link(char name[64], size_t first_piece, size_t end_piece)
{
    snprintf(name, 64, MORE_NAMES_PREFIX "%zu.%zu", first_piece, (end_piece - first_piece) * NAMES_PIECE_BYTES);
}

/* The ancestor may have ended, and another process may have taken its recording's name. */
static bool holds_pieces(const char *name, char *const *pieces, size_t count)
{
    int fd = storage_open(name, O_RDONLY | O_NONBLOCK);
    char *stored = pages_allocate(NAMES_PIECE_BYTES);
    bool holds = fd >= 0 && stored;
    for (size_t index = 0; holds && index < count; index++)
        holds = file_read_at(fd, stored, NAMES_PIECE_BYTES, index * NAMES_PIECE_BYTES) == NAMES_PIECE_BYTES &&
                memcmp(stored, pieces[index], NAMES_PIECE_BYTES) == 0;
    if (stored)
        munmap(stored, NAMES_PIECE_BYTES);
    if (fd >= 0)
        close(fd);
    return holds;
}

static bool link_next_file(int from, int to, char *const *pieces)
{
    size_t index = own.linked_count, first = ancestor.first_pieces[index];
    bool is_ancestors_own = index == ancestor.linked_count;
    size_t end = is_ancestors_own ? ancestor.current_piece : ancestor.first_pieces[index + 1];
    char name[64];
    name_link(name, first, end);
    if (end <= first || linkat(from, is_ancestors_own ? NAMES_FILE : name, to, name, 0) != 0)
        return false;
    if (!holds_pieces(name, pieces + first, end - first)) {
        unlinkat(to, name, 0);
        return false;
    }
    own.first_pieces[++own.linked_count] = end;
    return true;
}

/* What cannot be linked is copied. */
static void link_ancestors_files(char *const *pieces)
{
    if (!ancestor.current_piece)
        return;
    int from = open(ancestor_path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    int to = storage_open(".", O_PATH | O_DIRECTORY);
    while (from >= 0 && to >= 0 && own.linked_count < MIN(ancestor.linked_count + 1, MOST_ANCESTORS) &&
           link_next_file(from, to, pieces))
        ;
    if (from >= 0)
        close(from);
    if (to >= 0)
        close(to);
}

int names_file_create(char *const *pieces, size_t count)
{
    int error = 0;
    own = (struct layout){0};
    link_ancestors_files(pieces);
    for (size_t piece = own.first_pieces[own.linked_count]; piece < MAX(count, 1); piece++) {
        if (!map_piece(piece, &error))
            return error;
        if (piece < count)
            memcpy(window, pieces[piece], NAMES_PIECE_BYTES);
    }
    return 0;
}

void names_file_close(void)
{
    char *last = __atomic_exchange_n(&window, NULL, __ATOMIC_SEQ_CST);
    if (last)
        munmap(last, NAMES_PIECE_BYTES);
}

bool names_file_reach(size_t piece)
{
    int error;
    return !window || piece == own.current_piece || map_piece(piece, &error);
}

void names_file_put(size_t offset_in_piece, const struct entry *entry)
{
    if (window)
        memcpy(window + offset_in_piece, entry, entry_stride(entry->size));
}

void names_file_after_fork(void)
{
    if (!window)
        return;
    ancestor = own;
    snprintf(ancestor_path, sizeof ancestor_path, "%s", storage_path());
    storage_disown(window, NAMES_PIECE_BYTES);
    window = NULL;
}
