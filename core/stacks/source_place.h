/* What a module's file says of an address. */
#pragma once

#include "core/containers.h"

/* The texts last as long as the symbols do. */
struct source_place {
    const char *symbol; /* mangled; NULL if unknown */
    const char *file;   /* NULL if unknown */
    int line;
    const char *defining_file; /* of the function */
    int defining_line;
};

typedef ARRAY(struct source_place) source_places;
