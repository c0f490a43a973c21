/* Where a process has code. */
#pragma once

#include "core/stacks/modules.h"

struct mapping {
    uint64_t start, end, file_offset, inode;
    char *path;
    int64_t seen_ns;             /* Unix time: a file that has changed since is not the one that is mapped */
    struct remote_object object; /* that its compiler lists for this code, if any */
    uint64_t descriptor;         /* of that list */
    /* Once mapping_open() has run: */
    struct module *module; /* NULL for code that was generated */
    uint64_t bias;         /* added to the module's addresses */
    bool is_open;
    bool is_listed; /* by the last mappings_read() */
};

struct mappings {
    struct modules *modules;
    pid_t pid;
    ARRAY(struct mapping) list; /* by address */
    struct mappings *generated; /* finer ones for code that has no file, or NULL */
    struct hotspot *hotspot;    /* that describes such code, or NULL */
    uint32_t changes;
    uint32_t opened;      /* since the unlisted were last dropped */
    uint64_t signal_ring; /* its address, if the process has one */
};

/* Takes the place of whatever it overlaps. The path is copied. */
void mappings_add(struct mappings *mappings, struct mapping mapping);
/* Brings them up to date from /proc. */
void mappings_read(struct mappings *mappings);
/* Just after mappings_read(). The kernel does not tell of an unmapping. */
void mappings_drop_unlisted(struct mappings *mappings);
void mappings_clear(struct mappings *mappings);
void mapping_open(struct mappings *mappings, struct mapping *mapping);
/* The opened mapping around the address, or NULL. It lasts until the mappings change. */
const struct mapping *mappings_find(struct mappings *mappings, uint64_t address);
