/* The file formats that zprof reads. To add one, define its reader in a file of its own, and give it a row below. It
 * delivers events through events.h, and samples with their stacks through samples.h. */
#pragma once

#include "core/import/input_file.h"

struct import;

enum match {
    MATCH_NONE,
    MATCH_SYNTAX, /* it may be the reader's: enough for a file that the user names, but not for one in a folder */
    MATCH_TRACE,
};

enum reading {
    READ_FAILED,   /* after a one-line message */
    READ_NO_TRACE, /* the file is sound, but something else, such as a report */
    READ_TRACE,
    READ_NEEDS_NSYS, /* a report of Nsight Systems, which only that can read */
};

struct reader {
    const char *name; /* for the list of what zprof reads */
    /* Judges a file's first bytes, after gzip. */
    enum match (*match)(const uint8_t *head, size_t size);
    enum reading (*read)(struct import *, struct input_file *);
};

/* The first that matches takes the file. JSON is last, since Protocol Buffers can start with a newline and a brace. */
// clang-format off
#define READERS(row)        \
    row(database_reader)    \
    row(nsys_report_reader) \
    row(xplane_reader)      \
    row(pftrace_reader)     \
    row(json_reader)
// clang-format on

#define DECLARE_READER(name) extern const struct reader name;
READERS(DECLARE_READER)
