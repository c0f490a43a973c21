/* The dictionary's files, which hold the same pieces as names.c has in memory. Call these under its lock. */
#pragma once

#include "core/format.h"

#define NAMES_PIECE_BYTES (64 * KIB)

/* Stores the pieces so far in the new recording. Returns 0 or a negative errno. */
int names_file_create(char *const *pieces, size_t count);
/* Goes back to having no file. */
void names_file_close(void);
/* Makes `piece`, the last one or the next, the one that is written to. Does nothing before there is a file. */
bool names_file_reach(size_t piece);
void names_file_put(size_t offset_in_piece, const struct entry *entry);
/* Call it while storage_path() is still the parent's. */
void names_file_after_fork(void);
