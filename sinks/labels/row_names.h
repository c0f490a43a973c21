/* Which of a process's zone names share a row. Names that differ only in their numbers are a family. A number that
 * counts up, as in "step 12", is dropped from the row's name; one that recurs, as in "layer 2", is kept. */
#pragma once

#include "core/read/archive.h"
#include "core/read/recording.h"

/* Zeroed, every name has its own row. */
struct row_names {
    ARRAY(name_id) standing; /* by text: the first of the names in its row; 0 if that is itself */
    struct map texts;        /* of char *, by standing name, where the row's text is not that name's */
    struct map verdicts;     /* of uint32_t, by family: a bit for each number that is dropped */
};

/* Looks ahead through the recording. Families that already have a verdict keep it. `chosen`, unless NULL, is the root's
 * or frame's pattern: what it chooses is always one row. */
void row_names_decide(struct row_names *names, struct recording *recording, const char *chosen);
const char *row_names_text(const struct row_names *names, struct dictionary *dictionary, name_id text);
void row_names_free(struct row_names *names);

static inline name_id row_name_of(const struct row_names *names, name_id text)
{
    return text < names->standing.count && names->standing.items[text] ? names->standing.items[text] : text;
}

/* Where the line's number starts in a name such as "model.py(40): forward"; 0 if it has none. */
size_t name_source_line_at(const char *text);
