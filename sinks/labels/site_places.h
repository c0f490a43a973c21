/* From the frames of call sites to places in the source: from the names that a recording keeps, or else from the
 * very files that ran. */
#pragma once

#include "core/read/dictionary.h"
#include "core/stacks/symbols.h"

struct site_places;

struct recorded_module {
    char *path; /* valid UTF-8 */
    char build_id[2 * sizeof((struct module_entry){0}).build_id + 1];
};

/* For one dictionary, which must outlive it. No module is opened until one of its frames needs it. */
struct site_places *site_places_new(struct dictionary *dictionary);
void site_places_free(struct site_places *places);

/* What these two give lasts as long as `places`. */
const struct recorded_module *site_places_module(struct site_places *places, name_id module);
/* At least one place, innermost first, with NULLs for what is unknown. */
source_places site_places_of(struct site_places *places, struct site_frame frame);

/* Adds the names of its call sites to the dictionary's recording, so that they outlive the binaries. Call it for a
 * recording that is to stay, before reporting on it. Its process may still be running. With no call sites, it writes
 * nothing. */
void site_places_keep(struct dictionary *dictionary);
