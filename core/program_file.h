/* What an executable file says about how it will be loaded. Nothing here allocates. */
#pragma once

#include "core/base.h"

#define LOADER_PATH_MAX 512

enum program_kind { PROGRAM_UNKNOWN, PROGRAM_32_BIT, PROGRAM_STATIC, PROGRAM_DYNAMIC };

/* Opens the file that exec would run, found on PATH if `searches`; negative if there is none to read. */
int program_file_open(const char *name, bool searches);
/* Gives the loader of a dynamic program. A script counts as its interpreter. */
enum program_kind program_file_inspect(int fd, char loader[LOADER_PATH_MAX]);

/* Notes which loader this process has, since a chroot may put another at its path. */
void program_file_init(void);
/* Whether the program has another loader than this process, as those of musl or of a glibc of their own do. glibc
 * passes over a preload that it cannot find, but one that lacks a symbol or a version keeps the program from starting.
 */
bool program_file_has_other_loader(int fd, char loader[LOADER_PATH_MAX]);
