/* Where libzprof.so is. */
#pragma once

#include "core/injection.h"

#define LIBRARY_VARIABLE "ZPROF_LIBRARY"

/* The library's absolute path, on the heap: the one that LIBRARY_VARIABLE names, or else the one beside the command or
 * in ../lib or ../lib64. If there is none, returns NULL and sets `fault` to the cause and the remedy, on the heap. */
char *library_find(char **fault);
