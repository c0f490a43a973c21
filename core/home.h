/* Shows a home folder as "~". Recordings keep true paths, by which symbols are found, and readers shorten them. */
#pragma once

#include "core/base.h"

/* A zeroed one hides nothing. */
struct homes {
    bool are_hidden;
    char *folders[4]; /* the process's and the reader's, each also without links; or NULL */
};

/* `recorded` is the HOME of the process that is read, or NULL. Under ZPROF_ARGUMENTS=all nothing is hidden. */
struct homes homes_find(const char *recorded);
void homes_free(struct homes *homes);
/* A copy on the heap, or NULL if `text` needs no change. Other people's homes are known only by convention, and so
 * only in what is surely a path: one that ends in a file's extension, or any if `is_path`. */
char *homes_hide(const struct homes *homes, const char *text, bool is_path);
/* For a path that the reader was given. Frees it, and returns a text on the heap. */
char *home_hidden(char *path);
