/* What a trace's file may ask of the reader. docs/import.md states them. */
#pragma once

#include "core/base.h"

/* After decompression. Events are sorted in memory. */
#define IMPORT_MAX_BYTES (UINT64_C(8) << 30)

/* Real traces unpack to between 5 and 30 times their size, and deflate reaches 1,000. */
#define UNPACKS_TOO_FAR "the file unpacks to over 100 times its size, which real traces do not"

static inline bool unpacks_too_far(uint64_t packed, uint64_t unpacked)
{
    return unpacked > 64 * MIB && unpacked / 100 > packed;
}
